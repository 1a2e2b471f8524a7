//! Progress, and the helpers that the guest builds over `agents.run`.

use super::agents::Run;
use super::prelude::*;

specs![Agent, Configure, Phase, Item, Event, Ask, Council, Query];

/// Runs an agent and gives its `value`, else its text. Throws unless it completed.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Agent {
    /// Names it in progress and errors.
    pub label: Option<String>,
    #[serde(flatten)]
    pub request: Run,
}
action!(Agent, "workflow.agent", Some(Risk::Agent), Value, {
    const POSITIONAL: &[&str] = &["task"];
    const IN_GUEST: bool = true;
});

/// Names the program in progress displays.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Configure {
    pub name: Option<String>,
    pub description: Option<String>,
}
action!(Configure, "workflow.configure", None, Configure, {
    const POSITIONAL: &[&str] = &["name"];
});

/// Begins a group of work. Agents that start from now on belong to it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Phase {
    pub name: String,
    pub id: Option<String>,
    pub description: Option<String>,
    /// How many agents or items it will have.
    pub total: Option<u64>,
}
action!(Phase, "workflow.phase", None, PhaseMark, {
    const POSITIONAL: &[&str] = &["name"];
});

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct PhaseMark {
    pub name: String,
    pub index: usize,
    pub id: Option<String>,
}

/// Shows a piece of work that is not an agent. A later call with the same `id` updates it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Item {
    pub id: String,
    pub label: String,
    pub status: Option<ItemStatus>,
    /// A phase's id or name; the current phase by default.
    pub phase: Option<String>,
    pub detail: Option<String>,
    pub kind: Option<String>,
    /// What it is doing now.
    pub current: Option<String>,
    pub total: Option<u64>,
    pub completed: Option<u64>,
    pub data: Option<Value>,
}
action!(Item, "workflow.item", None, Item);

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ItemStatus {
    Pending,
    Running,
    Completed,
    Failed,
    Blocked,
    Stopped,
}

/// Adds a milestone to the feed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Event {
    pub message: String,
    pub level: Option<Level>,
    pub data: Option<Value>,
}
action!(Event, "workflow.event", None, (), {
    const POSITIONAL: &[&str] = &["message"];
});

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[default]
    Info,
    Success,
    Warning,
    Error,
}

/// Waits for a person's answer, also across restarts. Throws once `timeoutMs` has passed.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ask {
    pub question: String,
    /// The answers that may be given; any text by default.
    pub choices: Option<Vec<String>>,
    pub timeout_ms: Option<u64>,
}
action!(Ask, "workflow.ask", Some(Risk::Read), String, {
    const POSITIONAL: &[&str] = &["question"];
    const EFFECT: Effect = Effect::Question;
    const WAITS: bool = true;
});

/// Puts a task to one agent for each role, and has one more combine their reports.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Council {
    pub roles: Vec<String>,
    /// `false` gives the members' results, in the order of the roles.
    pub synthesize: Option<bool>,
    #[serde(flatten)]
    pub request: Run,
}
action!(Council, "council.run", Some(Risk::Agent), CouncilResult, {
    const IN_GUEST: bool = true;
});

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(untagged)]
pub enum CouncilResult {
    Combined(Box<RunRecord>),
    Members(Vec<RunRecord>),
}

/// Runs an agent that has Fabric itself: `agents.run` with `recursive: true`.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Query(#[schemars(schema_with = "Run::json_schema")] pub Run);
action!(Query, "rlm.query", Some(Risk::Agent), RunRecord, {
    const IN_GUEST: bool = true;
});
