//! The MCP client.
//!
//! - Nothing is read or started until a call needs it. Calls then share one connection to each server.
//! - A lost connection is made again by the next call. A call that may have reached the server is never repeated.

mod config;
mod connection;
mod memo;
mod names;
mod placeholders;
mod result;
mod server;
#[cfg(test)]
mod tests;
mod transport;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::actions::mcp::{McpResult, Register, ServerInfo};
use fabric_api::actions::tools::ActionInfo;
use fabric_api::text::suggest;
use fabric_api::{Result, Risk, bail};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use self::config::Definition;
pub use self::config::{faults, user_file};
use self::memo::Memo;
pub use self::names::property_name;
pub use self::result::result_of;
use self::server::Server;

pub const TOOLS_CHANGED: &str = "tools_changed";

/// Hears a server's name and its new state: `connected`, `failed`, `closed` or [`TOOLS_CHANGED`].
pub type OnState = Box<dyn Fn(&str, &str) + Send + Sync>;

type Table = BTreeMap<String, Arc<Server>>;

pub struct Servers {
    files: Vec<PathBuf>,
    context: Arc<Context>,
    /// `None` until the files are read.
    table: Mutex<Option<Table>>,
}

/// What all servers share.
struct Context {
    cwd: PathBuf,
    memos: PathBuf,
    env: Vec<(String, String)>,
    timeout: Duration,
    on_state: OnState,
}

impl Servers {
    /// `files` are in mcporter's format. They may be absent, and a later one wins. `env` is added to each server's
    /// environment. `timeout` bounds a connection attempt, and then each request. `memos` is a directory for
    /// [`Self::remembered`].
    pub fn new(
        files: Vec<PathBuf>,
        cwd: PathBuf,
        memos: PathBuf,
        env: Vec<(String, String)>,
        timeout: Duration,
        on_state: OnState,
    ) -> Self {
        Self { files, context: Arc::new(Context { cwd, memos, env, timeout, on_state }), table: Mutex::default() }
    }

    pub fn list(&self) -> Result<Vec<ServerInfo>> {
        self.with_table(|table| Ok(table.values().map(|server| server.info()).collect()))
    }

    /// Each server, with the tools that it had when an earlier session used it. It connects to none.
    pub fn remembered(&self) -> Result<Vec<(String, Option<Vec<ActionInfo>>)>> {
        let recall = |server: &Arc<Server>| (server.name.clone(), server.memo.as_ref().and_then(Memo::recall));
        self.with_table(|table| Ok(table.values().map(recall).collect()))
    }

    pub async fn tools(&self, server: &str) -> Result<Vec<ActionInfo>> {
        let server = self.server(server)?;
        let tools = server.request(|connection| async move { connection.tools().await }).await?;
        let prefix = self.with_table(|table| Ok(names::spell(&server.name, table.keys().map(String::as_str))))?;
        let describe = |tool: &rmcp::model::Tool| {
            let name = format!("{prefix}.{}", names::spell(&tool.name, tools.iter().map(|tool| &*tool.name)));
            ActionInfo {
                reference: format!("mcp.{name}"),
                provider: "mcp".into(),
                name,
                description: tool.description.as_deref().unwrap_or_default().into(),
                input_schema: Value::Object((*tool.input_schema).clone()),
                risk: Risk::Network,
                namespace: Some(server.name.clone()),
            }
        };
        let allowed = tools.iter().filter(|tool| server.definition.filter.check(&tool.name, &tools).is_ok());
        let actions: Vec<_> = allowed.map(describe).collect();
        // Without a memo, a prompt still names the server.
        _ = server.memo.as_ref().map(|memo| memo.write(&actions));
        Ok(actions)
    }

    /// Takes exact names or property names. Dropping the future tells the server to cancel.
    pub async fn call(&self, server: &str, tool: &str, args: Map<String, Value>) -> Result<McpResult> {
        let server = self.server(server)?;
        if server.memo.as_ref().is_some_and(Memo::is_due) {
            self.tools(&server.name).await?;
        }
        let filter = &server.definition.filter;
        result_of(server.request(|connection| async move { connection.call(tool, args, filter).await }).await?)
    }

    /// A server that this replaces ends once its calls have, and passes on its filter.
    pub fn register(&self, args: Register) -> Result<()> {
        let (name, overwrite) = (args.name.clone(), args.overwrite == Some(true));
        if name.trim().is_empty() {
            bail!(Invalid, "mcp.register: `name` is empty");
        }
        let mut definition = Definition::registered(args).map_err(|cause| cause.context("mcp.register"))?;
        self.with_table(|table| {
            if let Some(old) = table.get(&name) {
                if !overwrite {
                    bail!(Conflict, "MCP server `{name}` exists already; set `overwrite` to replace it");
                }
                definition.filter = old.definition.filter.clone();
            }
            table.insert(name.clone(), Server::new(name, definition, self.context.cwd.clone(), &self.context));
            Ok(())
        })
    }

    /// Ends every connection and forgets registered servers. The next use reads the files again.
    pub async fn close(&self) {
        let table = self.table.lock().take().unwrap_or_default();
        futures::future::join_all(table.values().map(|server| server.close())).await;
    }

    fn server(&self, name: &str) -> Result<Arc<Server>> {
        self.with_table(|table| {
            let known = table.keys().map(String::as_str);
            match names::find(name, known.clone()) {
                Some(name) => Ok(table[name].clone()),
                None => bail!(NotFound, "no MCP server `{name}`; {}", suggest(name, known)),
            }
        })
    }

    fn with_table<T>(&self, work: impl FnOnce(&mut Table) -> Result<T>) -> Result<T> {
        let mut table = self.table.lock();
        match &mut *table {
            Some(table) => work(table),
            None => work(table.insert(self.read_files()?)),
        }
    }

    fn read_files(&self) -> Result<Table> {
        let mut table = Table::new();
        for file in self.files.iter().map(|file| self.context.cwd.join(file)) {
            // As in mcporter, a server starts in the directory of its file.
            let directory = file.parent().unwrap_or(&file);
            for (name, definition) in config::read(&file)? {
                match definition {
                    Some(definition) => {
                        table.insert(name.clone(), Server::new(name, definition, directory.into(), &self.context))
                    }
                    None => table.remove(&name),
                };
            }
        }
        Ok(table)
    }
}
