//! A child's session file: Main's branch through the `fabric_exec` call, then that call's finalized result.

use std::io::Write;
use std::path::PathBuf;

use fabric_api::pi_wire::ModelFamily;
use fabric_api::{Result, bail, new_id, now};
use serde_json::{Value, json};

use super::HANDOFF_TYPE;
use super::branch::{Branch, Kind};
use super::message::{Message, blocks};
use super::summary::{self, Summary};
use super::thinking::{self, Policy, Transfer};

pub struct Fork {
    pub id: String,
    pub cwd: PathBuf,
    pub source_file: Option<String>,
    pub branch: Branch,
    /// Pi's `toolResult` message.
    pub result: Value,
    pub executor: ModelFamily,
    pub compaction: Option<summary::Request>,
}

/// The reply that made the call `call_id`, if that is all it called and the branch ends with it.
pub fn frontier(branch: &Branch, call_id: &str) -> Result<Message> {
    let at = branch.last(Kind::Assistant);
    let reply = at.map(|at| branch.body(&branch.entries[at]).message).unwrap_or_default();
    let calls: Vec<&str> =
        blocks(&reply.content).iter().filter(|block| block.is_call()).map(|call| &*call.id).collect();
    if calls.len() > 1 && calls.contains(&call_id) {
        bail!(
            Conflict,
            "this fabric_exec call is one of {} parallel tool calls, so the turn is incomplete and cannot be forked; \
             make it the only call of its turn",
            calls.len()
        );
    }
    if calls != [call_id] || branch.last(Kind::ToolResult) > at {
        bail!(
            Refused,
            "the session does not end with the turn that made this fabric_exec call, so it cannot be forked"
        );
    }
    Ok(reply)
}

impl Fork {
    pub fn write(mut self, out: &mut impl Write) -> Result<()> {
        let (branch, executor) = (&self.branch, &self.executor);
        let call_id = self.result["toolCallId"].as_str().unwrap_or_default().to_owned();
        let reply = frontier(branch, &call_id)?;
        let summary = self.compaction.as_ref().map(|request| {
            let summary = summary::summarize(branch, request);
            (summary.is_gain() || request.keep.texts().next().is_some()).then_some(summary)
        });
        let applied = summary.as_ref().and_then(Option::as_ref);
        let start = applied.map_or_else(|| branch.context().1, |summary| summary.first_kept);

        let timestamp = format!("{:.3}", jiff::Timestamp::now());
        let mut header =
            json!({ "type": "session", "version": 3, "id": self.id, "timestamp": timestamp, "cwd": self.cwd });
        if let Some(file) = &self.source_file {
            header["parentSession"] = json!(file);
        }
        writeln!(out, "{header}")?;
        let mut transfer = Transfer::to(executor);
        for (at, entry) in branch.entries.iter().enumerate() {
            match (at >= start).then(|| transfer.rewrite(branch, entry)).flatten() {
                Some(rewritten) => serde_json::to_writer(&mut *out, &rewritten)?,
                None => out.write_all(branch.line(entry).as_bytes())?,
            }
            out.write_all(b"\n")?;
        }
        transfer.follow_rename(&mut self.result);

        let policy_of = |message: &Message| Policy::between(&message.provider, &message.api, executor);
        let digest = thinking::digest(branch, start, |message| policy_of(message) == Policy::Stripped);
        let mut record = json!({
            "toolCallId": call_id,
            "from": format!("{}/{}", reply.provider, reply.model),
            "to": format!("{}/{}", executor.provider, executor.id),
            "at": now(),
            "thinkingTransfer": { "policy": policy_of(&reply), "blocks": transfer.counts, "digest": digest.is_some() },
        });
        if let Some(summary) = &summary {
            record["compaction"] = outcome(branch, summary.as_ref());
        }
        let compaction = applied.map(|summary| {
            let (first_kept, tokens) = (&branch.entries[summary.first_kept].id, summary.tokens_before);
            json!({ "type": "compaction", "summary": summary.text, "firstKeptEntryId": first_kept, "tokensBefore": tokens, "fromHook": true })
        });
        let added = [
            compaction,
            Some(json!({ "type": "message", "message": self.result })),
            digest.map(|text| json!({ "type": "custom_message", "customType": HANDOFF_TYPE, "content": text, "display": false })),
            Some(json!({ "type": "custom", "customType": HANDOFF_TYPE, "data": record })),
        ];
        let mut parent = json!(branch.entries.last().map(|entry| &entry.id));
        for mut entry in added.into_iter().flatten() {
            (entry["id"], entry["parentId"], entry["timestamp"]) = (json!(new_id()), parent, json!(timestamp));
            writeln!(out, "{entry}")?;
            parent = entry["id"].take();
        }
        Ok(out.flush()?)
    }
}

fn outcome(branch: &Branch, summary: Option<&Summary>) -> Value {
    match summary {
        None => json!({ "applied": false, "reason": summary::TOO_SHORT }),
        Some(summary) => json!({
            "applied": true,
            "sections": summary.sections(),
            "tokensBefore": summary.tokens_before,
            "tokensAfter": summary.tokens_after,
            "firstKeptEntryId": branch.entries[summary.first_kept].id,
        }),
    }
}
