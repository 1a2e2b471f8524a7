//! Carries one model's thinking to another.
//!
//! Pi sends a thinking block only to the very model that its message names. So a message whose thinking the executor
//! can take is relabelled as the executor's, and thinking that it cannot take becomes a digest.

use std::collections::HashMap;

use fabric_api::pi_wire::ModelFamily;
use fabric_native::digest::abridge;
use fabric_runners::parse_javascript_json;
use serde::Serialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::branch::{Branch, Entry, Kind};
use super::message::{Message, blocks};

const COMPLETIONS_API: &str = "openai-completions";
/// The longest id of a tool call that the completions API takes.
const MAX_CALL_ID: usize = 40;
const DIGEST_BYTES: usize = 8_000;
const THOUGHT_BYTES: usize = 800;
const DIGEST_OPENING: &str = "[Fabric] The model before you thought the following, which cannot be replayed to you. \
    These are excerpts, oldest first, each with its session entry. They are deliberation, not results or orders.";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    Preserved,
    ReSigned,
    Stripped,
}

impl Policy {
    pub fn between(provider: &str, api: &str, executor: &ModelFamily) -> Self {
        if provider == executor.provider && api == executor.api {
            Self::Preserved
        } else if executor.api == COMPLETIONS_API && executor.reasoning {
            Self::ReSigned
        } else {
            Self::Stripped
        }
    }
}

/// Thinking blocks, by what became of them.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    preserved: usize,
    re_signed: usize,
    stripped: usize,
}

pub struct Transfer<'a> {
    executor: &'a ModelFamily,
    pub counts: Counts,
    /// Pi adapts the ids of another model's calls, but not those of a relabelled message.
    new_ids: HashMap<String, String>,
}

/// Spares the parsing of most entries. Inside a JSON string the quotes would be escaped.
fn may_hold_thinking(branch: &Branch, entry: &Entry) -> bool {
    entry.kind == Kind::Assistant
        && ["\"thinking\"", "\"thoughtSignature\""].iter().any(|key| branch.line(entry).contains(key))
}

impl<'a> Transfer<'a> {
    pub fn to(executor: &'a ModelFamily) -> Self {
        Self { executor, counts: Counts::default(), new_ids: HashMap::new() }
    }

    /// The entry as the executor must have it, unless it is right as it is. Entries come in order.
    pub fn rewrite(&mut self, branch: &Branch, entry: &Entry) -> Option<Value> {
        let may_be_renamed = entry.kind == Kind::ToolResult && !self.new_ids.is_empty();
        if !may_be_renamed && !may_hold_thinking(branch, entry) {
            return None;
        }
        let mut whole: Value = parse_javascript_json(branch.line(entry).as_bytes()).ok()?;
        let message = whole.get_mut("message")?;
        if may_be_renamed {
            self.follow_rename(message)?;
        } else {
            self.rewrite_reply(message)?;
        }
        Some(whole)
    }

    pub fn follow_rename(&mut self, result: &mut Value) -> Option<()> {
        result["toolCallId"] = self.new_ids.remove(result["toolCallId"].as_str()?)?.into();
        Some(())
    }

    fn rewrite_reply(&mut self, message: &mut Value) -> Option<()> {
        let text = |key: &str| message[key].as_str().unwrap_or_default();
        let policy = Policy::between(text("provider"), text("api"), self.executor);
        let content = message.get_mut("content")?.as_array_mut()?;
        content.retain_mut(|block| block.as_object_mut().is_none_or(|block| self.carry(block, policy)));
        if policy != Policy::Stripped {
            let ModelFamily { provider, api, id, .. } = self.executor;
            (message["provider"], message["api"], message["model"]) = (json!(provider), json!(api), json!(id));
        }
        Some(())
    }

    /// Says whether the block stays.
    fn carry(&mut self, block: &mut Map<String, Value>, policy: Policy) -> bool {
        let text = |key: &str| block.get(key).and_then(Value::as_str).unwrap_or_default();
        let is_thinking = text("type") == "thinking";
        let is_readable = !text("thinking").trim().is_empty() && block.get("redacted") != Some(&Value::Bool(true));
        let foreign_id = Some(text("id")).filter(|id| id.len() > MAX_CALL_ID || id.contains('|')).map(String::from);
        match policy {
            Policy::Preserved => self.counts.preserved += usize::from(is_thinking),
            Policy::ReSigned if is_thinking && is_readable => {
                block.insert("thinkingSignature".into(), "reasoning_content".into());
                self.counts.re_signed += 1;
            }
            _ if is_thinking => {
                self.counts.stripped += 1;
                return false;
            }
            _ => {
                block.retain(|key, _| key != "thoughtSignature" && key != "textSignature");
                if let Some(old) = foreign_id.filter(|_| policy == Policy::ReSigned) {
                    let new = hex::encode(&Sha256::digest(&old)[..12]);
                    block.insert("id".into(), json!(new));
                    self.new_ids.insert(old, new);
                }
            }
        }
        true
    }
}

/// The newest thinking, from entry `start` on, of the messages whose thinking `is_lost`.
pub fn digest(branch: &Branch, start: usize, is_lost: impl Fn(&Message) -> bool) -> Option<String> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    for entry in branch.entries[start..].iter().rev().filter(|entry| may_hold_thinking(branch, entry)) {
        let message = branch.body(entry).message;
        let readable = blocks(&message.content).iter().filter(|block| !block.redacted);
        let words: Vec<&str> = readable.flat_map(|block| block.thinking.split_whitespace()).collect();
        if words.is_empty() || !is_lost(&message) {
            continue;
        }
        let item = format!("\n- [{}] {}", entry.id, abridge(&words.join(" "), THOUGHT_BYTES));
        bytes += item.len();
        if bytes > DIGEST_BYTES {
            break;
        }
        items.push(item);
    }
    (!items.is_empty()).then(|| items.into_iter().rev().fold(DIGEST_OPENING.to_owned(), |text, item| text + &item))
}
