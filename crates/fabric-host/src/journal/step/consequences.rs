//! What one call means for the records of others.

use fabric_api::actions::agents;
use fabric_api::{Action, ActorInfo};

use super::{Answer, Step};
use crate::journal::entry::Entry;
use crate::journal::past::{changed_workspace, parsed};
use crate::journal::{State, files, subjects};

impl Step<'_> {
    pub(super) fn note_replay(&self, position: usize, answer: &Answer) {
        let (ruts, key) = (&mut self.journal.state.lock().ruts, || self.key.clone());
        if self.asked.only_looked(answer) {
            ruts.observed(position, key())
        } else {
            ruts.acted()
        }
        let Some(subject) = self.asked.subject().filter(|_| answer.is_ok()) else { return };
        if self.asked.reference.starts_with("mesh.") {
            ruts.learned(subject, self.is_read().then(key));
        } else if self.asked.creates_actor() {
            let by_id = parsed::<ActorInfo>(answer).map(|actor| subjects::participant(&actor.id));
            by_id.into_iter().chain([subject]).for_each(|subject| ruts.learned(subject, Some(key())));
        }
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
        let State { past, turns, ruts, .. } = &mut *self.journal.state.lock();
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
        if past.index.is_empty() {
            return;
        }
        for key in self.asked.supersedes().iter().flat_map(|subject| past.index.take(subject)) {
            if let Some((position, _)) = past.records.remove(&key) {
                turns.pass_over(position);
                self.journal.log.push(Entry::Forgotten(key));
            }
        }
    }
}
