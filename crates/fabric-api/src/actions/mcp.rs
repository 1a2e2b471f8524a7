//! MCP servers. Their tools are also reachable as `mcp.<server>.<tool>(args)`.

use std::collections::BTreeMap;

use super::prelude::*;

specs![Servers, Call, Register, Reload];

/// Lists the known MCP servers, without connecting to them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Servers {}
action!(Servers, "mcp.servers", Some(Risk::Read), Vec<ServerInfo>);

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ServerInfo {
    pub name: String,
    pub description: Option<String>,
    pub transport: ServerTransport,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerTransport {
    Stdio,
    Http,
}

/// Calls a server's tool by exact names. Throws if the tool reports an error.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Call {
    pub server: String,
    pub tool: String,
    pub args: Option<Map<String, Value>>,
}
action!(Call, "mcp.call", Some(Risk::Network), McpResult);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct McpResult {
    pub text: String,
    pub content: Vec<Value>,
    pub structured_content: Value,
}

/// Adds a server until the next reload. Give `command` or `baseUrl`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Register {
    pub name: String,
    pub description: Option<String>,
    pub command: Option<String>,
    pub args: Option<Vec<String>>,
    pub cwd: Option<String>,
    pub env: Option<BTreeMap<String, String>>,
    pub base_url: Option<String>,
    pub headers: Option<BTreeMap<String, String>>,
    pub overwrite: Option<bool>,
}
action!(Register, "mcp.register", Some(Risk::Execute), Registered, {
    const EFFECT: Effect = Effect::Repeat;
});

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Registered {
    /// The server's name.
    pub registered: String,
}

/// Closes every connection, forgets registered servers and reads the server files again.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Reload {}
action!(Reload, "mcp.reload", Some(Risk::Network), Reloaded, {
    const EFFECT: Effect = Effect::Repeat;
});

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Reloaded {
    pub servers: Vec<String>,
}
