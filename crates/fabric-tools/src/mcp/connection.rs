//! One connection, from its handshake to its end. It ends when its server does, is closed, or has no more users.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fabric_api::text::suggest;
use fabric_api::{Error, Result, bail, error};
use rmcp::model::{CallToolRequestParams, ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, Tool};
use rmcp::service::{ClientInitializeError, NotificationContext, RunningService};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use serde_json::{Map, Value};
use tokio::sync::{Mutex, oneshot};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::config::{Address, Filter};
use super::placeholders::Variables;
use super::transport::{self, GRACE, Process, Stderr};
use super::{Context, TOOLS_CHANGED, names};

/// Stops a server whose pages never end.
const MAX_PAGES: usize = 1000;

pub struct Connection {
    peer: Peer<RoleClient>,
    stderr: Stderr,
    tools: Mutex<Arc<[Tool]>>,
    tools_are_stale: Arc<AtomicBool>,
    is_broken: AtomicBool,
    _close_on_drop: DropGuard,
}

impl Connection {
    pub fn is_usable(&self) -> bool {
        !self.is_broken.load(Relaxed) && !self.peer.is_transport_closed()
    }

    pub async fn tools(&self) -> Result<Arc<[Tool]>> {
        let mut tools = self.tools.lock().await;
        // An empty list is never trusted, so a listing that fails or is cancelled leaves nothing old behind.
        if self.tools_are_stale.swap(false, Relaxed) || tools.is_empty() {
            *tools = Arc::default();
            match self.peer.list_all_tools_with_max_pages(MAX_PAGES).await {
                Ok(list) => *tools = list.items.into(),
                Err(cause) => bail!(Failed, "cannot list its tools: {}", self.explain(cause).await),
            }
        }
        Ok(tools.clone())
    }

    /// The whole result of the call.
    pub async fn call(&self, tool: &str, args: Map<String, Value>, filter: &Filter) -> Result<Value> {
        let name = self.exact_name(tool, filter).await?;
        filter.check(&name, &self.tools().await?)?;
        let request = CallToolRequestParams::new(name).with_arguments(args);
        match self.peer.call_tool(request).await {
            Ok(result) => Ok(serde_json::to_value(result)?),
            Err(ServiceError::McpError(refusal)) => bail!(Failed, "`{tool}` failed: {refusal}"),
            Err(cause) => {
                bail!(Uncertain, "`{tool}` may have run, so it was not repeated: {}", self.explain(cause).await)
            }
        }
    }

    async fn exact_name(&self, typed: &str, filter: &Filter) -> Result<String> {
        let find = |tools: &[Tool]| names::find(typed, tools.iter().map(|tool| &*tool.name)).map(String::from);
        if let Some(name) = find(&self.tools().await?) {
            return Ok(name);
        }
        // Not every server announces a new tool.
        self.tools_are_stale.store(true, Relaxed);
        let tools = self.tools().await?;
        let known = tools.iter().map(|tool| &*tool.name).filter(|name| filter.check(name, &tools).is_ok());
        find(&tools).ok_or_else(|| error!(NotFound, "no tool `{typed}`; {}", suggest(typed, known)))
    }

    /// Puts a failure into words. After one of the transport, the next call connects anew.
    async fn explain(&self, cause: ServiceError) -> String {
        let cause = match cause {
            ServiceError::TransportSend(cause) => transport::describe(&cause),
            ServiceError::TransportClosed => "the connection closed".into(),
            ServiceError::ResponseTooLarge { max_line_length } => format!("its reply is over {max_line_length} bytes"),
            other => return other.to_string(),
        };
        self.is_broken.store(true, Relaxed);
        cause + &self.stderr.last_words().await
    }
}

struct Client {
    server: String,
    context: Arc<Context>,
    tools_are_stale: Arc<AtomicBool>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("fabric", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_are_stale.store(true, Relaxed);
        (self.context.on_state)(&self.server, TOOLS_CHANGED);
    }
}

type Service = RunningService<RoleClient, Client>;

/// What the task of a connection starts from.
pub struct Launch {
    pub name: String,
    pub address: Address,
    pub directory: PathBuf,
    pub context: Arc<Context>,
    pub closing: CancellationToken,
}

impl Launch {
    pub async fn run(self, reply: oneshot::Sender<Result<Arc<Connection>>>) {
        let announce = |state| (self.context.on_state)(&self.name, state);
        let mut process = None;
        let Some(opened) = self.closing.run_until_cancelled(self.open(&mut process)).await else { return };
        let stderr = process.as_ref().map(|process| process.stderr.clone()).unwrap_or_default();
        let service = match opened {
            Ok(service) => service,
            Err(cause) => {
                drop(process);
                let message = format!("cannot connect: {cause}{}", stderr.last_words().await);
                announce("failed");
                let _ = reply.send(Err(Error::new(cause.kind, message)));
                return;
            }
        };
        announce("connected");
        let _ = reply.send(Ok(Arc::new(Connection {
            peer: service.peer().clone(),
            stderr,
            tools: Mutex::default(),
            tools_are_stale: service.service().tools_are_stale.clone(),
            is_broken: AtomicBool::new(false),
            _close_on_drop: self.closing.clone().drop_guard(),
        })));
        announce(self.serve(service, process).await);
    }

    async fn open(&self, process: &mut Option<Process>) -> Result<Service> {
        let client =
            Client { server: self.name.clone(), context: self.context.clone(), tools_are_stale: Arc::default() };
        let (variables, limit) = (Variables(&self.context.env), self.context.timeout);
        let handshake = match &self.address {
            Address::Http { url, headers } => {
                timeout(limit, client.serve(transport::http(url, headers, variables)?)).await
            }
            Address::Broken(fault) => return Err(fault.clone()),
            Address::Stdio { program, args, line, cwd, env } => {
                let cwd = crate::toolbox::resolve(&self.directory, &variables.expand(cwd.as_deref().unwrap_or("."))?);
                let is_path = |line: &&String| line.contains('/') && crate::toolbox::resolve(&cwd, line).is_file();
                let (program, args) = line.as_ref().filter(is_path).map_or((program, &args[..]), |path| (path, &[]));
                let (started, pipes) = Process::start(program, args, &cwd, env, variables)?;
                *process = Some(started);
                timeout(limit, client.serve(pipes)).await
            }
        };
        match handshake {
            Ok(Ok(service)) => Ok(service),
            Ok(Err(ClientInitializeError::TransportError { error, .. })) => {
                bail!(Failed, "{}", transport::describe(&error))
            }
            Ok(Err(ClientInitializeError::ConnectionClosed(_))) => bail!(Failed, "it ended before it answered"),
            Ok(Err(cause)) => bail!(Failed, "{cause}"),
            Err(_) => bail!(Timeout, "timed out after {limit:?}"),
        }
    }

    /// Waits for the end, and gives the state that it leaves.
    async fn serve(&self, service: Service, mut process: Option<Process>) -> &'static str {
        let stop = service.cancellation_token();
        let mut ended = std::pin::pin!(service.waiting());
        let exited = async {
            match &mut process {
                Some(process) => process.exited().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            _ = &mut ended => "failed",
            () = exited => {
                // Its last replies may still be in the pipe.
                let _ = timeout(GRACE, ended).await;
                "failed"
            }
            () = self.closing.cancelled() => {
                stop.cancel();
                let _ = timeout(GRACE, ended).await;
                if let Some(process) = process {
                    process.end().await;
                }
                "closed"
            }
        }
    }
}
