use super::prelude::*;
use crate::actions::workflow::{Item, Level, Phase};

/// What a program is doing or did, for people to watch. Every list in it is bounded.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub id: String,
    pub root_id: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub status: ProgramStatus,
    pub error: Option<String>,
    pub started_at: Millis,
    pub finished_at: Option<Millis>,
    pub phases: Vec<Phase>,
    pub items: Vec<Item>,
    /// The newest events and printed lines.
    pub feed: Vec<FeedLine>,
    /// The newest calls, out of `call_count`.
    pub calls: Vec<CallTrace>,
    pub call_count: u64,
    /// The last `tools.progress` message.
    pub progress: Option<String>,
    pub agents: AgentCounts,
    /// What its agents have used; once it has ended, their descendants too.
    pub usage: Usage,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct FeedLine {
    pub at: Millis,
    pub level: Level,
    pub text: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallTrace {
    /// Its place among the program's calls, from 0.
    pub index: u64,
    #[serde(rename = "ref")]
    pub reference: String,
    /// The start of its main argument.
    pub subject: String,
    pub started_at: Millis,
    pub finished_at: Option<Millis>,
    pub error: Option<String>,
}
