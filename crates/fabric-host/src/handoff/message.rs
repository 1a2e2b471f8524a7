//! As much of a Pi session entry as a summary or a digest needs. Pi does not validate its files, so all is optional.

use fabric_api::CallTrace;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Body {
    pub message: Message,
    /// Of a `custom_message`.
    pub content: Option<Content>,
    pub display: bool,
    /// Of a `compaction` or a `branch_summary`.
    pub summary: String,
    pub first_kept_entry_id: String,
    /// Of a `context_edit`. Without a replacement, its target is left out.
    pub target_id: String,
    pub replacement: Option<Message>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    pub content: Option<Content>,
    pub provider: String,
    pub api: String,
    pub model: String,
    pub tool_call_id: String,
    pub tool_name: String,
    pub is_error: bool,
    /// Its shape is the tool's own.
    pub details: Option<Box<RawValue>>,
    pub nested_calls: NestedCalls,
    /// Of a command that the person ran with `!`.
    pub command: String,
    pub output: String,
    pub exit_code: Option<i64>,
    pub exclude_from_context: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block {
    #[serde(rename = "type")]
    pub kind: String,
    pub text: String,
    pub thinking: String,
    pub redacted: bool,
    pub id: String,
    pub name: String,
    pub arguments: Map<String, Value>,
}

/// Pi's record of the tools that a tool called. It stops at 256 calls, and leaves out long arguments.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NestedCalls {
    pub calls: Vec<NestedCall>,
    pub complete: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NestedCall {
    pub name: String,
    pub arguments: Option<Map<String, Value>>,
    pub status: String,
    pub error: Option<String>,
}

/// Fabric's record of a program's newest calls.
#[derive(Default, Deserialize)]
pub struct Traced {
    pub calls: Vec<CallTrace>,
}

pub fn blocks(content: &Option<Content>) -> &[Block] {
    match content {
        Some(Content::Blocks(blocks)) => blocks,
        _ => &[],
    }
}

pub fn texts(content: &Option<Content>) -> impl Iterator<Item = &str> {
    let plain = if let Some(Content::Text(text)) = content { Some(text.as_str()) } else { None };
    plain.into_iter().chain(blocks(content).iter().filter(|block| block.kind == "text").map(|block| &*block.text))
}

impl Block {
    pub fn is_call(&self) -> bool {
        self.kind == "toolCall"
    }
}
