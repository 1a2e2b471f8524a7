//! What the host needs of any runner. Limits, schemas, follow-up queues and logs are the host's.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fabric_api::{Image, Model, Result, Thinking, Usage};
use serde_json::Value;

/// Starts conversations of one kind.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Refuses what this runner cannot honour, before anything is started or spent.
    fn admit(&self, launch: &Launch) -> Result<()>;

    async fn open(&self, launch: Launch) -> Result<Box<dyn Conversation>>;

    /// The models that it can use. Makes no model request.
    async fn models(&self) -> Result<Vec<Model>>;

    /// Has the next [`Self::models`] ask anew.
    fn forget_models(&self) {}

    /// The model that a new conversation would get if `launch` named none, where the runner can tell. It may cost a process.
    async fn default_model(&self, _launch: &Launch) -> Result<Option<String>> {
        Ok(None)
    }
}

pub(crate) fn default_needs_restart() -> fabric_api::Error {
    fabric_api::error!(Refused, "this process cannot go back to the default model; start another")
}

/// How to start a conversation.
#[derive(Clone, Default)]
pub struct Launch {
    /// The run or actor that it serves. It must not reach a prompt.
    pub id: String,
    pub cwd: PathBuf,
    /// A key from [`Backend::models`], or `None` for the runner's own default.
    pub model: Option<String>,
    pub thinking: Thinking,
    /// The allowlist, in Fabric's names. `fabric_exec` is not listed: it comes with `recursion`.
    pub tools: Vec<String>,
    /// Whether the user's extensions and customizations load.
    pub extensions: bool,
    /// Appended to the runner's own system prompt.
    pub role: Option<String>,
    /// For a runner that can enforce a schema itself. The host shows it in the prompt and validates the answer.
    pub schema: Option<Value>,
    pub persona: Option<String>,
    /// The file that keeps the conversation between launches, created if absent. `None` keeps nothing.
    pub session: Option<PathBuf>,
    /// Whether each model request after a prompt's first must wait for the host: see [`RunEvent::WantsRequest`].
    pub metered: bool,
    /// `None` for a leaf, in which Fabric is inert.
    pub recursion: Option<Recursion>,
    /// Consulted before each core tool that an in-process agent calls.
    pub gate: Option<Arc<dyn ToolGate>>,
}

/// How a child gets `fabric_exec`.
#[derive(Clone)]
pub enum Recursion {
    /// A Pi child loads this extension, whose host reads its lineage from `env`.
    Extension { path: PathBuf, env: Vec<(String, String)> },
    /// An in-process child calls back into this host.
    InProcess(Arc<dyn HostTool>),
}

/// A tool that the host performs for an in-process agent. Dropping the call's future cancels it.
#[async_trait]
pub trait HostTool: Send + Sync {
    fn name(&self) -> &str;
    fn description(&self) -> &str;
    fn parameters(&self) -> &Value;
    async fn call(&self, arguments: Value) -> Result<Content>;
}

#[async_trait]
pub trait ToolGate: Send + Sync {
    /// An error goes to the model in place of the tool's result.
    async fn permit(&self, tool: &str, arguments: &Value) -> Result<()>;
}

/// What a model reads: always as text, never as a command of the runner.
#[derive(Clone, Debug, Default)]
pub struct Content {
    pub text: String,
    pub images: Vec<Image>,
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, images: Vec::new() }
    }
}

/// One agent's context. It is idle at first and after each [`RunEvent::Settled`], and busy after each prompt.
///
/// Dropping it, or any of its futures but `next_event`'s, ends the child and what the child started.
#[async_trait]
pub trait Conversation: Send {
    /// Starts an idle conversation.
    async fn prompt(&mut self, content: Content) -> Result<()>;

    /// Has a busy conversation read `text` before its next model request, together with any steering that it has
    /// not read yet. It does not settle, unless by failing, while steering is unread.
    async fn steer(&mut self, text: String) -> Result<()>;

    /// Changes an idle conversation's model and effort, and keeps its context. Going back to the default may be refused.
    async fn retune(&mut self, model: Option<&str>, thinking: Thinking) -> Result<()>;

    /// Cancel-safe. A child that dies settles with a [`Failure`].
    async fn next_event(&mut self) -> RunEvent;

    /// Ends the conversation and every process that it started. If it was idle, its own process may serve again.
    async fn close(self: Box<Self>);
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunEvent {
    /// What the runner chose, once it is known.
    Identified {
        session_id: Option<String>,
        model: Option<String>,
    },
    /// One whole assistant message, with what it alone used. Deltas are never events.
    Reply {
        text: String,
        thinking: Option<String>,
        usage: Usage,
        calls_tools: bool,
    },
    /// Use that belongs to no reply, such as a compaction, or a cost that is known only at the end.
    Spent(Usage),
    ToolStarted {
        id: String,
        name: String,
        args: Value,
    },
    ToolEnded {
        id: String,
        output: String,
        is_error: bool,
    },
    /// All steering so far has reached the model.
    SteeringRead,
    /// A metered child is about to make another request, and waits until `next_event` is called again.
    WantsRequest,
    /// A request failed and will be made again after `delay`.
    Retrying {
        cause: String,
        delay: Duration,
        rate_limited: bool,
    },
    Compacted,
    /// The answer is complete; `value` is set if the runner enforced the schema itself.
    Settled(Result<Option<Value>, Failure>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub message: String,
    pub kind: FailureKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// The provider's rate or usage limit, with when it lifts if the provider said. The conversation can go on.
    RateLimited(Option<Duration>),
    /// The provider refuses what the request holds (HTTP 400 or 422), and would again. The conversation can go on.
    Refused,
    /// Any other error of a request. The conversation can go on.
    Request,
    /// The child is gone, or speaks no protocol.
    Crashed,
}
