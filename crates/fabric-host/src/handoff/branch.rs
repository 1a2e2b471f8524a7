//! The active branch of a Pi session. Entries stay the text that Pi wrote, and are parsed only where needed.

use std::collections::HashMap;
use std::ops::Range;

use fabric_api::pi_wire::Position;
use fabric_api::{Result, error};
use fabric_runners::parse_javascript_json;
use serde::Deserialize;
use serde_json::Value;

use super::blocking;
use super::message::Body;
use crate::{Host, ToPi};

pub struct Branch {
    text: String,
    /// Oldest first.
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub id: String,
    pub kind: Kind,
    span: Range<usize>,
}

/// An entry's `type`, or a message's `role`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    User,
    Assistant,
    #[serde(rename = "toolResult")]
    ToolResult,
    #[serde(rename = "bashExecution")]
    BashExecution,
    CustomMessage,
    BranchSummary,
    Compaction,
    ContextEdit,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    #[serde(rename = "type")]
    kind: Kind,
    id: String,
    parent_id: Option<String>,
    message: Option<Role>,
}

#[derive(Deserialize)]
struct Role {
    role: Kind,
}

impl Branch {
    /// Reads the session's file, and asks Pi for the entries only if there is none that has the branch.
    pub async fn read(host: &Host, position: &Position) -> Result<Self> {
        let (file, leaf) = (position.file.clone(), position.leaf_id.clone().unwrap_or_default());
        let stored = move || Self::parse(std::fs::read_to_string(file?).ok()?, &leaf);
        if let Some(branch) = blocking(move || Ok(stored())).await? {
            return Ok(branch);
        }
        let entries: Vec<Value> = host.ask_pi(ToPi::Branch { last: None, until: None }).await?;
        blocking(move || Self::of(&entries).ok_or_else(|| error!(Refused, "the session is empty"))).await
    }

    pub fn of(entries: &[Value]) -> Option<Self> {
        Self::parse(entries.iter().map(|entry| format!("{entry}\n")).collect(), entries.last()?["id"].as_str()?)
    }

    /// The path to `leaf`, if the text has all of it. Like Pi, this passes over lines that are no entries.
    pub fn parse(text: String, leaf: &str) -> Option<Self> {
        let (mut known, mut start) = (HashMap::new(), 0);
        for line in text.split_inclusive('\n') {
            if let Ok(Head { kind, id, parent_id, message }) = serde_json::from_str(line) {
                let kind = message.map_or(kind, |message| message.role);
                known.insert(id, (parent_id, kind, start..start + line.trim_end().len()));
            }
            start += line.len();
        }
        let (mut entries, mut wanted) = (Vec::new(), Some(leaf.to_owned()));
        while let Some(id) = wanted {
            let (parent, kind, span) = known.remove(&id)?;
            entries.push(Entry { id, kind, span });
            wanted = parent;
        }
        entries.reverse();
        Some(Self { text, entries })
    }

    pub fn line(&self, entry: &Entry) -> &str {
        &self.text[entry.span.clone()]
    }

    /// An entry that cannot be read is empty.
    pub fn body(&self, entry: &Entry) -> Body {
        parse_javascript_json(self.line(entry).as_bytes()).unwrap_or_default()
    }

    pub fn last(&self, kind: Kind) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.kind == kind)
    }

    /// What the model sees: the newest compaction's summary, and the entries from this one on.
    pub fn context(&self) -> (Option<String>, usize) {
        let Some(at) = self.last(Kind::Compaction) else { return (None, 0) };
        let Body { summary, first_kept_entry_id, .. } = self.body(&self.entries[at]);
        (Some(summary), self.entries[..at].iter().position(|entry| entry.id == first_kept_entry_id).unwrap_or(at))
    }
}
