//! Finds the recorded results on which every resume would fail again, so that the next one gets them afresh.

use std::collections::HashMap;

use fabric_api::ErrorKind;
use serde::{Deserialize, Serialize};

use super::entry::Key;
use super::subjects::{Subject, is_participant};

/// What an attempt has failed on. It is forgotten if the same program is resumed.
#[derive(Clone, Deserialize, Serialize)]
pub(super) enum Rut {
    Observations(Vec<Key>),
    /// What followed this call may depend on it and would then be repeated, so that takes `uncertain: "retry"`.
    Source(Key),
}

impl Rut {
    pub fn advice(&self, in_shell: bool) -> String {
        let retry = if in_shell { "--retry-uncertain" } else { "uncertain: \"retry\"" };
        let way_out = match self {
            Self::Observations(_) => "an unedited resume gets that afresh".into(),
            Self::Source(_) => {
                format!("with {retry}, an unedited resume gets that afresh and repeats what depends on it")
            }
        };
        format!(" It failed on a recorded result; {way_out}.")
    }
}

#[derive(Default)]
pub(super) struct Ruts {
    /// The replayed observations, with their positions, that no effect, agent or question has followed.
    trailing: Vec<(usize, Key)>,
    blocked_merges: Vec<Key>,
    /// The replayed call from which the program last learned of each subject.
    sources: HashMap<Subject, Key>,
    /// The calls that found their subject changed or gone, each with its source.
    misled: HashMap<Key, Key>,
}

impl Ruts {
    pub fn observed(&mut self, position: usize, key: Key) {
        self.trailing.push((position, key));
    }

    /// If it goes through next time, the workspace has changed, which guards what follows.
    pub fn blocked(&mut self, merge: Key) {
        self.blocked_merges.push(merge);
    }

    /// What follows an observation may depend on it, and would be repeated if it came out differently.
    pub fn acted(&mut self) {
        self.trailing.clear();
    }

    /// `None` for a call that is not to be repeated.
    pub fn learned(&mut self, subject: Subject, source: Option<Key>) {
        match source {
            Some(key) => self.sources.insert(subject, key),
            None => self.sources.remove(&subject),
        };
    }

    pub fn failed(&mut self, key: &Key, subject: &str, kind: ErrorKind) {
        let is_misled = match is_participant(subject) {
            true => matches!(kind, ErrorKind::NotFound | ErrorKind::Refused),
            false => kind == ErrorKind::Conflict,
        };
        let source = self.sources.get(subject).filter(|_| is_misled);
        self.misled.extend(source.map(|source| (key.clone(), source.clone())));
    }

    pub fn misleading(&mut self, fatal: &Key) -> Option<Rut> {
        self.misled.remove(fatal).map(Rut::Source)
    }

    pub fn observations_after(&mut self, position: Option<usize>) -> Option<Rut> {
        let trailing = self.trailing.drain(..).filter(|(at, _)| Some(*at) > position).map(|(_, key)| key);
        let keys = Vec::from_iter(trailing.chain(self.blocked_merges.drain(..)));
        (!keys.is_empty()).then_some(Rut::Observations(keys))
    }
}
