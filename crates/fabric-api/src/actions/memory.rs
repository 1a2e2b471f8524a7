//! Search over past conversations.

use super::prelude::*;

specs![Recall];

/// Finds the messages that best match some words, in Pi's sessions and agents' logs. Compacted history counts too.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Recall {
    pub query: String,
    /// `project` by default. `session` is Main's own conversation and its agents' logs.
    pub scope: Option<RecallScope>,
    /// 10 by default, 100 at most.
    pub limit: Option<usize>,
}
action!(Recall, "memory.recall", Some(Risk::Read), Recalled, {
    const POSITIONAL: &[&str] = &["query"];
});

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RecallScope {
    Session,
    Project,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Recalled {
    /// Best first.
    pub items: Vec<Memory>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    /// The id of a Pi session, or of a run.
    pub session: String,
    /// The id of a session's entry, or the offset of a log's line.
    pub entry_id: String,
    pub role: String,
    /// The part around the match, if the message is long.
    pub text: String,
}
