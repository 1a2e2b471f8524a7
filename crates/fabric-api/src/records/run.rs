use super::prelude::*;

/// Starts the key of each model of the `claude` runner.
pub const CLAUDE_PREFIX: &str = "claude/";

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Runner {
    #[default]
    Pi,
    Claude,
    Veda,
    Native,
}

/// Where a person can watch an agent. `auto` takes the first that works, from the last to the first.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Auto,
    #[default]
    Process,
    Screen,
    Tmux,
    Localterm,
    Herdr,
}

/// Reasoning effort. A level that a model lacks becomes the next that it has.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    #[default]
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Residency {
    #[default]
    Session,
    Durable,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    #[default]
    Queued,
    Running,
    Completed,
    Failed,
    Stopped,
    TimedOut,
}

impl RunStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// Tokens, and their cost in dollars. `input` leaves out cached tokens.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub cost: f64,
}

impl Usage {
    /// What token budgets count.
    pub fn tokens(&self) -> u64 {
        self.input + self.output
    }
}

impl std::ops::Sub for Usage {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            input: self.input.saturating_sub(earlier.input),
            output: self.output.saturating_sub(earlier.output),
            cache_read: self.cache_read.saturating_sub(earlier.cache_read),
            cache_write: self.cache_write.saturating_sub(earlier.cache_write),
            cost: self.cost - earlier.cost,
        }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input += more.input;
        self.output += more.output;
        self.cache_read += more.cache_read;
        self.cache_write += more.cache_write;
        self.cost += more.cost;
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunHandle {
    pub id: String,
    pub name: String,
    pub status: RunStatus,
    pub runner: Runner,
    pub transport: Transport,
    pub cwd: String,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub residency: Option<Residency>,
    /// The shell command that shows its terminal.
    pub attach_command: Option<String>,
    pub branch: Option<String>,
    /// The root of its worktree.
    pub worktree: Option<String>,
    /// The request's `on`, and the worker that has taken it, as `machine:process`.
    pub on: Option<String>,
    pub worker: Option<String>,
}

/// A run as it stands, or as it ended.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgentResult")]
pub struct RunRecord {
    #[serde(flatten)]
    pub handle: RunHandle,
    pub task: String,
    /// The last assistant message, whole.
    pub text: String,
    /// The answer, valid under the request's `schema`.
    #[serde(default, deserialize_with = "present")]
    pub value: Option<Value>,
    pub error: Option<String>,
    pub turns: u32,
    pub tool_calls: u32,
    /// The most that it did to files, going by its tools. Absent if it used none.
    pub access: Option<Access>,
    pub usage: Usage,
    pub started_at: Millis,
    /// When it stopped waiting to start.
    pub running_at: Option<Millis>,
    pub updated_at: Millis,
    pub finished_at: Option<Millis>,
    pub current_tool: Option<String>,
    /// Why a live run is not working.
    pub waiting: Option<Waiting>,
    pub runner_session_id: Option<String>,
    pub budget: Option<BudgetSummary>,
    /// The agents of a detached program.
    pub agents: Option<AgentCounts>,
    pub changes: Option<Changes>,
    /// Files with local edits that the worktree did not get.
    pub not_carried: Option<Vec<String>>,
    /// For an actor's activation: the refs that it `requires`, and the digest of their declarations then.
    pub capability_requirements: Option<Vec<String>>,
    pub capability_digest: Option<String>,
}

impl RunRecord {
    /// A run that has done nothing yet.
    pub fn new(handle: RunHandle, task: String) -> Self {
        let now = crate::now();
        Self { handle, task, started_at: now, updated_at: now, ..Self::default() }
    }
}

/// Keeps a null that is there apart from a key that is absent.
pub fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Waiting {
    Place,
    Worker,
    RateLimit,
    Retry,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    Write,
}

/// The dollar budget of a tree of agents.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct BudgetSummary {
    pub limit: f64,
    pub spent: f64,
    pub remaining: f64,
    pub tokens: u64,
}

/// What a run changed in its worktree.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Changes {
    pub base: String,
    pub commit: String,
    pub files: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub provider: String,
    pub id: String,
    pub name: String,
    /// What a request's `model` takes.
    pub key: String,
    pub description: Option<String>,
    /// The id that an alias stands for.
    pub resolved_model: Option<String>,
    pub supported_effort_levels: Option<Vec<String>>,
    /// Whether its price is known, which a dollar budget needs.
    pub priced: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// Base64.
    pub data: String,
    pub mime_type: String,
}
