//! The tables, as numbered migrations.
//!
//! A column is `BIGINT` (booleans too), `DOUBLE PRECISION` or `TEXT`. Text sorts bytewise on both back ends.

use fabric_api::{Result, bail};

/// Each migration is a list of parts. One that has been released never changes.
const MIGRATIONS: &[&[&str]] = &[&[
    // One part for each concept.
    include_str!("engine.sql"),
    include_str!("mesh.sql"),
    include_str!("inbox.sql"),
    include_str!("participants.sql"),
    include_str!("runs.sql"),
    include_str!("detached.sql"),
    include_str!("journals.sql"),
    include_str!("actors.sql"),
    include_str!("workers.sql"),
    include_str!("subscriptions.sql"),
]];

/// The format that this build reads and writes.
pub const VERSION: i64 = MIGRATIONS.len() as i64;

/// The script that brings a store at `version` up to date, if it needs one.
pub fn upgrade_from(version: i64) -> Result<Option<String>> {
    let Some(pending) = MIGRATIONS.get(version as usize..) else {
        bail!(Refused, "the store has format {version}, but this Fabric knows formats up to {VERSION}; update Fabric");
    };
    Ok((!pending.is_empty()).then(|| pending.concat().join("\n")))
}
