//! One server: its definition, and the connection that its calls share.

use std::path::PathBuf;
use std::sync::Arc;

use fabric_api::actions::mcp::{ServerInfo, ServerTransport};
use fabric_api::{Result, error};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Context;
use super::config::{Address, Definition};
use super::connection::{Connection, Launch};
use super::memo::Memo;

type Attempt = Shared<BoxFuture<'static, Result<Arc<Connection>>>>;

pub struct Server {
    pub name: String,
    pub definition: Definition,
    pub memo: Option<Memo>,
    directory: PathBuf,
    context: Arc<Context>,
    attempt: Mutex<Option<Attempt>>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Server {
    pub fn new(name: String, definition: Definition, directory: PathBuf, context: &Arc<Context>) -> Arc<Self> {
        let (attempt, closing, tasks) = Default::default();
        let memo = definition.fingerprint.map(|hash| Memo::new(context.memos.join(format!("{hash:016x}.json"))));
        Arc::new(Self { name, definition, memo, directory, context: context.clone(), attempt, closing, tasks })
    }

    pub fn info(&self) -> ServerInfo {
        let transport = match self.definition.address {
            Address::Stdio { .. } | Address::Broken(_) => ServerTransport::Stdio,
            Address::Http { .. } => ServerTransport::Http,
        };
        ServerInfo { name: self.name.clone(), description: self.definition.description.clone(), transport }
    }

    /// Connects if need be, and gives `work` the time limit.
    pub async fn request<T, F: Future<Output = Result<T>>>(
        &self,
        work: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<T> {
        let limit = self.context.timeout;
        let late = |_| error!(Timeout, "timed out after {limit:?}; raise mcp.callTimeoutMs if it needs longer");
        let outcome = async { tokio::time::timeout(limit, work(self.connection().await?)).await.map_err(late)? };
        outcome.await.map_err(|cause| cause.context(format_args!("MCP server `{}`", self.name)))
    }

    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn connection(&self) -> Attempt {
        let is_usable = |attempt: &Attempt| match attempt.clone().now_or_never() {
            Some(outcome) => outcome.is_ok_and(|connection| connection.is_usable()),
            None => true,
        };
        let mut attempt = self.attempt.lock();
        let usable = attempt.take().filter(is_usable);
        attempt.insert(usable.unwrap_or_else(|| self.connect())).clone()
    }

    /// The attempt is a task of its own, so the call that began it may be cancelled without harm to the others.
    fn connect(&self) -> Attempt {
        let (reply, outcome) = oneshot::channel();
        let launch = Launch {
            name: self.name.clone(),
            address: self.definition.address.clone(),
            directory: self.directory.clone(),
            context: self.context.clone(),
            closing: self.closing.child_token(),
        };
        self.tasks.spawn(launch.run(reply));
        outcome
            .map(|outcome| outcome.unwrap_or_else(|_| Err(error!(Cancelled, "closed while connecting"))))
            .boxed()
            .shared()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}
