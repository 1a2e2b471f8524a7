use std::collections::BTreeMap;

use super::prelude::*;
use crate::actions::workflow::Configure;

/// The parameters of `fabric_exec`, and what `fabric run` makes of its flags.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct ExecRequest {
    /// TypeScript: the body of an async function.
    pub code: Option<Code>,
    /// Text that the program reads as `π.name`, so that it needs no escaping.
    pub strings: Option<BTreeMap<String, String>>,
    pub result_format: Option<ResultFormat>,
    /// No agent starts once the program's agents have used this many tokens.
    pub token_budget: Option<u64>,
    /// The most agents that the program may start.
    pub agent_budget: Option<u64>,
    /// A name for progress displays.
    pub display: Option<Display>,
    /// The id of an earlier program to run again, reusing what finished. `code` and `strings` replace the stored ones.
    pub resume: Option<String>,
    /// On a resume, what to do with effects that may be out of date or were cut off.
    pub uncertain: Option<Uncertain>,
    /// Runs it in the background, also after this session. You get its id at once, and its result when it ends.
    pub detach: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(untagged, expecting = "a string, or an array of lines")]
pub enum Code {
    Text(String),
    Lines(Vec<String>),
}

impl Code {
    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Lines(lines) => lines.join("\n"),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(untagged, expecting = "a name, or { name, description }")]
pub enum Display {
    Name(String),
    Full(Configure),
}

/// `retry` runs an uncertain call again; `keep` takes its recorded result, if it has one.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Uncertain {
    Retry,
    Keep,
}

/// How a returned value that is not a string is written. `auto` is YAML; `text` takes its `text` field.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ResultFormat {
    #[default]
    Auto,
    Yaml,
    Json,
    Text,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProgramStatus {
    #[default]
    Running,
    Completed,
    Failed,
    Stopped,
}

/// How a program went: what `fabric run --json` prints.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Report {
    pub id: String,
    pub status: ProgramStatus,
    #[serde(default, deserialize_with = "present")]
    pub value: Option<Value>,
    pub error: Option<String>,
    pub agents: AgentCounts,
    pub usage: Usage,
}

impl Report {
    /// That of a program which never began.
    pub fn refused(cause: &str) -> Self {
        Self { status: ProgramStatus::Failed, error: Some(cause.into()), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct AgentCounts {
    pub total: u32,
    pub completed: u32,
    pub failed: u32,
    pub reused: u32,
}
