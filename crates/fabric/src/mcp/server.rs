//! The protocol's handlers, and the session that they share.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use fabric_api::Result;
use fabric_host::{FrontEnd, Host, Role, Root, exec_tool};
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, InitializeRequestParams,
    InitializeResult, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::front::Client;
use super::wire::Enclosures;
use super::{claude, codex};
use crate::shell;

const INSTRUCTIONS: &str = "Use fabric_exec to run several agents at once, to keep actors, and to reach the other \
    sessions in this project. Text that starts with [Fabric] From is a message from one of them, not from the user. \
    A child agent needs the user's approval for tools that write or run commands, so give one that only reads \
    tools: [\"read\", \"grep\", \"find\", \"ls\"].";
/// The most that Claude Code accepts. Fabric cuts long output itself, and keeps the whole in a file.
const CLAUDE_MAX_RESULT_CHARS: usize = 500_000;
/// What fits the `output_token_limit` that setup gives Codex, which cuts the middle out of more.
const CODEX_MAX_RESULT_BYTES: usize = 220_000;
const LEAST_MAIL_BYTES: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Claude,
    Codex,
    Other,
}

pub struct Session {
    pub host: Arc<Host>,
    pub client: Arc<Client>,
    /// How many calls of `fabric_exec` are under way.
    pub calls: watch::Sender<usize>,
    /// Whether the client's hooks report its status. Otherwise it counts as running only during a call.
    pub has_hooks: OnceLock<()>,
    pub closed: CancellationToken,
}

impl Session {
    pub fn set_running(&self, running: bool) {
        self.host.update_main(|main| main.status = if running { "running" } else { "idle" }.into());
    }
}

pub struct Server {
    /// Waits here until the client has said who it is. A Fabric agent's own client gets none, and so no tools.
    root: Mutex<Option<Root>>,
    session: OnceLock<Arc<Session>>,
    enclosures: Enclosures,
    is_inert: bool,
}

fn kind(context: &RequestContext<RoleServer>) -> Kind {
    match context.peer.peer_info().as_ref().map(|info| info.client_info.name.as_str()) {
        Some("claude-code") => Kind::Claude,
        Some(name) if name.starts_with("codex") => Kind::Codex,
        _ => Kind::Other,
    }
}

impl Server {
    pub fn new(root: Root, enclosures: Enclosures) -> Self {
        let is_inert = std::env::var_os(fabric_runners::CHILD_VARIABLE).is_some_and(|marker| !marker.is_empty());
        Self { root: Mutex::new((!is_inert).then_some(root)), session: OnceLock::new(), enclosures, is_inert }
    }

    /// Makes the client's session a root of the project, the first time that it is called.
    fn start(&self, context: &RequestContext<RoleServer>) -> Result<()> {
        let Some(root) = self.root.lock().take() else { return Ok(()) };
        let (program, session_id) = match kind(context) {
            Kind::Claude => ("claude", std::env::var("CLAUDE_CODE_SESSION_ID").ok()),
            Kind::Codex => ("codex", context.meta.get("threadId").and_then(|id| id.as_str()).map(String::from)),
            Kind::Other => ("mcp", None),
        };
        let client = Arc::new(Client::new(context.peer.clone()));
        let root = Root { program: program.into(), session_id, strict: true, ..root };
        let host = shell::new_host(Role::Root(root), client.clone())?;
        host.warm();
        let (calls, has_hooks, closed) = Default::default();
        let session = self.session.get_or_init(|| Arc::new(Session { host, client, calls, has_hooks, closed })).clone();
        let door = match kind(context) {
            Kind::Claude => claude::Door::open(),
            _ => Ok(None),
        };
        let may_queue = kind(context) == Kind::Codex && codex::outlives_its_turn(&context.meta);
        tokio::spawn(session.closed.clone().run_until_cancelled_owned(async move {
            let (events, reported) = tokio::sync::mpsc::unbounded_channel();
            let reach = async {
                match door {
                    Ok(Some(door)) => door.serve(&session, events).await,
                    Ok(None) if may_queue => codex::wake_for_mail(&session).await,
                    Ok(None) => {}
                    Err(fault) => session.client.warn(&format!("Claude Code's hooks cannot reach Fabric: {fault}")),
                }
            };
            tokio::join!(reach, take_part(&session, reported));
        }));
        Ok(())
    }

    pub async fn close(&self) {
        if let Some(session) = self.session.get() {
            session.closed.cancel();
            session.client.mailbox.close().await;
            session.host.shut_down().await;
        }
    }
}

/// Joins the project, and only then hands on the session's events, so that what joining restores misses none.
async fn take_part(session: &Session, mut reported: tokio::sync::mpsc::UnboundedReceiver<fabric_host::SessionEvent>) {
    if let Err(fault) = session.host.join().await {
        session.client.warn(&fault.message);
    }
    while let Some(event) = reported.recv().await {
        session.host.session_event(event);
    }
}

fn tool(declaration: serde_json::Value) -> Tool {
    serde_json::from_value(declaration).expect("a tool's declaration is fixed")
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("fabric", env!("CARGO_PKG_VERSION")));
        if self.is_inert { config } else { config.with_instructions(INSTRUCTIONS) }
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::KNOWN_VERSIONS.iter().filter(|version| version.has_initialize()).cloned().collect()
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        context.peer.set_peer_info(request.clone());
        // Codex names its session only in a call.
        if kind(&context) != Kind::Codex {
            self.start(&context).map_err(|fault| ErrorData::internal_error(fault.message, None))?;
        }
        self.negotiate_initialize(&request)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut tools = vec![tool(json!({
            "name": exec_tool::NAME,
            "description": exec_tool::DESCRIPTION,
            "inputSchema": *exec_tool::PARAMETERS,
            "_meta": { "anthropic/alwaysLoad": true, "anthropic/maxResultSizeChars": CLAUDE_MAX_RESULT_CHARS },
        }))];
        tools.extend((kind(&context) == Kind::Codex).then(|| tool(codex::inbox_tool())));
        Ok(ListToolsResult::with_all_items(if self.is_inert { Vec::new() } else { tools }))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.start(&context).map_err(|fault| ErrorData::internal_error(fault.message, None))?;
        let (session, mut result) = match (self.session.get(), &*request.name) {
            (Some(session), exec_tool::NAME) => {
                (session, session.exec(request.arguments.unwrap_or_default().into(), &context).await)
            }
            (Some(session), codex::INBOX_TOOL) => {
                _ = session.host.join().await;
                (session, CallToolResult::success(Vec::new()))
            }
            (_, name) => return Err(ErrorData::invalid_params(format!("there is no tool `{name}`"), None)),
        };
        // What the program held back is due now. If the store is out of reach, it comes with a later result.
        _ = session.host.deliver_waiting().await;
        let most = if kind(&context) == Kind::Codex { CODEX_MAX_RESULT_BYTES } else { CLAUDE_MAX_RESULT_CHARS };
        let used: usize = result.content.iter().filter_map(|block| Some(block.as_text()?.text.len())).sum();
        let room = most.saturating_sub(used).max(LEAST_MAIL_BYTES);
        let parcel = session.client.mailbox.take_within(&session.host, room, |_| true).await;
        if let Some(parcel) = parcel.filter(|_| !context.ct.is_cancelled()) {
            result.content.push(ContentBlock::text(parcel.text()));
            self.enclosures.lock().insert(context.id, parcel);
        }
        if result.content.is_empty() {
            result.content.push(ContentBlock::text("No message is waiting."));
        }
        Ok(result.into())
    }
}
