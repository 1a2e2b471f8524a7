//! The `native` runner: an agent loop inside the host, with no child process.
//!
//! `models` says where a model is, `client` makes one request, and `agent` makes them in a loop over a `history`.

mod agent;
mod client;
mod conversation;
pub mod digest;
mod files;
mod history;
mod models;
mod prompt;
mod session;
mod tools;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use fabric_api::{Model, Result, bail};
use fabric_runners::{Backend, Conversation, Launch, Recursion, Supervisor};
use parking_lot::Mutex;

use crate::agent::Agent;
pub use crate::client::Streams;
use crate::conversation::NativeConversation;
use crate::files::Files;
use crate::history::History;
use crate::models::Models;

pub struct Native {
    agent_dir: PathBuf,
    supervisor: Supervisor,
    models: Arc<Models>,
    context_files: Files,
    last_prompt: Mutex<Arc<str>>,
}

impl Native {
    /// `agent_dir` is Pi's, which need not exist. Nothing is read until it is needed.
    pub fn new(agent_dir: PathBuf, supervisor: Supervisor) -> Self {
        let (context_files, last_prompt) = Default::default();
        Self { models: Arc::new(Models::new(&agent_dir)), agent_dir, supervisor, context_files, last_prompt }
    }

    /// The agents of a fan-out have the same system prompt, and hold one copy of it.
    fn shared(&self, prompt: String) -> Arc<str> {
        let mut last = self.last_prompt.lock();
        if **last != *prompt {
            *last = prompt.into();
        }
        last.clone()
    }

    /// The model that `provider/id` or a unique bare id names, or the default one.
    pub fn resolve(&self, key: Option<&str>) -> Result<Model> {
        Ok(self.models.place(key)?.describe())
    }
}

#[async_trait]
impl Backend for Native {
    fn admit(&self, launch: &Launch) -> Result<()> {
        if launch.persona.is_some() {
            bail!(Invalid, "`persona` is for the veda runner; remove it or set runner: \"veda\"");
        }
        if matches!(launch.recursion, Some(Recursion::Extension { .. })) {
            bail!(Invalid, "the native runner cannot load a Pi extension; set runner: \"pi\"");
        }
        tools::check_names(&launch.tools)?;
        self.models.place(launch.model.as_deref()).map(drop)
    }

    async fn open(&self, launch: Launch) -> Result<Box<dyn Conversation>> {
        let endpoint = self.models.place(launch.model.as_deref())?;
        let history = match launch.session.clone() {
            Some(path) => History::resume(path).await?,
            None => History::default(),
        };
        let system = self.shared(prompt::system(&launch, &self.agent_dir, &self.context_files)?);
        let agent = Agent::new(launch, endpoint, system, history, self.supervisor.clone());
        Ok(Box::new(NativeConversation::new(agent, self.models.clone())))
    }

    async fn models(&self) -> Result<Vec<Model>> {
        self.models.list()
    }
}
