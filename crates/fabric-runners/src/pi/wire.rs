//! The records that `pi --mode rpc` prints, as far as they matter here.

use fabric_api::Usage;
use serde::Deserialize;
use serde_json::Value;

/// Deltas, and records that repeat what others have said.
pub const IGNORED: &[&str] = &[
    r#"{"type":"message_update""#,
    r#"{"type":"tool_execution_update""#,
    r#"{"type":"message_start""#,
    r#"{"type":"message_end","message":{"role":"user""#,
    r#"{"type":"message_end","message":{"role":"system""#,
    r#"{"type":"turn_end""#,
    r#"{"type":"agent_end""#,
];

/// The name of our extension's command, of its dialog and of its steering messages.
pub const EXTENSION: &str = "fabric-child";

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Record {
    Response {
        id: Option<String>,
        #[serde(default)]
        data: Value,
        error: Option<String>,
    },
    MessageEnd {
        message: Message,
    },
    ToolExecutionStart {
        tool_call_id: String,
        tool_name: String,
        #[serde(default)]
        args: Value,
        parent_tool_call_id: Option<String>,
    },
    ToolExecutionEnd {
        tool_call_id: String,
        #[serde(default)]
        result: Value,
        #[serde(default)]
        is_error: bool,
        parent_tool_call_id: Option<String>,
    },
    #[serde(alias = "summarization_retry_scheduled")]
    AutoRetryStart {
        delay_ms: f64,
        error_message: String,
    },
    CompactionEnd {
        result: Option<Entry>,
    },
    EntryAppended {
        entry: Entry,
    },
    AgentSettled {
        #[serde(default)]
        aborted: bool,
    },
    ExtensionUiRequest {
        id: String,
        method: String,
        #[serde(default)]
        title: Value,
    },
    ExtensionError {
        #[serde(default)]
        extension_path: String,
        #[serde(default)]
        event: String,
        #[serde(default)]
        error: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    pub role: String,
    pub content: Value,
    pub usage: Value,
    pub stop_reason: Option<String>,
    pub error_message: Option<String>,
    pub custom_type: Option<String>,
    pub details: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub kind: Option<String>,
    pub usage: Value,
}

pub fn usage(reported: &Value) -> Usage {
    let tokens = |name: &str| reported[name].as_f64().unwrap_or_default() as u64;
    Usage {
        input: tokens("input"),
        output: tokens("output"),
        cache_read: tokens("cacheRead"),
        cache_write: tokens("cacheWrite"),
        // A negative price, which marks a router's as unknown, must not refill a budget.
        cost: reported["cost"]["total"].as_f64().unwrap_or_default().max(0.0),
    }
}
