//! What a host needs from the program around it: how to reach Main, ask a person and call that program's own tools.

use async_trait::async_trait;
pub use fabric_api::pi_wire::{SessionTool, ToPi, ToolOutcome};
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

    /// Whether the dashboard is open, so that [`Self::choose`] would show nothing until it closes.
    fn holds_dialogs(&self) -> bool {
        false
    }

    /// Tells the person, not the model.
    fn warn(&self, text: &str);

    /// Adds children's use to the session's own total.
    fn add_usage(&self, _usage: Usage) {}

    /// Whether a notice can start a turn of a model, and so a loop.
    fn wakes_main(&self) -> bool {
        self.session().is_some()
    }

    /// Main's last messages up to an event's `position`, in Pi's form and oldest first, as far as they are known.
    async fn recent_messages(&self, count: usize, until: Option<String>) -> Vec<Value> {
        match self.session() {
            // A session that is closing no longer answers.
            Some(session) => session.recent_messages(count, until).await.unwrap_or_default(),
            None => Vec::new(),
        }
    }

    /// The session's own tools and models, where programs must go through them.
    fn session(&self) -> Option<&dyn Session> {
        None
    }
}

/// A Pi session. It takes requests in the order in which they are made.
#[async_trait]
pub trait Session: Send + Sync {
    /// Dropping the future withdraws the request. A dialog waits until no other is open.
    async fn request(&self, request: ToPi) -> Result<Value>;

    /// Makes a request and waits for no answer.
    fn tell(&self, request: ToPi);

    /// Every tool that a program may call.
    fn tools(&self) -> Vec<SessionTool>;

    /// The namespaces, such as `mcp__docs`, whose tools are still to come.
    fn pending_namespaces(&self) -> Vec<String>;

    /// The id of the `fabric_exec` call that a running program belongs to.
    fn call_id(&self, program_id: &str) -> Result<String>;

    /// Runs a tool within the `fabric_exec` call of `program_id`, under other extensions' hooks.
    /// Dropping the future aborts it.
    async fn call_tool(&self, program_id: &str, name: &str, arguments: Value) -> Result<ToolOutcome> {
        let request = ToPi::ExecuteTool { call_id: self.call_id(program_id)?, name: name.into(), arguments };
        Ok(serde_json::from_value(self.request(request).await?)?)
    }

    /// The models that the session has credentials for.
    async fn models(&self) -> Result<Vec<Model>> {
        Ok(serde_json::from_value(self.request(ToPi::Models).await?)?)
    }

    /// Switches Main to `provider/id` from its next request on, for this session only.
    async fn set_model(&self, key: &str) -> Result<()> {
        self.request(ToPi::SetModel { key: key.into() }).await.map(drop)
    }

    /// The last `count` messages of the session's branch as Pi has them, oldest first.
    async fn recent_messages(&self, count: usize, until: Option<String>) -> Result<Vec<Value>> {
        let entries: Vec<Value> =
            serde_json::from_value(self.request(ToPi::Branch { last: Some(count), until }).await?)?;
        Ok(entries.into_iter().map(|mut entry| entry["message"].take()).collect())
    }
}
