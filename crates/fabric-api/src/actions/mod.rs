//! One module for each family of actions.

/// Defines a module's `specs()`, which the catalog lists.
macro_rules! specs {
    ($($action:ty),+ $(,)?) => {
        pub(crate) fn specs() -> Vec<$crate::Spec> {
            vec![$($crate::Spec::of::<$action>()),+]
        }
    };
}

pub mod actors;
pub mod agents;
pub mod handoff;
pub mod lifecycle;
pub mod mcp;
pub mod memory;
pub mod mesh;
pub mod participants;
pub mod pi;
pub mod tools;
pub mod workflow;

/// What every module of actions needs.
mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Map, Value};
    pub use serde_with::skip_serializing_none;

    pub(crate) use crate::action::action;
    pub use crate::records::*;
    pub use crate::{Effect, Risk};
}
