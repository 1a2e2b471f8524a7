//! Progress, widget and dashboard as functions of a snapshot.

pub mod card;
pub mod dashboard;
pub mod format;
mod markdown;
mod paint;
pub mod progress;
