//! The directory of roots, agents and actors, and control of any of them.

use super::prelude::*;

specs![WhoAmI, Main, Peers, Members, List, Status, Steer, FollowUp, Stop];

/// Describes the caller.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct WhoAmI {}
action!(WhoAmI, "agents.self", Some(Risk::Read), Participant);

/// Describes the session at the root of the caller's lineage.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Main {}
action!(Main, "agents.main", Some(Risk::Read), RootView);

/// Lists the project's other live sessions. Children are never peers.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Peers {}
action!(Peers, "agents.peers", Some(Risk::Read), Vec<RootView>);

/// Lists live roots, agents and actors, without their prompts, results or errors.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Members {
    /// `project` by default.
    pub scope: Option<Scope>,
    pub kinds: Option<Vec<ParticipantKind>>,
    /// Also lists those whose host has died.
    pub include_stale: Option<bool>,
    pub limit: Option<usize>,
}
action!(Members, "agents.members", Some(Risk::Read), Vec<Participant>);

/// Lists agents: this session's in full, and others' as summaries.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct List {
    /// `local` by default.
    pub scope: Option<Scope>,
}
action!(List, "agents.list", Some(Risk::Read), Vec<Described>);

/// Whose participants: the caller's own, all under the caller's root, or the whole project's.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Local,
    Lineage,
    Project,
}

/// Describes any participant: this session's in full, and another's as a summary.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Status {
    /// A participant's id, a unique start of it, or `"main"`.
    pub id: String,
}
action!(Status, "agents.status", Some(Risk::Read), Described, {
    const POSITIONAL: &[&str] = &["id"];
});

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Described {
    Run(Box<RunRecord>),
    Actor(Box<ActorInfo>),
    Participant(Box<Participant>),
}

/// Redirects a participant before its next model call.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Steer {
    /// A participant's id, a unique start of it, or `"main"`.
    pub id: String,
    pub message: String,
    pub data: Option<Value>,
}
action!(Steer, "agents.steer", Some(Risk::Agent), Receipt);

/// Gives a participant a message once it has finished answering.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct FollowUp {
    /// A participant's id, a unique start of it, or `"main"`.
    pub id: String,
    pub message: String,
    pub data: Option<Value>,
}
action!(FollowUp, "agents.followUp", Some(Risk::Agent), Receipt);

/// Stops an agent or an actor, and every process that it started.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Stop {
    pub id: String,
}
action!(Stop, "agents.stop", Some(Risk::Agent), Stopped, {
    const POSITIONAL: &[&str] = &["id"];
});

/// This session's participant as it ended, or another session's acknowledgement.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Stopped {
    Local(Described),
    Remote(Receipt),
}
