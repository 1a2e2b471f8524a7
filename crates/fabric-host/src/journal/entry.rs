//! What a journal holds, and what is kept out of it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::PathBuf;

use blake3::Hasher;
use fabric_api::{Code, Error, ExecRequest, Millis, Result};
use fabric_guest::{Reading, Tick};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::flags::Flags;
use super::ruts::Rut;
use super::subjects::Subject;
use crate::redact::{is_secret_name, redact, redact_value};

/// Names one call of one program: its ref, its arguments, and how many equal calls came before it.
pub(super) type Key = String;

/// Counts a program's runs, from 1.
pub(super) type Attempt = i64;

/// A later entry about a call replaces an earlier one, and takes its place in the order.
#[derive(Clone, Deserialize, Serialize)]
pub(super) enum Entry {
    Began(Box<Stored>),
    Clock(Vec<Reading>),
    /// A timer fired. That counts only once something has been done after it, or a time-out would fail every resume.
    Fired(Tick),
    ActedOnTimers,
    /// These are to wait again.
    Unfired(Vec<Tick>),
    Call(Key, Record),
    /// The program got this call's result only now, after those of calls that were recorded later.
    Released(Key),
    Forgotten(Key),
    /// The workspace changed before the program came to these calls, so what they did may be undone.
    Overwritten(Vec<Key>),
    Rut(Rut),
    /// This call's error ended the program.
    Fatal(Key),
}

/// The program as one attempt ran it.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Stored {
    pub request: ExecRequest,
    pub cwd: PathBuf,
    /// The project's root on that machine, and `cwd` from its checkout.
    pub place: Option<(PathBuf, PathBuf)>,
    pub flags: Flags,
    pub seed: u64,
    pub attempt: Attempt,
    pub at: Millis,
    /// The strings that were left out of `request`.
    pub withheld: Vec<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Record {
    pub attempt: Attempt,
    pub outcome: Outcome,
    /// The fingerprint of the file that it read or wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    /// Whether it wrote to the mesh or created an actor.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub defines: bool,
    /// See [`Entry::Overwritten`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overwritten: bool,
    /// Whether the outcome came from outside the store, and has yet to be searched for credentials.
    #[serde(skip)]
    pub unscreened: bool,
}

/// Each with its position.
pub(super) type Records = HashMap<Key, (usize, Record)>;

impl Record {
    pub fn new(attempt: Attempt, outcome: Outcome) -> Self {
        Self { attempt, outcome, file: None, subject: None, defines: false, overwritten: false, unscreened: false }
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) enum Outcome {
    Started,
    /// The result is the record of a run, which is stored once, with the run.
    Run,
    Ended(Result<Box<RawValue>>),
    /// It ended with a result that held a credential, or for which there was no room.
    Withheld {
        digest: String,
        redacted: Option<Result<Box<RawValue>>>,
    },
}

impl Outcome {
    pub fn withheld(result: &Result<Box<RawValue>>, redacted: Option<Result<Box<RawValue>>>) -> Self {
        Self::Withheld { digest: digest(&[text_of(result).as_bytes()]), redacted }
    }
}

pub(super) fn text_of(result: &Result<Box<RawValue>>) -> &str {
    result.as_ref().map_or_else(|error| &*error.message, |json| json.get())
}

impl Entry {
    /// Takes credentials out. A changed text is marked, since a program must never mistake it for the real one.
    pub fn screen(&mut self) -> Result<()> {
        match self {
            Self::Began(stored) => stored.screen(),
            Self::Call(_, Record { outcome, unscreened: true, .. }) => {
                if let Outcome::Ended(result) = &*outcome
                    && let Some(redacted) = redacted(result)?
                {
                    *outcome = Outcome::withheld(result, Some(redacted));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn redacted(result: &Result<Box<RawValue>>) -> Result<Option<Result<Box<RawValue>>>> {
    let json = match result {
        Ok(json) => json,
        Err(error) => {
            return Ok(has_credential(&error.message).then(|| Err(Error::new(error.kind, redact(&error.message)))));
        }
    };
    let value: Value = serde_json::from_str(json.get())?;
    let mut redacted = value.clone();
    redact_value(&mut redacted);
    Ok((redacted != value).then(|| Ok(serde_json::value::to_raw_value(&redacted)?)))
}

fn has_credential(text: &str) -> bool {
    matches!(redact(text), Cow::Owned(_))
}

impl Stored {
    fn screen(&mut self) {
        let code = self.request.code.take().map(Code::into_text);
        self.request.code = code.filter(|code| !has_credential(code)).map(Code::Text);
        if let Some(strings) = &mut self.request.strings {
            let secret = strings.extract_if(.., |name, text| is_secret_name(name) || has_credential(text));
            self.withheld.extend(secret.map(|(name, _)| name));
        }
    }

    /// What a resume has to be given anew.
    pub fn missing(&self) -> Option<String> {
        let code = self.request.code.is_none().then(|| "the code".to_owned());
        let parts: Vec<_> = code.into_iter().chain(self.withheld.iter().map(|name| format!("π.{name}"))).collect();
        (!parts.is_empty()).then(|| parts.join(" and "))
    }
}

/// 32 hex digits, like any id. Every result is hashed, and SHA-256 is slow on processors without instructions for it.
pub(super) fn digest(parts: &[&[u8]]) -> String {
    let mut hasher = Hasher::new();
    parts.iter().for_each(|part| feed(&mut hasher, part));
    hex(hasher)
}

/// The same for equal calls, in whatever order their keys were written.
pub(super) fn content(reference: &str, arguments: &Value) -> String {
    let mut hasher = Hasher::new();
    feed(&mut hasher, reference.as_bytes());
    feed_value(&mut hasher, arguments);
    hex(hasher)
}

pub(super) fn key(scope: &str, content: &str, count: u64) -> Key {
    digest(&[scope.as_bytes(), content.as_bytes(), &count.to_le_bytes()])
}

fn hex(hasher: Hasher) -> String {
    hex::encode(&hasher.finalize().as_bytes()[..16])
}

fn feed(hasher: &mut Hasher, part: &[u8]) {
    hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
}

fn feed_value(hasher: &mut Hasher, value: &Value) {
    match value {
        Value::String(text) => {
            hasher.update(b"\"");
            feed(hasher, text.as_bytes());
        }
        Value::Array(items) => {
            hasher.update(b"[");
            items.iter().for_each(|item| feed_value(hasher, item));
            hasher.update(b"]");
        }
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields);
            fields.sort_unstable_by_key(|(name, _)| *name);
            hasher.update(b"{");
            for (name, field) in fields {
                hasher.update(b":");
                feed(hasher, name.as_bytes());
                feed_value(hasher, field);
            }
            hasher.update(b"}");
        }
        scalar => _ = hasher.update(format!("{scalar},").as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn calls_are_equal_by_content_alone() {
        let of = |arguments| content("pi.read", &arguments);
        assert_eq!(
            of(json!({ "a": 1, "b": { "c": [], "d": null } })),
            of(json!({ "b": { "d": null, "c": [] }, "a": 1 }))
        );
        let distinct =
            [json!(["a", "b"]), json!(["ab"]), json!([["a"], "b"]), json!([1, 2]), json!([12]), json!(["12"])];
        assert_eq!(std::collections::HashSet::from(distinct.map(of)).len(), 6);
        assert_ne!(content("pi.ls", &json!({})), of(json!({})));
    }

    #[test]
    fn a_credential_after_an_escaped_newline_is_withheld() {
        let result = Ok(serde_json::value::to_raw_value(&format!("key:\nsk-{}", "x".repeat(24))).unwrap());
        let record = Record { unscreened: true, ..Record::new(1, Outcome::Ended(result)) };
        let mut entry = Entry::Call("k".into(), record);
        entry.screen().unwrap();
        let text = serde_json::to_string(&entry).unwrap();
        assert!(text.contains("Withheld") && !text.contains("sk-"), "{text}");
    }
}
