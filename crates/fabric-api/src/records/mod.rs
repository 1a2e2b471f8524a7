//! What actions give back, and what hosts store and show.

mod activity;
mod actor;
mod cost;
mod exec;
mod log;
mod mesh;
mod overview;
mod participant;
mod question;
mod run;

pub use activity::*;
pub use actor::*;
pub use cost::*;
pub use exec::*;
pub use log::*;
pub use mesh::*;
pub use overview::*;
pub use participant::*;
pub use question::*;
pub use run::*;

/// What every module of records needs.
mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::Value;
    pub use serde_with::skip_serializing_none;

    pub use super::*;
    pub use crate::Millis;
}
