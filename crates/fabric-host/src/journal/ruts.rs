//! Finds the recorded results on which every resume would fail again, so that the next one gets them afresh.

use std::collections::HashMap;

use fabric_api::ErrorKind;

use super::entry::Key;
use super::subjects::Subject;

#[derive(Default)]
pub(super) struct Ruts {
    /// The replayed observations, with their positions, that no effect, agent or question has followed.
    trailing: Vec<(usize, Key)>,
    /// The replayed call from which the program last learned of each subject.
    sources: HashMap<Subject, Key>,
    /// The calls that found their subject changed or gone, each with its source.
    misled: HashMap<Key, Key>,
}

impl Ruts {
    pub fn observed(&mut self, position: usize, key: Key) {
        self.trailing.push((position, key));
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
        let source = self.sources.get(subject).filter(|_| matches!(kind, ErrorKind::Conflict | ErrorKind::NotFound));
        self.misled.extend(source.map(|source| (key.clone(), source.clone())));
    }

    pub fn misleading(&mut self, fatal: &Key) -> Option<Key> {
        self.misled.remove(fatal)
    }

    pub fn observations_after(&mut self, position: Option<usize>) -> Vec<Key> {
        self.trailing.drain(..).filter(|(at, _)| Some(*at) > position).map(|(_, key)| key).collect()
    }
}
