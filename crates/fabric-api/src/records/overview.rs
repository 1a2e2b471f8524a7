//! What the dashboard is shown, and what a person gives it. No program sees these.

use super::prelude::*;

/// What a person is looking at, so that nothing else need be read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Focus {
    /// How many of the newest programs to list.
    pub programs: usize,
    /// The program whose ended agents are wanted.
    pub program: Option<String>,
    /// The participant that is open, which stays in sight once it has ended.
    pub participant: Option<String>,
    pub topology: bool,
    /// The topic whose newest events are wanted.
    pub topic: Option<String>,
    pub settings: bool,
}

/// A project at one moment.
#[derive(Clone, Debug, Default)]
pub struct Overview {
    /// The root that is looking, unless it is only a command.
    pub session: Option<String>,
    /// Newest first.
    pub programs: Vec<Activity>,
    pub has_earlier: bool,
    /// All who are live, and the ended ones in focus. Oldest first.
    pub participants: Vec<Participant>,
    pub questions: Vec<Question>,
    /// Each actor's id and definition.
    pub actors: Vec<(String, ActorDefinition)>,
    pub templates: Vec<ActorTemplate>,
    pub topics: Vec<Topic>,
    pub keys: Vec<KeyOutline>,
    pub events: Vec<MeshEvent>,
    /// The global file, then the project's.
    pub settings: Vec<SettingsFile>,
    /// Why some of this is missing.
    pub problem: Option<String>,
}

/// A topic that has events stored, with the sequence and time of its newest.
#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub name: String,
    pub last_sequence: i64,
    pub last_at: Millis,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyOutline {
    pub key: String,
    pub version: i64,
    pub updated_by: Identity,
    /// The start of its value, as JSON.
    pub preview: String,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SettingsScope {
    Global,
    Project,
}

#[derive(Clone, Debug)]
pub struct SettingsFile {
    pub scope: SettingsScope,
    pub path: String,
    pub values: Value,
    /// Set if the project is not trusted.
    pub ignored: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum ScreenInput {
    /// A character, or a name as Pi spells it: `enter`, `pageUp`, `ctrl+c`.
    Key {
        name: String,
    },
    Paste {
        text: String,
    },
    Resize {
        width: u16,
        height: u16,
    },
}
