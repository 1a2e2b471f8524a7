//! What one call means for the records of others.

use fabric_api::actions::{actors, agents};
use fabric_api::{Action, ActorInfo};

use super::{Answer, Step};
use crate::journal::entry::Entry;
use crate::journal::past::{changed_workspace, parsed};
use crate::journal::{State, files, subjects};

impl Step<'_> {
    pub(super) fn note_replay(&self, position: usize, answer: &Answer) {
        let state = &mut *self.journal.state.lock();
        self.note_foresight(Some(position), state);
        let (State { ruts, actors, doubts, .. }, key) = (state, || self.key.clone());
        match self.asked.only_looked(answer) {
            true => ruts.observed(position, key()),
            false if self.asked.is_blocked_merge(answer) => ruts.blocked(key()),
            false => ruts.acted(),
        }
        let subject = self.asked.subject().unwrap_or_default();
        if self.asked.reference.starts_with("mesh.") && answer.is_ok() {
            if self.asked.may_claim() {
                doubts.claims.insert(subject.clone());
            }
            ruts.learned(subject, self.is_read().then(key));
        } else if let Some(id) = self.created_actor(answer) {
            ruts.learned(subject, Some(key()));
            ruts.learned(subjects::participant(&id), Some(key()));
            actors.insert(id);
        }
    }

    fn created_actor(&self, answer: &Answer) -> Option<String> {
        let creates = self.asked.creates_actor() || self.asked.reference == actors::Import::NAME;
        creates.then(|| parsed(answer).map(|actor: ActorInfo| actor.id))?
    }

    pub(super) fn note_change(&mut self, answer: &Answer) {
        let state = &mut *self.journal.state.lock();
        self.path.iter().for_each(|path| state.files.refresh(path));
        let past = &mut state.past;
        if self.asked.changed_workspace(answer) {
            self.journal.note_change(past, past.attempt);
            self.fingerprint = self.path.as_deref().map(files::fingerprint);
        } else if self.asked.reference == agents::Wait::NAME
            && let Some(by) = past.child_named(self.asked.arguments).map(|child| child.attempt)
            && parsed(answer).is_some_and(|run| changed_workspace(&run))
        {
            // A durable agent ends in another host.
            self.journal.note_change(past, by);
        }
    }

    /// Forgets the records that this call has made untrue, or notes that one of them has misled it.
    pub(super) fn supersede(&self, answer: &Answer) {
        let State { past, turns, ruts, actors, .. } = &mut *self.journal.state.lock();
        if past.attempt == 1 {
            return;
        }
        let subject = self.asked.subject().unwrap_or_default();
        if let Err(error) = answer {
            return ruts.failed(&self.key, &subject, error.kind);
        }
        if self.asked.reference.starts_with("mesh.") {
            ruts.learned(subject, None);
        }
        actors.extend(self.created_actor(answer));
        if past.index.is_empty() {
            return;
        }
        let superseded = self.asked.supersedes().into_iter().map(|subject| past.index.take(&subject, &past.records));
        for key in Vec::from_iter(superseded.flatten()) {
            if let Some((position, _)) = past.records.remove(&key) {
                turns.pass_over(position);
                self.journal.log.push(Entry::Forgotten(key));
            }
        }
    }
}
