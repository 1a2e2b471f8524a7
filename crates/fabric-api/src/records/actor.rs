use super::prelude::*;

/// What an actor is, without its history. A template holds one, and so does a live actor.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActorDefinition {
    /// At most 60 letters, digits, spaces and `_.-`. It serves as the actor's `id` too.
    pub name: String,
    /// Its role, which goes in the system prompt.
    pub instructions: String,
    /// `pi`, `claude` or `native`. It cannot be changed.
    pub runner: Option<Runner>,
    pub transport: Option<Transport>,
    /// The project's default for this actor; the creator's model when unset.
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// The events of its owner's session that activate it.
    #[serde(default)]
    pub events: Vec<HostEvent>,
    /// The mesh topics that activate it.
    #[serde(default)]
    pub topics: Vec<String>,
    #[serde(default)]
    pub delivery: Delivery,
    /// Whether a delivery starts an idle Main. `steer` and `followUp` need it said; the others cannot.
    pub trigger_turn: Option<bool>,
    #[serde(default)]
    pub response_mode: ResponseMode,
    /// `false` keeps every host event. Otherwise a new one replaces a waiting one of the same name.
    pub coalesce: Option<bool>,
    /// The tools that it may use; `agents.defaultTools` by default.
    pub tools: Option<Vec<String>>,
    /// For one activation. Only raises the `agents.timeoutMs` setting.
    pub timeout_ms: Option<u64>,
    /// `false` starts it without `fabric_exec` and without the user's extensions.
    pub extensions: Option<bool>,
    /// The actions that it needs. Its mail waits while one is missing, and its programs can call no others.
    pub requires: Option<Vec<Required>>,
    /// Asked before an activation and before its delivery. `false` or `{ valid: false, reason }` drops the work.
    pub valid_while: Option<Predicate>,
    /// `durable` lets it outlive this session.
    #[serde(default)]
    pub residency: Residency,
}

impl ActorDefinition {
    pub fn coalesces(&self) -> bool {
        self.coalesce != Some(false)
    }

    /// Whether it has `fabric_exec`.
    pub fn is_recursive(&self) -> bool {
        self.extensions != Some(false) && self.runner != Some(Runner::Claude)
    }

    pub fn requirements(&self) -> Vec<Requirement> {
        let spell_out = |required: &Required| match required {
            Required::Ref(reference) => Requirement { reference: reference.clone(), optional: None },
            Required::Full(requirement) => requirement.clone(),
        };
        self.requires.iter().flatten().map(spell_out).collect()
    }
}

/// An event of a session. All but `tool_error` have the names of Pi's extension events.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HostEvent {
    ResourcesDiscover,
    SessionStart,
    SessionInfoChanged,
    SessionBeforeSwitch,
    SessionBeforeFork,
    SessionBeforeCompact,
    SessionCompact,
    SessionShutdown,
    SessionBeforeTree,
    SessionTree,
    Input,
    BeforeAgentStart,
    AgentStart,
    AgentEnd,
    AgentSettled,
    TurnStart,
    TurnEnd,
    MessageStart,
    MessageUpdate,
    MessageEnd,
    Context,
    BeforeProviderHeaders,
    BeforeProviderRequest,
    AfterProviderResponse,
    ToolExecutionStart,
    ToolCall,
    ToolExecutionUpdate,
    ToolResult,
    ToolExecutionEnd,
    ToolError,
    ModelSelect,
    ThinkingLevelSelect,
    UserBash,
}

/// Where an actor's replies go: only into its history, or to Main as well.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Delivery {
    #[default]
    Mailbox,
    Steer,
    FollowUp,
    NextTurn,
}

impl Delivery {
    pub fn to_main(self) -> Option<DeliverAs> {
        match self {
            Self::Mailbox => None,
            Self::Steer => Some(DeliverAs::Steer),
            Self::FollowUp => Some(DeliverAs::FollowUp),
            Self::NextTurn => Some(DeliverAs::NextTurn),
        }
    }

    pub fn can_start_main(self) -> bool {
        matches!(self, Self::Steer | Self::FollowUp)
    }
}

/// `directive` has the actor answer `{ action, message?, data? }`, so that it can stay silent or stop itself.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ResponseMode {
    #[default]
    Text,
    Directive,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(untagged, expecting = "a `provider.action` ref, or { ref, optional }")]
pub enum Required {
    Ref(String),
    Full(Requirement),
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Requirement {
    #[serde(rename = "ref")]
    pub reference: String,
    pub optional: Option<bool>,
}

/// The source of a pure, synchronous function. A program passes the function itself.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(expecting = "a function")]
#[schemars(extend("x-typescript" = "(facts: { activation: any; current: any }) => boolean | { valid: boolean; reason?: string }"))]
pub struct Predicate {
    pub version: u32,
    pub source: String,
}

/// A definition in the user's library, which does nothing until it is imported.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActorTemplate {
    pub id: String,
    #[serde(flatten)]
    pub definition: ActorDefinition,
    pub created_at: Millis,
    #[serde(default)]
    pub updated_at: Millis,
}

/// A choice of model and effort, either of which may be left to the next layer.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Binding {
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
}

impl Binding {
    pub fn or(self, below: Self) -> Self {
        Self { model: self.model.or(below.model), thinking: self.thinking.or(below.thinking) }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BindingScope {
    #[default]
    Session,
    Project,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BindingLayer {
    pub scope: BindingScope,
    pub session_id: Option<String>,
    #[serde(flatten)]
    pub binding: Binding,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ActorStatus {
    Idle,
    Queued,
    Running,
    Stopped,
}

/// An actor as it stands. `model` and `thinking` are what the caller's own messages would run on.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActorInfo {
    pub id: String,
    pub name: String,
    pub root_id: String,
    pub status: ActorStatus,
    pub runner: Runner,
    pub residency: Residency,
    pub events: Vec<HostEvent>,
    pub topics: Vec<String>,
    pub delivery: Delivery,
    pub response_mode: ResponseMode,
    pub trigger_turn: bool,
    pub coalesce: bool,
    #[serde(flatten)]
    pub effective: Binding,
    pub binding: BindingLayer,
    pub project_defaults: BindingLayer,
    pub tools: Option<Vec<String>>,
    pub timeout_ms: Option<u64>,
    pub extensions: Option<bool>,
    pub requirements: Vec<Requirement>,
    /// Changes with the declarations of the actions that it requires.
    pub capability_digest: Option<String>,
    pub missing_capabilities: Option<Vec<String>>,
    pub valid_while: Option<Predicate>,
    /// How many messages wait, besides the one that it is working on.
    pub queued: u32,
    /// How many messages its history holds.
    pub messages: u32,
    /// Set while mail waits for a person's next input, because of a wake-up loop.
    pub paused: Option<bool>,
    /// What all its activations have used.
    pub usage: Usage,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub last_run_id: Option<String>,
    pub last_error: Option<String>,
    pub session_file: String,
    pub log_dir: String,
}

/// A live actor or, under `scope: "global"`, a template.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(untagged)]
pub enum ActorOrTemplate {
    Actor(Box<ActorInfo>),
    Template(Box<ActorTemplate>),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    In,
    Out,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ActorAction {
    Silent,
    Message,
    Stop,
}

/// An entry of an actor's history: what it was sent, or what came of that.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActorMessage {
    pub id: String,
    pub actor_id: String,
    pub actor_name: String,
    pub direction: Direction,
    /// `direct`, `host:<event>` or `mesh:<topic>`.
    pub source: String,
    pub created_at: Millis,
    /// The id of the message that this one answers.
    pub reply_to: Option<String>,
    pub text: Option<String>,
    pub data: Option<Value>,
    pub action: Option<ActorAction>,
    pub run_id: Option<String>,
    pub usage: Option<Usage>,
    /// Whether the actor read or wrote the workspace for this reply.
    pub access: Option<Access>,
    pub error: Option<String>,
    /// Set if `validWhile` dropped the work, for `reason`.
    pub stale: Option<bool>,
    pub reason: Option<String>,
    /// Set if an earlier activation for the same message was cut off.
    pub repeated: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActorLog {
    pub actor_id: String,
    pub actor_name: String,
    pub stopped: bool,
    pub session_file: String,
    pub log_dir: String,
    /// The newest lines of its whole conversation.
    pub session: Vec<LogLine>,
    pub session_has_more: bool,
    pub session_before: Option<u64>,
    pub run: Option<ActivationLog>,
    /// The ids of the activations whose logs are kept, oldest first.
    pub retained_runs: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActivationLog {
    pub run_id: String,
    /// How it ended, once it has.
    pub status: Option<RunRecord>,
    #[serde(flatten)]
    pub page: LogPage,
}
