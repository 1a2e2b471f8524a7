//! Compacts a Pi branch with the deterministic compactor.

use std::borrow::Cow;
use std::collections::HashMap;

use fabric_api::actions::handoff::Keep;
use fabric_api::actions::pi::CORE_TOOLS;
use fabric_native::digest::{self, BYTES_PER_TOKEN, Entry, IMAGE_BYTES, Section};

use super::branch::{Branch, Kind};
use super::message::{Body, Content, Message, Traced, blocks, texts};
use crate::exec_tool;

pub const TOO_SHORT: &str = "the conversation is too short to gain from a summary";
const RUNNING: &str = "Agents and actors still running";
/// The room of a summary, besides what it is told to keep.
const SUMMARY_BYTES: usize = 8_000 * BYTES_PER_TOKEN;

pub struct Request {
    pub keep: Keep,
    pub running: Vec<String>,
    pub tail_tokens: usize,
}

pub struct Summary {
    pub text: String,
    /// The place in the branch of the first entry that stays as it is.
    pub first_kept: usize,
    pub tokens_before: usize,
    pub tokens_after: usize,
}

impl Summary {
    pub fn is_gain(&self) -> bool {
        self.tokens_after < self.tokens_before
    }

    pub fn sections(&self) -> Vec<&str> {
        self.text.lines().filter_map(|line| line.strip_prefix("## ")).collect()
    }
}

/// The newest reply stays in the tail whatever its size, since its calls may still be waiting for results.
pub fn summarize(branch: &Branch, request: &Request) -> Summary {
    let (earlier, start) = branch.context();
    let seen = seen_by_model(branch, start);
    let mut entries = Vec::from_iter(earlier.as_deref().map(Entry::Summary));
    let mut starts = Vec::new();
    for (kind, body, traced) in &seen {
        starts.push(entries.len());
        transcribe(*kind, body, traced, &mut entries);
    }
    starts.push(entries.len());
    let cut = digest::cut(&entries, request.tail_tokens.saturating_mul(BYTES_PER_TOKEN));
    let newest_reply = seen.iter().rposition(|(kind, ..)| *kind == Kind::Assistant).unwrap_or_default();
    let first_kept = starts.partition_point(|start| *start < cut).min(newest_reply);

    let tail = entries.split_off(starts[first_kept]);
    let bytes = |entries: &[Entry]| entries.iter().map(Entry::bytes).sum::<usize>();
    let (old_bytes, tail_bytes) = (bytes(&entries), bytes(&tail));
    entries.extend(request.keep.texts().map(Entry::Keep));
    let running = Section { title: RUNNING.into(), items: request.running.clone() };
    let text = digest::summarize(&entries, &[running], SUMMARY_BYTES + digest::room_to_keep(request.keep.texts()));
    Summary {
        first_kept: start + first_kept,
        tokens_before: (old_bytes + tail_bytes) / BYTES_PER_TOKEN,
        tokens_after: (text.len() + tail_bytes) / BYTES_PER_TOKEN,
        text,
    }
}

/// The entries from `start` on, with Pi's context edits applied.
fn seen_by_model(branch: &Branch, start: usize) -> Vec<(Kind, Body, Traced)> {
    let entries = &branch.entries[start..];
    let edits = entries.iter().filter(|entry| entry.kind == Kind::ContextEdit).map(|entry| branch.body(entry));
    let mut edits: HashMap<String, Option<Message>> = edits.map(|edit| (edit.target_id, edit.replacement)).collect();
    let mut seen = Vec::new();
    for entry in entries {
        let edit = edits.remove(&entry.id);
        if matches!(edit, Some(None)) || matches!(entry.kind, Kind::Other | Kind::Compaction | Kind::ContextEdit) {
            seen.push((Kind::Other, Body::default(), Traced::default()));
            continue;
        }
        let mut body = branch.body(entry);
        body.message.content = match edit.flatten() {
            Some(replacement) => replacement.content,
            None => body.message.content.or(body.content.take()),
        };
        let details = body.message.details.take().filter(|_| body.message.tool_name == exec_tool::NAME);
        let traced = details.and_then(|details| serde_json::from_str(details.get()).ok()).unwrap_or_default();
        seen.push((entry.kind, body, traced));
    }
    seen
}

fn transcribe<'a>(kind: Kind, body: &'a Body, traced: &'a Traced, entries: &mut Vec<Entry<'a>>) {
    let message = &body.message;
    let (mut texts, mut unread) = (texts(&message.content), unread_bytes(&message.content));
    match kind {
        Kind::User => entries.extend(texts.by_ref().map(Entry::User)),
        Kind::CustomMessage if body.display => entries.extend(texts.by_ref().map(Entry::Notice)),
        Kind::BranchSummary => entries.push(Entry::Summary(&body.summary)),
        Kind::Assistant => {
            entries.extend(texts.by_ref().map(Entry::Assistant));
            let calls = blocks(&message.content).iter().filter(|block| block.is_call());
            entries.extend(calls.map(|call| Entry::Call {
                id: Cow::from(&call.id),
                tool: &call.name,
                arguments: &call.arguments,
            }));
        }
        Kind::ToolResult => {
            let (id, text) = (Cow::from(&message.tool_call_id), texts.next().unwrap_or_default());
            entries.push(Entry::Result { id, text, is_error: message.is_error });
            inner_calls(message, traced, entries);
        }
        Kind::BashExecution if !message.exclude_from_context => {
            let error = (message.exit_code != Some(0)).then_some(&*message.output);
            entries.push(Entry::Inner { tool: "bash", subject: Cow::from(&message.command), error });
            unread += message.output.len();
        }
        _ => {}
    }
    unread += texts.map(str::len).sum::<usize>();
    entries.extend((unread > 0).then_some(Entry::Unread(unread)));
}

fn unread_bytes(content: &Option<Content>) -> usize {
    blocks(content).iter().map(|block| if block.kind == "image" { IMAGE_BYTES } else { block.thinking.len() }).sum()
}

/// Pi's record has the first calls, and knows of an exit code that a program took in its stride. Ours has the last.
fn inner_calls<'a>(message: &'a Message, traced: &'a Traced, entries: &mut Vec<Entry<'a>>) {
    let nested = &message.nested_calls;
    for call in nested.calls.iter().filter(|call| CORE_TOOLS.contains(&&*call.name)) {
        let Some(arguments) = &call.arguments else { continue };
        let error = (call.status != "ok").then(|| call.error.as_deref().unwrap_or(&call.status));
        entries.push(Entry::Inner { tool: &call.name, subject: digest::subject(&call.name, arguments).into(), error });
    }
    for call in &traced.calls {
        let core_tool = call.reference.strip_prefix("pi.");
        if !(nested.complete && core_tool.is_some()) {
            let (tool, error) = (core_tool.unwrap_or(&call.reference), call.error.as_deref());
            entries.push(Entry::Inner { tool, subject: Cow::from(&call.subject), error });
        }
    }
}
