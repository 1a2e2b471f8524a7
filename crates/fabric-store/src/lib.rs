//! The durable state that a project's hosts share.
//!
//! Each concept has a module with one function for each transaction, and a file in `schema/`. Both are written
//! once, in SQL that SQLite and PostgreSQL share. `engine` holds everything in which the two differ.

mod actors;
mod detached;
mod engine;
mod inbox;
mod journals;
mod ledgers;
mod mesh;
mod overview;
mod participants;
mod questions;
mod runs;
mod schema;
mod subscriptions;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod turns;
mod workers;

pub use actors::{ACTORS, Begun, Ending, Gate, HostMail, Mail, NextMail, Origin, Owner, StoredActor};
pub(crate) use engine::{Db, Json, Row, Tx, params};
pub use engine::{Location, Store, Watch};
pub use inbox::{AgentMail, Letter, host_inbox};
pub use journals::{JournalHead, JournalPage};
pub use ledgers::{Charge, Ledger, ledger_channel, reported_ledger};
pub use mesh::{EVENTS, KEYS};
pub use participants::DIRECTORY;
pub use runs::{NewRun, Progress, StoredRun, run_channel, run_notice_id};
pub use subscriptions::{LIFECYCLE_TOPIC, Occurrence, SUBSCRIPTIONS};
pub use turns::Revisions;
pub use workers::jobs::{Claim, NewJob};
