//! What the host and the guest say to each other. A frame is a length, then that many bytes of JSON.

use std::collections::BTreeMap;

use fabric_api::{Error, Millis, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub const HEADER_BYTES: usize = size_of::<u64>();

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Program {
    /// TypeScript: the body of an async function.
    pub code: String,
    /// What `π` holds.
    pub strings: BTreeMap<String, String>,
    /// Bytes; zero stands for 64 MiB.
    pub memory_limit: usize,
    pub token_budget: Option<u64>,
    /// Determines `Math.random`.
    pub seed: u64,
    /// Readings for `Date` to replay. Once they run out it goes live, and reports each new one.
    pub clock: Option<Vec<Reading>>,
    /// The waits that ended in an earlier attempt. The host says when each ends this time.
    pub ticks: Vec<Tick>,
}

/// One wait of a timer: its milliseconds, and how many waits of that length came before it.
pub type Tick = (u32, u32);

/// The clock showed `at` for `count` readings in a row.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Reading {
    pub at: Millis,
    pub count: u64,
}

#[derive(Deserialize, Serialize)]
pub enum ToGuest {
    Check(String),
    Run(Program),
    /// Checks a predicate, and calls it if there are facts.
    Predicate {
        source: String,
        facts: Option<String>,
    },
    Reply {
        id: u32,
        result: Result<Box<RawValue>>,
    },
    Ping,
}

/// The guest writes `Json` as text, and the host reads it as a value.
#[derive(Deserialize, Serialize)]
pub enum FromGuest<Json> {
    /// The program passed the check and is running.
    Started,
    Call {
        id: u32,
        reference: String,
        arguments: Json,
    },
    Print(String),
    Clock(Vec<Reading>),
    Fired(Tick),
    /// Wants a `Reply`: `true` to fire now, or `false` to wait in earnest.
    AwaitsTick {
        id: u32,
        tick: Tick,
    },
    Idle,
    Returned(Json),
    ReturnedNothing,
    Failed(Error),
}

pub fn push_frame(buffer: &mut Vec<u8>, message: &impl Serialize) {
    let header = buffer.len();
    let body = header + HEADER_BYTES;
    buffer.resize(body, 0);
    serde_json::to_writer(&mut *buffer, message).expect("every message is JSON");
    let length = (buffer.len() - body) as u64;
    buffer[header..body].copy_from_slice(&length.to_le_bytes());
}

pub fn body_length(header: [u8; HEADER_BYTES]) -> usize {
    u64::from_le_bytes(header) as usize
}
