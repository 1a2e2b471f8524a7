//! What a program may not exceed. `docs/programs.md` lists these.

use std::time::Duration;

pub const MIB: usize = 1 << 20;

pub const SOURCE_BYTES: usize = 4 * MIB;
/// Brackets, braces and parentheses within each other.
pub const SOURCE_DEPTH: usize = 500;
/// Leaves room for the records around a value, within the 128 levels that `serde_json` reads.
pub const VALUE_DEPTH: usize = 100;
/// A call's arguments, its result or the returned value, as JSON.
pub const VALUE_BYTES: usize = 64 * MIB;
pub const PRINTED_BYTES: usize = 16 * MIB;
pub const CALLS_IN_FLIGHT: usize = 10_000;
pub const DEFAULT_MEMORY: usize = 64 * MIB;
pub const CHECK_TIME: Duration = Duration::from_secs(10);
pub const PREDICATE_TIME: Duration = Duration::from_millis(100);
/// So that a fast interval does not fill the journal.
pub const REPORTED_TICKS: usize = 10_000;

/// Freed memory is kept this long, since work comes in bursts and fresh pages are slow.
pub const KEEP_MEMORY: Duration = Duration::from_secs(1);
