//! The mesh: one log of events across all topics, and versioned keys.
//!
//! - Events become visible in the order of their sequence numbers, so a cursor never skips one.
//! - Neither a sequence number nor a key's version is ever reused.

mod entries;
mod events;
#[cfg(test)]
mod tests;

pub use entries::KEYS;
pub use events::EVENTS;
#[allow(unused_imports)]
pub(crate) use events::{append_event, read_events};
