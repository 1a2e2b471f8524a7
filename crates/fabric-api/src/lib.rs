//! Actions, records and settings, each declared once. Validation, `fabric.d.ts`, the settings schema and the
//! API reference all derive from these types. Nothing here does I/O.

mod action;
pub mod actions;
mod arguments;
pub mod catalog;
mod error;
pub mod generate;
pub mod git_env;
pub mod pi_wire;
mod records;
pub mod settings;
pub mod text;

pub use action::{Action, Effect, Risk, Spec};
pub use arguments::parse;
pub use error::{Error, ErrorKind, Result};
pub use records::*;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

pub fn now() -> Millis {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as Millis)
}

/// An opaque id of 32 hex digits. Its start is random too, so a short prefix tells ids apart.
pub fn new_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    // `RandomState` is keyed by the system's entropy, which keeps hosts that start together apart.
    let half = || RandomState::new().hash_one(fastrand::u64(..));
    format!("{:016x}{:016x}", half(), half())
}
