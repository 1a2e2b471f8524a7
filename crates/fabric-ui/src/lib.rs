//! Progress, widget and dashboard as functions of a snapshot.

pub mod card;
pub mod format;
pub mod progress;
