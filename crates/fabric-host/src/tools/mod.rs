//! What programs reach besides agents and the mesh: core tools, other extensions' tools and MCP servers.

mod core;
mod discovery;
mod loadout;
mod mcp;
mod session;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use fabric_api::{Access, Result, Risk};
use fabric_runners::{Marker, STRUCTURED_OUTPUT};
use fabric_tools::mcp::Servers;
use parking_lot::Mutex;

pub(crate) use self::core::{ReadGate, tool_risk};
pub(crate) use self::session::ExtensionCall;
use crate::dispatch::Call;
use crate::{Caller, Host};

#[derive(Default)]
pub(crate) struct Tools {
    /// What the commands and servers of each caller's programs carry, so that they end with that caller.
    markers: Mutex<HashMap<String, Marker>>,
    servers: Mutex<Option<Arc<Servers>>>,
}

impl Tools {
    /// Ends whatever a caller's commands have left running.
    pub async fn sweep(&self, caller_id: &str) {
        let marker = self.markers.lock().remove(caller_id);
        if let Some(marker) = marker {
            marker.sweep().await;
        }
    }

    pub async fn close(&self) {
        let servers = self.servers.lock().take();
        if let Some(servers) = servers {
            servers.close().await;
        }
    }
}

impl Host {
    fn command_env(&self, caller: &Caller) -> Result<Vec<(String, String)>> {
        Ok(match self.tools.markers.lock().entry(caller.identity.id.clone()) {
            Entry::Occupied(marker) => marker.get().env(),
            Entry::Vacant(place) => place.insert(self.supervisor.mark()?).env(),
        })
    }
}

impl Call {
    pub fn access_of_tool(&self, name: &str) -> Access {
        // Claude Code's names for tools that change nothing.
        let is_claudes = ["Read", "Grep", "Glob", STRUCTURED_OUTPUT].contains(&name);
        if is_claudes || self.risk_of_tool(name) == Risk::Read { Access::Read } else { Access::Write }
    }

    /// The risk of a tool that a child or a program is given, by its name.
    pub fn risk_of_tool(&self, name: &str) -> Risk {
        let capture = &self.settings.capture;
        let of_server = name.starts_with(session::MCP_PREFIX).then_some(Risk::Network);
        tool_risk(name).or(capture.risks.get(name).copied()).or(of_server).unwrap_or(capture.default_risk)
    }
}
