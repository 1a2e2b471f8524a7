//! Progress, widget and dashboard as functions of a snapshot.

pub mod format;
pub mod progress;
