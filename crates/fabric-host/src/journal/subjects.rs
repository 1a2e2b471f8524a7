//! What calls are about, so that one which runs anew can find the records that it makes untrue.

use std::collections::{HashMap, VecDeque};

use fabric_api::actions::{actors, mesh};
use fabric_api::{Action, Effect};

use super::entry::{Key, Outcome, Records, digest};
use super::past::Asked;

/// The workspace, or a kind and the digest of a name: a key, a prefix, a topic or a participant.
pub(super) type Subject = String;

pub(super) const WORKSPACE: &str = "workspace";
const PARTICIPANT: &str = "participant";
const LISTING: &str = "listing";

fn named(kind: &str, name: &str) -> Subject {
    format!("{kind} {}", digest(&[name.as_bytes()]))
}

fn keys_under(prefix: &str) -> Subject {
    named(LISTING, &format!("keys {prefix}"))
}

fn events_on(topic: &str) -> Subject {
    named(LISTING, &format!("events {topic}"))
}

pub(super) fn is_participant(subject: &str) -> bool {
    subject.starts_with(PARTICIPANT)
}

pub(super) fn participant(id_or_name: &str) -> Subject {
    named(PARTICIPANT, id_or_name)
}

impl Asked<'_> {
    fn text(&self, key: &str) -> &str {
        self.arguments[key].as_str().unwrap_or_default()
    }

    pub fn creates_actor(&self) -> bool {
        self.reference == actors::Create::NAME && self.text("scope") != "global"
    }

    pub fn defines_subject(&self) -> bool {
        self.creates_actor() || self.writes_key() || self.reference == mesh::Publish::NAME
    }

    pub fn writes_key(&self) -> bool {
        [mesh::Put::NAME, mesh::Delete::NAME].contains(&self.reference)
    }

    /// Whether it is such a write as takes a lock or a task.
    pub fn may_claim(&self) -> bool {
        self.reference == mesh::Delete::NAME || self.writes_conditionally()
    }

    pub fn writes_conditionally(&self) -> bool {
        self.writes_key() && !self.arguments["ifVersion"].is_null()
    }

    pub fn subject(&self) -> Option<Subject> {
        Some(match self.reference {
            _ if self.effect == Effect::Change => WORKSPACE.into(),
            _ if self.creates_actor() => participant(self.text("name")),
            mesh::Get::NAME | mesh::Put::NAME | mesh::Delete::NAME => named("key", self.text("key")),
            mesh::List::NAME => keys_under(self.text("prefix")),
            mesh::Read::NAME => events_on(self.text("topic")),
            mesh::Publish::NAME => "event".into(),
            other if other.starts_with("agents.") => participant(self.arguments["id"].as_str()?),
            _ => return None,
        })
    }

    /// Once this call has succeeded anew, recorded calls about these have to run again.
    pub fn supersedes(&self) -> Vec<Subject> {
        match self.reference {
            _ if self.creates_actor() => Vec::from_iter(self.subject()),
            mesh::Put::NAME | mesh::Delete::NAME => {
                let key = self.text("key");
                let prefixes = (0..=key.len()).filter_map(|end| key.get(..end));
                prefixes.map(keys_under).chain(self.subject()).collect()
            }
            mesh::Publish::NAME => vec![events_on(self.text("topic")), events_on("")],
            _ => Vec::new(),
        }
    }
}

/// The calls of earlier attempts by subject, in their recorded order.
#[derive(Default)]
pub(super) struct Index {
    calls: HashMap<Subject, VecDeque<Key>>,
    /// Those that define their subject, and did not fail.
    writes: HashMap<Subject, VecDeque<Key>>,
}

impl Index {
    pub fn of(records: &Records) -> Self {
        let mut calls = Vec::from_iter(
            records.iter().filter_map(|(key, (at, record))| Some((*at, key, record.subject.as_ref()?, record.defines))),
        );
        calls.sort_unstable_by_key(|(at, ..)| *at);
        let last_write = calls.iter().rposition(|(.., subject, defines)| *defines && !is_participant(subject));
        let mut index = Self::default();
        for (at, (_, key, subject, defines)) in calls.into_iter().enumerate() {
            // Made again, a listing would show what the program wrote only after it.
            if !(subject.starts_with(LISTING) && Some(at) < last_write) {
                index.calls.entry(subject.clone()).or_default().push_back(key.clone());
            }
            if defines && !matches!(records[key].1.outcome, Outcome::Ended(Err(_))) {
                index.writes.entry(subject.clone()).or_default().push_back(key.clone());
            }
        }
        index
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    /// The position of the first write to `subject` that is still to be made.
    pub fn next_write(&mut self, subject: &str, records: &Records) -> Option<usize> {
        let keys = self.writes.get_mut(subject)?;
        while keys.pop_front_if(|key| !records.contains_key(key)).is_some() {}
        Some(records[keys.front()?].0)
    }

    /// Takes the calls on `subject` that are still to be made. Actors may follow each other under one name, so of
    /// those it takes only the calls to the next one.
    pub fn take(&mut self, subject: &str, records: &Records) -> Vec<Key> {
        let (Some(keys), mut taken) = (self.calls.get_mut(subject), Vec::new()) else { return Vec::new() };
        let mut has_begun = false;
        while let Some(key) = keys.pop_front() {
            let Some((_, record)) = records.get(&key) else { continue };
            if !(record.defines && is_participant(subject)) {
                taken.push(key);
            } else if has_begun {
                keys.push_front(key);
                break;
            }
            has_begun = true;
        }
        taken
    }
}
