//! What a host needs from the program around it: how to reach Main, ask a person and call that program's own tools.

use async_trait::async_trait;
use fabric_api::{Model, Notice, Result, Usage};
use serde_json::Value;

#[async_trait]
pub trait FrontEnd: Send + Sync {
    /// Hands notices to Main, in order, waking it at most once. They come again after a restart until
    /// [`crate::Host::confirm_delivery`] names them.
    async fn deliver(&self, host: &crate::Host, notices: Vec<Notice>);

    /// Asks a person to pick one of `choices`, or to type a text if there are none.
    /// `None` if nobody is there or they dismiss it.
    /// Dropping the future withdraws the question.
    async fn choose(&self, question: &str, choices: &[String]) -> Option<String>;

    /// Tells the person, not the model.
    fn warn(&self, text: &str);

    /// Adds children's use to the session's own total.
    fn add_usage(&self, _usage: Usage) {}

    /// The session's own tools and models, where programs must go through them.
    fn session(&self) -> Option<&dyn Session> {
        None
    }
}

/// A Pi session.
#[async_trait]
pub trait Session: Send + Sync {
    /// Every tool that a program may call, `fabric_exec` excepted.
    async fn tools(&self) -> Result<Vec<SessionTool>>;

    /// Runs a tool within the `fabric_exec` call of `program_id`, under other extensions' hooks.
    /// Dropping the future aborts it.
    async fn call_tool(&self, program_id: &str, name: &str, arguments: Value) -> Result<ToolOutcome>;

    /// The models that the session has credentials for.
    async fn models(&self) -> Result<Vec<Model>>;
}

#[derive(Clone, Debug)]
pub struct SessionTool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Debug, Default)]
pub struct ToolOutcome {
    /// Text and image blocks.
    pub content: Vec<Value>,
    pub details: Value,
    pub structured_content: Value,
    pub is_error: bool,
}
