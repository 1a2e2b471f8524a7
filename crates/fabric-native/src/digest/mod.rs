//! Shortens a transcript without a model: [`cut`] picks the newest entries to keep as they are, and [`summarize`]
//! stands in for the rest.
//!
//! - The same transcript always gives the same summary, in time linear in its size.
//! - A summary is read back when it is compacted again, so repeating loses nothing that still fits.
//! - Text from the transcript is indented, and so cannot pass for a heading or an item.

mod facts;
mod layout;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashMap;

use fabric_api::text::GAP;
use serde_json::{Map, Value};

pub use self::facts::subject;
pub use self::layout::room_to_keep;

pub const BYTES_PER_TOKEN: usize = 4;
pub const IMAGE_BYTES: usize = 1_600 * BYTES_PER_TOKEN;

#[derive(Clone, Debug)]
pub enum Entry<'a> {
    User(&'a str),
    Assistant(&'a str),
    Call {
        id: Cow<'a, str>,
        tool: &'a str,
        arguments: &'a Map<String, Value>,
    },
    Result {
        id: Cow<'a, str>,
        text: &'a str,
        is_error: bool,
    },
    /// What an earlier compaction left, whether [`summarize`] wrote it or not.
    Summary(&'a str),
    /// A message from neither the user nor the assistant.
    Notice(&'a str),
    /// A call that was made within another, and is known only by its main argument and its error.
    Inner {
        tool: &'a str,
        subject: Cow<'a, str>,
        error: Option<&'a str>,
    },
    /// Bytes of the message before, such as thinking or an image, of which a summary keeps nothing.
    Unread(usize),
    /// What a summary with [`room_to_keep`] for it has word for word.
    Keep(&'a str),
}

/// A part of the summary that the caller supplies. It replaces an earlier summary's part of the same title.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub title: String,
    pub items: Vec<String>,
}

/// The user's requests, the files read and changed, commands with their outcomes, open errors, the assistant's last
/// words and `extra`, in at most `max_bytes`. Where room is short the first request stays, and otherwise the newest.
pub fn summarize(entries: &[Entry], extra: &[Section], max_bytes: usize) -> String {
    layout::write(facts::gather(entries, extra), max_bytes)
}

/// Where the longest tail of at most `max_bytes` starts that splits no reply and parts no call from its result.
pub fn cut(entries: &[Entry], max_bytes: usize) -> usize {
    let mut calls = HashMap::new();
    let call_of: Vec<usize> = (entries.iter().enumerate())
        .map(|(at, entry)| match entry {
            Entry::Call { id, .. } => *calls.entry(id).insert_entry(at).get(),
            Entry::Result { id, .. } => calls.get(id).copied().unwrap_or(at),
            _ => at,
        })
        .collect();
    let is_reply = |entry: &Entry| matches!(entry, Entry::Assistant(_) | Entry::Call { .. });
    let (mut start, mut bytes, mut earliest_needed) = (entries.len(), 0, usize::MAX);
    for (at, entry) in entries.iter().enumerate().rev() {
        bytes += entry.bytes();
        if bytes > max_bytes {
            break;
        }
        earliest_needed = earliest_needed.min(call_of[at]);
        let inside_reply = at > 0 && is_reply(entry) && is_reply(&entries[at - 1]);
        if earliest_needed == at
            && !inside_reply
            && !matches!(entry, Entry::Result { .. } | Entry::Inner { .. } | Entry::Unread(_))
        {
            start = at;
        }
    }
    start
}

impl Entry<'_> {
    pub fn bytes(&self) -> usize {
        match self {
            Self::User(text) | Self::Assistant(text) | Self::Summary(text) | Self::Result { text, .. } => text.len(),
            Self::Notice(text) => text.len(),
            Self::Call { arguments, .. } => argument_bytes(arguments),
            Self::Unread(bytes) => *bytes,
            Self::Inner { .. } | Self::Keep(_) => 0,
        }
    }
}

pub(crate) fn argument_bytes(arguments: &Map<String, Value>) -> usize {
    let bytes = |value: &Value| value.as_str().map_or_else(|| value.to_string().len(), str::len);
    arguments.iter().map(|(key, value)| key.len() + bytes(value)).sum()
}

/// `text` in at most `max_bytes`, with its middle left out if need be.
pub fn abridge(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let Some(room) = max_bytes.checked_sub(GAP.len()) else {
        return text[..text.floor_char_boundary(max_bytes)].into();
    };
    let head = &text[..text.floor_char_boundary(room - room / 3)];
    let tail = &text[text.ceil_char_boundary(text.len() - room / 3)..];
    format!("{head}{GAP}{tail}").into()
}
