//! Discovery, and calls by computed ref.

use super::prelude::*;

specs![Providers, List, Search, Catalog, Describe, Types, Call, Models, Progress];

/// An action as discovery shows it.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActionInfo {
    #[serde(rename = "ref")]
    pub reference: String,
    pub provider: String,
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub risk: Risk,
    /// The server of an MCP tool.
    pub namespace: Option<String>,
}

/// Lists the namespaces of actions.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Providers {}
action!(Providers, "tools.providers", None, Vec<ProviderInfo>);

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ProviderInfo {
    pub name: String,
    pub description: String,
}

/// Lists actions with their argument schemas.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct List {
    pub provider: Option<String>,
    pub namespace: Option<String>,
    /// Words to look for in refs and descriptions.
    pub query: Option<String>,
    pub limit: Option<usize>,
}
action!(List, "tools.list", None, Vec<ActionInfo>);

/// Finds actions by words in their refs and descriptions, best first.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Search {
    pub query: String,
    /// 30 by default.
    pub limit: Option<usize>,
}
action!(Search, "tools.search", None, Vec<ActionInfo>, {
    const POSITIONAL: &[&str] = &["query"];
});

/// Outlines every provider and its actions, without schemas.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Catalog {
    pub provider: Option<String>,
    pub limit: Option<usize>,
}
action!(Catalog, "tools.catalog", None, Outline);

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub providers: Vec<ProviderOutline>,
    pub total_actions: usize,
    /// Whether `limit` left nothing out.
    pub complete: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ProviderOutline {
    pub name: String,
    pub description: String,
    pub actions: Vec<ActionOutline>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ActionOutline {
    #[serde(rename = "ref")]
    pub reference: String,
    pub name: String,
    pub description: String,
    pub risk: Risk,
}

/// Describes one action.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Describe {
    /// `provider.action`, or `mcp.server.tool`.
    #[serde(rename = "ref")]
    pub reference: String,
}
action!(Describe, "tools.describe", None, ActionInfo, {
    const POSITIONAL: &[&str] = &["ref"];
});

/// Gives the TypeScript declarations of one provider, or of everything.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Types {
    /// Such as `agents` or `mesh`.
    pub provider: Option<String>,
}
action!(Types, "tools.types", None, String, {
    const POSITIONAL: &[&str] = &["provider"];
});

/// Calls an action by its ref, under that action's own approval.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Call {
    /// `provider.action`, or `mcp.server.tool`.
    #[serde(rename = "ref")]
    pub reference: String,
    pub args: Option<Map<String, Value>>,
}
action!(Call, "tools.call", None, Value, {
    const IN_GUEST: bool = true;
});

/// Lists the models that this session can use.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Models {}
action!(Models, "tools.models", None, Vec<Model>);

/// Shows what the program is doing now.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Progress {
    pub message: String,
}
action!(Progress, "tools.progress", None, (), {
    const POSITIONAL: &[&str] = &["message"];
});
