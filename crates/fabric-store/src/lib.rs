//! The durable state that a project's hosts share.
//!
//! Each concept has a module with one function for each transaction, and a file in `schema/`. Both are written
//! once, in SQL that SQLite and PostgreSQL share. `engine` holds everything in which the two differ.

mod engine;
mod mesh;
mod schema;
#[cfg(test)]
mod testing;

pub(crate) use engine::{Db, Json, Row, Tx, params};
pub use engine::{Location, Store, Watch};
pub use mesh::{EVENTS, Topic};
