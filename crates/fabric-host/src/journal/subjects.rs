//! What calls are about, so that one which runs anew can find the records that it makes untrue.

use std::collections::HashMap;

use fabric_api::actions::{actors, mesh};
use fabric_api::{Action, Effect};

use super::entry::{Key, Record, digest};
use super::past::Asked;

/// The workspace, or the digest of a key, a prefix, a topic or a participant's name.
pub(super) type Subject = String;

pub(super) const WORKSPACE: &str = "workspace";

fn named(kind: &str, name: &str) -> Subject {
    digest(&[kind.as_bytes(), name.as_bytes()])
}

pub(super) fn participant(id_or_name: &str) -> Subject {
    named("participant", id_or_name)
}

impl Asked<'_> {
    fn text(&self, key: &str) -> &str {
        self.arguments[key].as_str().unwrap_or_default()
    }

    pub fn creates_actor(&self) -> bool {
        self.reference == actors::Create::NAME && self.text("scope") != "global"
    }

    pub fn subject(&self) -> Option<Subject> {
        Some(match self.reference {
            _ if self.effect == Effect::Change => WORKSPACE.into(),
            _ if self.creates_actor() => participant(self.text("name")),
            mesh::Get::NAME | mesh::Put::NAME | mesh::Delete::NAME => named("key", self.text("key")),
            mesh::List::NAME => named("prefix", self.text("prefix")),
            mesh::Read::NAME => named("topic", self.text("topic")),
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
                prefixes.map(|prefix| named("prefix", prefix)).chain(self.subject()).collect()
            }
            mesh::Publish::NAME => vec![named("topic", self.text("topic")), named("topic", "")],
            _ => Vec::new(),
        }
    }
}

/// The calls of earlier attempts, by subject.
#[derive(Default)]
pub(super) struct Index(HashMap<Subject, Vec<Key>>);

impl Index {
    pub fn of(records: &HashMap<Key, (usize, Record)>) -> Self {
        let mut index = Self::default();
        for (key, (_, record)) in records {
            record.subject.iter().for_each(|subject| index.0.entry(subject.clone()).or_default().push(key.clone()));
        }
        index
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, subject: &str) -> &[Key] {
        self.0.get(subject).map_or(&[], Vec::as_slice)
    }

    pub fn take(&mut self, subject: &str) -> Vec<Key> {
        self.0.remove(subject).unwrap_or_default()
    }
}
