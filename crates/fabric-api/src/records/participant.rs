use super::prelude::*;

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ParticipantKind {
    #[default]
    Root,
    Agent,
    Actor,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Capability {
    Steer,
    FollowUp,
    Stop,
    Ask,
    #[serde(rename = "actor-bindings")]
    ActorBindings,
    Attach,
    Fabric,
}

/// An entry in the project's directory. It never holds a prompt, a result or an error.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Participant {
    pub id: String,
    pub kind: ParticipantKind,
    pub name: String,
    /// A run's or an actor's status; `idle` or `running` for a root.
    pub status: String,
    pub root_id: String,
    pub parent_id: Option<String>,
    /// The program that started an agent, and the index of that program's phase at the time.
    pub program_id: Option<String>,
    pub phase: Option<usize>,
    pub owner_host_id: String,
    /// The participant whose host owns it.
    pub owner_identity_id: String,
    pub residency: Option<Residency>,
    /// An agent's `on`, and the worker that has taken it.
    pub on: Option<String>,
    pub worker: Option<String>,
    /// An agent's runner, or the program that a root is a session of.
    pub runner: String,
    /// An agent's transport; `host` for a root.
    pub transport: String,
    pub capabilities: Vec<Capability>,
    pub cwd: Option<String>,
    /// The branch of an agent's worktree.
    pub branch: Option<String>,
    pub session_id: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub started_at: Millis,
    /// When an agent stopped waiting to start.
    pub running_at: Option<Millis>,
    pub updated_at: Millis,
    pub finished_at: Option<Millis>,
    /// Whether `agents.cleanup` has been called on it.
    pub cleaned: Option<bool>,
    pub pending_messages: Option<bool>,
    pub current_tool: Option<String>,
    pub waiting: Option<Waiting>,
    pub turns: Option<u32>,
    pub tool_calls: Option<u32>,
    pub usage: Option<Usage>,
    pub actor_queued: Option<u32>,
    pub actor_messages: Option<u32>,
    /// Whether the caller's session owns it.
    pub local: bool,
    /// Whether its host has died.
    pub stale: bool,
}

impl Participant {
    pub fn identity(&self) -> Identity {
        let kind = match self.kind {
            ParticipantKind::Root => IdentityKind::Main,
            ParticipantKind::Agent => IdentityKind::Agent,
            ParticipantKind::Actor => IdentityKind::Actor,
        };
        Identity { id: self.id.clone(), name: self.name.clone(), kind, session_id: self.session_id.clone() }
    }
}

/// A root, seen as Main or as a peer.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RootView {
    pub id: String,
    pub name: String,
    /// `main` or `peer`.
    pub kind: String,
    /// `idle` or `running`; `remote` for Main seen from a child.
    pub status: String,
    pub runner: String,
    pub transport: String,
    pub cwd: Option<String>,
    pub session_id: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub started_at: Option<Millis>,
    pub updated_at: Millis,
    pub pending_messages: bool,
    pub local: bool,
}

/// Who signed an event, a write or a message.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub id: String,
    pub name: String,
    pub kind: IdentityKind,
    pub session_id: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum IdentityKind {
    Main,
    Agent,
    Actor,
}

/// Proof that a message or command was taken.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub queued: bool,
    pub message_id: String,
    pub routed: Route,
    /// Set once another process has confirmed it.
    pub acknowledged: Option<bool>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    Main,
    Local,
    Mesh,
}

/// When a message reaches a model: before its next call, after its answer, or with a person's next prompt.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DeliverAs {
    Steer,
    FollowUp,
    NextTurn,
}

/// A message for a root's Main.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    pub id: String,
    pub from: Identity,
    pub text: String,
    pub data: Option<Value>,
    pub deliver_as: DeliverAs,
    /// Whether it starts an idle Main.
    pub trigger_turn: bool,
    /// A program that may still ask for this result itself. The notice waits until that program has ended.
    pub held_by: Option<String>,
}

impl Notice {
    /// What Main's model reads.
    pub fn render(&self) -> String {
        let Identity { id, name, kind, .. } = &self.from;
        let data = self.data.as_ref().map(|data| format!("\n\nData: {data}")).unwrap_or_default();
        format!("[Fabric] From {} {name} ({id}):\n{}{data}", crate::text::word(kind), self.text)
    }
}
