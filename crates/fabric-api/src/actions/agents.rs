//! One-shot agents.

use super::prelude::*;

specs![Run, Spawn, Wait, Log, Merge, Cleanup, Models, SwitchModel, SetSteeringMode, SetFollowUpMode];

/// Runs an agent to its end. A run that started resolves however it ends, so check `status`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgentRequest")]
pub struct Run {
    /// All that the agent is told: it sees nothing of the caller's conversation.
    pub task: String,
    pub name: Option<String>,
    pub runner: Option<Runner>,
    pub transport: Option<Transport>,
    /// A key from `agents.models`, or a name from `models.aliases`.
    pub model: Option<String>,
    /// What to use instead while the model's provider is rate-limited.
    pub fallback_models: Option<Vec<String>>,
    /// A Veda persona.
    pub persona: Option<String>,
    pub thinking: Option<Thinking>,
    /// The tools that it may use; `agents.defaultTools` by default.
    pub tools: Option<Vec<String>>,
    /// Only raises the `agents.timeoutMs` setting.
    pub timeout_ms: Option<u64>,
    /// `false` starts it without the user's extensions or customizations.
    pub extensions: Option<bool>,
    /// Gives it `fabric_exec`, so that it can start agents of its own.
    pub recursive: Option<bool>,
    pub cwd: Option<String>,
    /// Runs it on a git branch and working tree of its own.
    pub worktree: Option<bool>,
    /// A JSON Schema for the answer, which then arrives in `value`.
    pub schema: Option<Map<String, Value>>,
    /// `durable` lets a spawned agent outlive this session.
    pub residency: Option<Residency>,
    /// Runs it on a `fabric worker`: `"any"`, or one with this label.
    pub on: Option<String>,
}
action!(Run, "agents.run", Some(Risk::Agent), RunRecord, {
    const EFFECT: Effect = Effect::Agent;
    const WAITS: bool = true;
});

/// Starts an agent in the background. Unless somebody waits for it, Main is told when it ends.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Spawn(#[schemars(schema_with = "Run::json_schema")] pub Run);
action!(Spawn, "agents.spawn", Some(Risk::Agent), RunHandle, {
    const EFFECT: Effect = Effect::Agent;
});

/// Waits for an agent to end.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Wait {
    pub id: String,
}
action!(Wait, "agents.wait", Some(Risk::Read), RunRecord, {
    const POSITIONAL: &[&str] = &["id"];
    const WAITS: bool = true;
});

/// Reads a page of a log: the newest, the one that ends at `before`, or the one that follows `after`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Log {
    pub id: String,
    /// For an actor: its whole conversation (the default), one run, or both.
    #[serde(rename = "type")]
    pub part: Option<LogPart>,
    /// 200 by default, 5000 at most.
    pub lines: Option<usize>,
    /// The cursor from a newer page.
    pub before: Option<u64>,
    /// The `offset` of the last line already read.
    pub after: Option<u64>,
    /// For an actor: which run; the last by default.
    pub run_id: Option<String>,
}
action!(Log, "agents.log", Some(Risk::Read), LogView);

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogPart {
    Session,
    Run,
    All,
}

/// Merges a worktree run's branch into the checkout that it came from. A conflict leaves the checkout as it was.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Merge {
    pub id: String,
}
action!(Merge, "agents.merge", Some(Risk::Write), Merged);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Merged {
    pub merged: bool,
    pub conflicts: Vec<String>,
}

/// Takes an ended run out of `agents.list` and removes its worktree. Work that would be lost is first saved under `refs/fabric/saved/`.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cleanup {
    pub id: String,
    pub delete_branch: Option<bool>,
}
action!(Cleanup, "agents.cleanup", Some(Risk::Agent), Cleaned);

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Cleaned {
    pub cleaned: bool,
    /// The git ref that holds the unmerged work.
    pub saved: Option<String>,
}

/// Lists a runner's models, without a model request.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Models {
    pub runner: Option<Runner>,
    /// Asks the runner again, though its last list is under a minute old.
    pub refresh: Option<bool>,
}
action!(Models, "agents.models", Some(Risk::Read), Vec<Model>);

/// Moves Main to another model, from its next request on and for the rest of the session.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct SwitchModel {
    /// A name from `models.aliases`, a `provider/id`, an id, or a part of one model's name.
    pub model: String,
    /// Looks only among this provider's models.
    pub provider: Option<String>,
}
action!(SwitchModel, "agents.switchModel", Some(Risk::Agent), Switched);

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Switched {
    pub switched: bool,
    pub model: String,
    pub previous: Option<String>,
    pub alias: Option<String>,
    /// `already-active`, if it did not switch.
    pub reason: Option<String>,
}

/// Sets whether waiting steers reach an agent together or one for each turn.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct SetSteeringMode {
    pub id: String,
    pub mode: QueueMode,
}
action!(SetSteeringMode, "agents.setSteeringMode", Some(Risk::Agent), Receipt);

/// Sets whether waiting follow-ups reach an agent together or one for each answer.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct SetFollowUpMode {
    pub id: String,
    pub mode: QueueMode,
}
action!(SetFollowUpMode, "agents.setFollowUpMode", Some(Risk::Agent), Receipt);

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum QueueMode {
    All,
    #[default]
    OneAtATime,
}
