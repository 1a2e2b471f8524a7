//! `fabric.json`. The doc comments here are the settings' documentation.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::actions::pi::CORE_TOOLS;
use crate::{ResultFormat, Risk, Runner, Thinking, Transport};

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// Under Pi, hides the other tools from the model and makes them callable from programs.
    pub full_code_mode: bool,
    pub executor: Executor,
    pub approvals: Approvals,
    pub capture: Capture,
    pub mcp: Mcp,
    pub agents: Agents,
    pub mesh: Mesh,
    pub models: Models,
    pub prewalk: Prewalk,
    pub compaction: Compaction,
    pub retention: Retention,
    /// Text to append to the system prompts of matching models.
    pub guidance: Vec<Guidance>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            full_code_mode: true,
            executor: Executor::default(),
            approvals: Approvals::default(),
            capture: Capture::default(),
            mcp: Mcp::default(),
            agents: Agents::default(),
            mesh: Mesh::default(),
            models: Models::default(),
            prewalk: Prewalk::default(),
            compaction: Compaction::default(),
            retention: Retention::default(),
            guidance: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Executor {
    /// How long a program may run. Time spent waiting for agents, events or people does not count.
    #[schemars(range(min = 1))]
    pub timeout_ms: u64,
    /// The most memory that a program's values may take.
    #[schemars(range(min = 1_048_576))]
    pub memory_limit_bytes: usize,
    /// The longest result that a model is shown. A longer one is kept whole in a file.
    #[schemars(range(min = 500))]
    pub max_output_chars: usize,
    /// The longest result of a tool that a program receives.
    #[schemars(range(min = 1000))]
    pub max_nested_result_chars: usize,
    /// How a returned value is written.
    pub result_format: ResultFormat,
    /// Whether programs and their calls' results are stored. Without that, none can be resumed.
    pub journal: bool,
}

impl Default for Executor {
    fn default() -> Self {
        Self {
            timeout_ms: 120_000,
            memory_limit_bytes: 64 << 20,
            max_output_chars: 100_000,
            max_nested_result_chars: 2_000_000,
            result_format: ResultFormat::Auto,
            journal: true,
        }
    }
}

/// `auto` lets a model allow a call, and asks a person when it will not.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    Allow,
    Auto,
    Ask,
    Deny,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Approvals {
    /// Reading files and state. Unset allows; where the caller's own rules cannot apply, reads outside the project ask.
    pub read: Option<Policy>,
    /// Changing files. Unset allows, or asks where the caller's own rules cannot apply.
    pub write: Option<Policy>,
    /// Commands and extensions' tools. Unset allows, or asks where the caller's own rules cannot apply.
    pub execute: Option<Policy>,
    /// MCP calls. Unset allows, or asks where the caller's own rules cannot apply.
    pub network: Option<Policy>,
    /// Starting, steering and stopping agents, and writing to the mesh. Unset allows.
    pub agent: Option<Policy>,
    /// The model that judges under `auto`; Main's when unset.
    pub model: Option<String>,
}

impl Approvals {
    pub fn policy(&self, risk: Risk) -> Option<Policy> {
        match risk {
            Risk::Read => self.read,
            Risk::Write => self.write,
            Risk::Execute => self.execute,
            Risk::Network => self.network,
            Risk::Agent => self.agent,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Capture {
    /// In full code mode, hides other extensions' tools from the model.
    pub hide_from_model: bool,
    /// Tools that the model keeps in full code mode.
    pub keep_visible: Vec<String>,
    /// The risk of another extension's tool.
    pub default_risk: Risk,
    /// Exceptions to `defaultRisk`, by tool name.
    pub risks: BTreeMap<String, Risk>,
}

impl Default for Capture {
    fn default() -> Self {
        let keep_visible = vec!["fabric_exec".into()];
        Self { hide_from_model: true, keep_visible, default_risk: Risk::Execute, risks: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mcp {
    /// Whether programs can reach MCP servers.
    pub enabled: bool,
    /// Whether `mcp.register` works.
    pub allow_dynamic_servers: bool,
    /// How long one call may take.
    #[schemars(range(min = 1))]
    pub call_timeout_ms: u64,
}

impl Default for Mcp {
    fn default() -> Self {
        Self { enabled: true, allow_dynamic_servers: true, call_timeout_ms: 120_000 }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Agents {
    /// Whether programs can start agents.
    pub enabled: bool,
    /// Unset: the program that hosts the session, else the first usable of `pi`, `claude` and `native`.
    pub runner: Option<Runner>,
    /// Where a person can watch an agent.
    pub transport: Transport,
    /// The model of Pi and native agents; Main's when unset.
    pub model: Option<String>,
    /// Reasoning effort.
    pub thinking: Thinking,
    /// Whether agents load the user's extensions and customizations.
    pub extensions: bool,
    /// The tools of an agent whose request names none.
    pub default_tools: Vec<String>,
    /// Whether Main is told when a spawned agent that nobody waits for ends.
    pub notify_on_complete: bool,
    /// How many agents work at once. The rest wait for a place.
    #[schemars(range(min = 1, max = 100_000))]
    pub max_concurrent: usize,
    /// How many agents and actors one program may start.
    pub max_per_execution: u64,
    /// How deep agents may start agents. Main has depth 0, so 0 forbids children.
    pub max_depth: u64,
    /// How long an agent may work. A request can only raise it.
    #[schemars(range(min = 1))]
    pub timeout_ms: u64,
    /// Dollars that a session's whole tree of agents may spend; 0 is no limit.
    #[schemars(range(min = 0))]
    pub budget_usd: f64,
    /// Tokens that one agent may use; 0 is no limit.
    pub max_tokens_per_child: u64,
    /// A shell command to run in each new worktree before its agent starts.
    pub worktree_setup: Option<String>,
    pub claude: Claude,
    pub veda: Veda,
}

impl Default for Agents {
    fn default() -> Self {
        Self {
            enabled: true,
            runner: None,
            transport: Transport::Process,
            model: None,
            thinking: Thinking::Medium,
            extensions: true,
            default_tools: CORE_TOOLS.map(String::from).into(),
            notify_on_complete: true,
            max_concurrent: 4,
            max_per_execution: 100,
            max_depth: 2,
            timeout_ms: 3_600_000,
            budget_usd: 0.0,
            max_tokens_per_child: 0,
            worktree_setup: None,
            claude: Claude::default(),
            veda: Veda::default(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Claude {
    /// The Claude Code executable.
    pub binary: String,
    /// The model of Claude agents; Claude Code's own default when unset.
    pub model: Option<String>,
}

impl Default for Claude {
    fn default() -> Self {
        Self { binary: "claude".into(), model: None }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Veda {
    /// The Veda executable.
    pub binary: String,
    /// The program that Veda drives.
    pub backend: String,
    /// The persona of an agent whose request names none.
    pub persona: String,
    /// The model of Veda agents; the backend's own default when unset.
    pub model: Option<String>,
}

impl Default for Veda {
    fn default() -> Self {
        Self { binary: "veda".into(), backend: "codex".into(), persona: "navigator-chat".into(), model: None }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mesh {
    /// Whether there are mesh calls, actors, subscriptions and control across processes.
    pub enabled: bool,
    /// The directory of the SQLite store. A relative path starts at the project.
    pub root: Option<String>,
    /// A `postgres://` URL, which replaces SQLite. `FABRIC_STORE_URL` overrides it.
    pub url: Option<String>,
    /// The project's name in PostgreSQL; its path when unset.
    pub namespace: Option<String>,
    /// Whether actors belong to the project or to one session.
    pub actor_scope: ActorScope,
    /// The largest event, value or message.
    #[schemars(range(min = 1024))]
    pub max_event_bytes: usize,
    /// The largest page of events or entries.
    #[schemars(range(min = 1))]
    pub max_read_events: usize,
    /// How many messages may wait for one actor.
    #[schemars(range(min = 1))]
    pub actor_queue_limit: usize,
    /// The longest snapshot of the session that a host event carries.
    pub event_context_chars: usize,
    /// How many recent messages that snapshot has.
    pub actor_context_entries: usize,
    /// How often participants may wake each other, with no person and no real work, before they pause.
    pub max_idle_rounds: u32,
}

impl Default for Mesh {
    fn default() -> Self {
        Self {
            enabled: true,
            root: None,
            url: None,
            namespace: None,
            actor_scope: ActorScope::Project,
            max_event_bytes: 262_144,
            max_read_events: 500,
            actor_queue_limit: 32,
            event_context_chars: 40_000,
            actor_context_entries: 14,
            max_idle_rounds: 10,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ActorScope {
    Project,
    Session,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Models {
    /// Names for a `provider/id`, or for a list of them of which the first available counts.
    pub aliases: BTreeMap<String, Alias>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(untagged, expecting = "a `provider/id`, or a list of them")]
pub enum Alias {
    One(String),
    Chain(Vec<String>),
}

impl Alias {
    pub fn targets(&self) -> &[String] {
        match self {
            Self::One(target) => std::slice::from_ref(target),
            Self::Chain(targets) => targets,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Prewalk {
    /// Whether the executor goes on in Main's own session or in a child.
    pub mode: PrewalkMode,
    /// The executor.
    pub model: Option<String>,
    /// The executor's reasoning effort; `agents.thinking` when unset.
    pub thinking: Option<Thinking>,
    /// Arms prewalk at each session's start and after each handoff.
    pub always_rearm: bool,
    /// Whether a file that a shell command changed counts as the first edit.
    pub detect_shell_writes: bool,
    /// Whether the session is compacted before Main's own model returns.
    pub compact_on_return: bool,
}

impl Default for Prewalk {
    fn default() -> Self {
        Self {
            mode: PrewalkMode::InPlace,
            model: None,
            thinking: None,
            always_rearm: false,
            detect_shell_writes: true,
            compact_on_return: true,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PrewalkMode {
    InPlace,
    Trajectory,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Compaction {
    /// Who writes the summary when Fabric compacts Main.
    pub engine: CompactionEngine,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CompactionEngine {
    #[default]
    Fabric,
    Pi,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retention {
    /// How long ended runs, their logs and programs' journals are kept. A run that still has a worktree stays.
    #[schemars(range(min = 1))]
    pub run_days: u32,
    /// How many of the newest mesh events are kept. Those that a subscriber has not read always stay.
    #[schemars(range(min = 1))]
    pub events: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { run_days: 30, events: 1_000_000 }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Guidance {
    /// Patterns over `provider/id`, in which `*` stands for any text.
    pub models: Vec<String>,
    /// Both when unset.
    pub targets: Option<Vec<GuidanceTarget>>,
    pub content: String,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GuidanceTarget {
    Main,
    Participant,
}
