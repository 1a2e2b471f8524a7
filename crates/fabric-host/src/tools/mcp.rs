//! `mcp.*`: the servers of `mcporter.json` files and `mcp.register`, and under Pi also Pi's own.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::actions::mcp::{self, McpResult, Register, Registered, Reload, Reloaded, ServerInfo, ServerTransport};
use fabric_api::actions::tools::ActionInfo;
use fabric_api::text::suggest;
use fabric_api::{Result, Risk, bail};
use fabric_tools::mcp::{Servers, TOOLS_CHANGED, property_name, result_of, user_file};

use super::session::MCP_PREFIX;
use crate::config::{Trust, read_json};
use crate::dispatch::{Call, Perform};
use crate::{Host, SessionTool};

/// The server and the tool in the name of one of Pi's MCP tools.
pub(super) fn split(tool: &SessionTool) -> Option<(&str, &str)> {
    tool.name.strip_prefix(MCP_PREFIX)?.split_once("__")
}

fn same_name(a: &str, b: &str) -> bool {
    property_name(a) == property_name(b)
}

impl Host {
    pub(crate) fn server_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::from_iter(user_file());
        files.extend((self.config.trust()? == Trust::Granted).then(|| self.config.project().servers_file()));
        Ok(files)
    }

    fn servers(&self) -> Result<Arc<Servers>> {
        let settings = self.settings()?;
        if !settings.mcp.enabled {
            bail!(Refused, "MCP is off; set mcp.enabled to true in fabric.json");
        }
        let mut servers = self.tools.servers.lock();
        if let Some(servers) = &*servers {
            return Ok(servers.clone());
        }
        let (files, directory) = (self.server_files()?, self.config.project().config_dir.clone());
        let memos = self.config.project().agent_dir.join("fabric/mcp");
        let timeout = Duration::from_millis(settings.mcp.call_timeout_ms);
        let host = Arc::downgrade(&self.arc());
        let on_state = Box::new(move |server: &str, state: &str| {
            let Some(host) = host.upgrade() else { return };
            match state {
                TOOLS_CHANGED => host.actors.retry(),
                _ => host.announce_component("mcp", server, state),
            }
        });
        let started = Servers::new(files, directory, memos, self.command_env(&self.caller())?, timeout, on_state);
        Ok(servers.insert(Arc::new(started)).clone())
    }

    /// Those of Fabric's own servers that the session may call, with their tools where these are remembered.
    pub(super) fn configured_servers(&self) -> Vec<(String, Option<Vec<ActionInfo>>)> {
        let has_files = self.server_files().is_ok_and(|files| files.iter().any(|file| file.exists()));
        if !has_files || self.caller().require_servers().is_err() {
            return Vec::new();
        }
        self.servers().and_then(|servers| servers.remembered()).unwrap_or_default()
    }

    /// Pi does not say how it reaches a server, but its `mcp.json` files do.
    fn describe_pi_server(&self, name: &str) -> ServerInfo {
        let project = self.config.project();
        let files = [project.config_dir.join(".pi/mcp.json"), project.agent_dir.join("mcp.json")];
        let declared = files.iter().filter_map(|file| read_json(file).ok()).find_map(|file| {
            file["mcpServers"].as_object()?.clone().into_iter().find(|(declared, _)| same_name(declared, name))
        });
        let (name, entry) = declared.unwrap_or_else(|| (name.into(), Default::default()));
        let transport = if entry["url"].is_string() { ServerTransport::Http } else { ServerTransport::Stdio };
        ServerInfo { name, description: entry["description"].as_str().map(str::to_owned), transport }
    }
}

impl Call {
    /// The tools of every server that `wanted` accepts. A server that cannot be reached has none, unless it is the
    /// only one.
    pub(super) async fn mcp_actions(&self, wanted: Option<&str>) -> Result<Vec<ActionInfo>> {
        if !self.settings.mcp.enabled {
            return Ok(Vec::new());
        }
        let is_wanted = |server: &str| wanted.is_none_or(|wanted| same_name(wanted, server));
        let servers = self.host.servers()?;
        let mut own = servers.list()?;
        own.retain(|server| is_wanted(&server.name) && self.caller.require_servers().is_ok());
        let mut actions = Vec::new();
        for tools in futures::future::join_all(own.iter().map(|server| servers.tools(&server.name))).await {
            actions.extend(if wanted.is_some() { tools? } else { tools.unwrap_or_default() });
        }
        self.await_servers(is_wanted).await.or_else(|fault| if wanted.is_some() { Err(fault) } else { Ok(()) })?;
        for tool in self.added_tools() {
            let Some((server, name)) = split(&tool).filter(|(server, _)| is_wanted(server)) else { continue };
            actions.push(ActionInfo {
                reference: format!("mcp.{}.{}", property_name(server), property_name(name)),
                provider: "mcp".into(),
                name: name.into(),
                description: tool.description.clone(),
                input_schema: tool.parameters.clone(),
                risk: Risk::Network,
                namespace: Some(server.into()),
            });
        }
        Ok(actions)
    }
}

impl Perform for mcp::Servers {
    async fn perform(self, call: &Call) -> Result<Vec<ServerInfo>> {
        let mut servers = call.host.servers()?.list()?;
        _ = call.await_servers(|_| true).await;
        for (name, _) in call.added_tools().iter().filter_map(split) {
            if !servers.iter().any(|server| same_name(&server.name, name)) {
                servers.push(call.host.describe_pi_server(name));
            }
        }
        Ok(servers)
    }
}

impl Perform for mcp::Call {
    async fn perform(self, call: &Call) -> Result<McpResult> {
        let (servers, arguments) = (call.host.servers()?, self.args.unwrap_or_default());
        let is_own = servers.list()?.iter().any(|server| same_name(&server.name, &self.server));
        if let Some(session) = call.session_tools().filter(|_| !is_own) {
            call.await_servers(|server| same_name(server, &self.server)).await?;
            let tools = call.added_tools();
            let of_server: Vec<(&str, &str)> = (tools.iter())
                .filter_map(|tool| split(tool).map(|(server, name)| (server, name, tool)))
                .filter_map(|(server, name, tool)| same_name(server, &self.server).then_some((name, &*tool.name)))
                .collect();
            if let Some((_, whole_name)) = of_server.iter().find(|(name, _)| same_name(name, &self.tool)) {
                let outcome = session.call(whole_name, arguments).await?;
                if outcome.is_error {
                    bail!(Failed, "{}", outcome.text());
                }
                return result_of(outcome.structured_content);
            }
            if !of_server.is_empty() {
                let others = suggest(&self.tool, of_server.iter().map(|(name, _)| *name));
                bail!(NotFound, "the MCP server {} has no tool `{}`; {others}", self.server, self.tool);
            }
        }
        call.caller.require_servers()?;
        servers.call(&self.server, &self.tool, arguments).await
    }
}

impl Perform for Register {
    async fn perform(self, call: &Call) -> Result<Registered> {
        if !call.settings.mcp.allow_dynamic_servers {
            bail!(Denied, "mcp.register is off; set mcp.allowDynamicServers to true in fabric.json");
        }
        call.caller.require_servers()?;
        if self.command.is_some() {
            call.caller.require_tool("bash")?;
        }
        let registered = self.name.clone();
        // The host may still have the server from the program's last attempt.
        let overwrite = self.overwrite.or(call.is_resumed().then_some(true));
        call.host.servers()?.register(Self { overwrite, ..self })?;
        call.host.actors.retry();
        Ok(Registered { registered })
    }
}

impl Perform for Reload {
    async fn perform(self, call: &Call) -> Result<Reloaded> {
        call.host.tools.close().await;
        call.host.actors.retry();
        Ok(Reloaded { servers: mcp::Servers {}.perform(call).await?.into_iter().map(|server| server.name).collect() })
    }
}
