//! The Pi runner: real `pi --mode rpc` processes, kept warm between runs.

mod chat;
mod decode;
mod pool;
mod rpc;
mod session;
mod setup;
mod wire;

use std::ffi::OsString;
use std::sync::Arc;

use async_trait::async_trait;
use chat::Chat;
use fabric_api::{ErrorKind, Model, Result, bail};
use pool::Pool;
use rpc::Rpc;
use setup::Setup;

use crate::memo::Memo;
use crate::{Backend, Conversation, Launch, Recursion, Supervisor};

pub struct Pi {
    pool: Arc<Pool>,
    catalog: Memo<(), Vec<Model>>,
    default_model: Memo<Setup, String>,
}

impl Pi {
    /// Keeps at most `max_idle` processes warm.
    pub fn new(supervisor: Supervisor, binary: OsString, max_idle: usize) -> Self {
        Self { pool: Pool::new(supervisor, binary, max_idle), catalog: Memo::new(), default_model: Memo::new() }
    }

    /// Ends the warm processes.
    pub async fn shut_down(&self) {
        self.pool.shut_down().await;
    }

    /// A process that has been told of its run.
    async fn process(&self, launch: &Launch, setup: &Setup, is_reusable: bool) -> Result<Rpc> {
        let (role, metered) = (launch.role.as_deref(), launch.metered);
        if is_reusable {
            let mut rpc = self.pool.take(setup).await?;
            // A warm process may have died while it was idle.
            if rpc.begin(role, metered).await.is_ok() {
                return Ok(rpc);
            }
        }
        let mut rpc = self.pool.start(setup).await?;
        rpc.begin(role, metered).await?;
        Ok(rpc)
    }
}

#[async_trait]
impl Backend for Pi {
    fn admit(&self, launch: &Launch) -> Result<()> {
        if launch.persona.is_some() {
            bail!(Invalid, "`persona` is for the veda runner, not pi; leave it out");
        }
        if matches!(launch.recursion, Some(Recursion::InProcess(_))) {
            bail!(Invalid, "a recursive Pi child needs Fabric's Pi extension");
        }
        // Pi would read these as patterns or as changes to its defaults, and give more than was named.
        let widens = |tool: &&String| {
            tool.contains(',')
                || tool.trim().starts_with(['+', '-'])
                || tool.contains('*') && !tool.starts_with("mcp__")
        };
        match launch.tools.iter().find(widens) {
            Some(tool) => bail!(Invalid, "`{tool}` in `tools` is not a tool's name; list each tool by itself"),
            None => Ok(()),
        }
    }

    async fn open(&self, launch: Launch) -> Result<Box<dyn Conversation>> {
        self.admit(&launch)?;
        if let Some(file) = &launch.session {
            session::prepare(file, &launch.cwd)?;
        }
        let setup = Setup::new(&launch);
        let is_reusable = launch.session.is_none() && launch.recursion.is_none();
        // A resumed session starts on the model that it last had, which may have been meant for one message.
        let is_resumed = launch.session.as_ref().is_some_and(|file| file.exists());
        let default =
            async { if is_resumed && launch.model.is_none() { self.default_model(&launch).await } else { Ok(None) } };
        let (mut rpc, default) = tokio::try_join!(self.process(&launch, &setup, is_reusable), default)?;
        if is_resumed {
            rpc.default_model = default;
        }
        let mut chat = Box::new(Chat::new(rpc, is_reusable.then(|| (self.pool.clone(), setup)), &launch));
        match chat.retune(launch.model.as_deref(), launch.thinking).await {
            Ok(()) => Ok(chat),
            Err(error) => {
                if error.kind == ErrorKind::NotFound {
                    chat.close().await;
                }
                Err(error)
            }
        }
    }

    async fn models(&self) -> Result<Vec<Model>> {
        let list = async {
            // Set up like the usual child, so that one can have the process afterwards.
            let tools = fabric_api::settings::Agents::default().default_tools;
            let launch = Launch { cwd: std::env::current_dir()?, tools, extensions: true, ..Launch::default() };
            let setup = Setup::new(&launch);
            let mut rpc = self.process(&launch, &setup, true).await?;
            let models = rpc.models().await?;
            self.pool.offer(setup, rpc);
            Ok(models)
        };
        self.catalog.get((), list).await
    }

    fn forget_models(&self) {
        self.catalog.forget();
    }

    async fn default_model(&self, launch: &Launch) -> Result<Option<String>> {
        let setup = Setup::new(&Launch { session: None, recursion: None, ..launch.clone() });
        let ask = async {
            let rpc = self.process(launch, &setup, true).await?;
            let key = rpc.default_model.clone().unwrap_or_default();
            self.pool.offer(setup.clone(), rpc);
            Ok(key)
        };
        self.default_model.get(setup.clone(), ask).await.map(Some)
    }
}
