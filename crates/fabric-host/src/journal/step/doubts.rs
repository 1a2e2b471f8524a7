//! Calls that may have happened already. A program that catches the doubt and tries again must not get past it.

use fabric_api::{Effect, Error, Uncertain, error};

use super::Step;
use crate::journal::{State, entry};

impl Step<'_> {
    pub(super) fn uncertain(&self, why: &str, can_keep: bool) -> Error {
        let (retry, keep) = match self.program.in_shell() {
            true => ("--retry-uncertain", "--keep-uncertain"),
            false => ("uncertain: \"retry\"", "uncertain: \"keep\""),
        };
        let keep = if can_keep { format!(", or with {keep} to take what was recorded") } else { String::new() };
        let (reference, subject) = (self.asked.reference, self.program.subject(self.asked.arguments));
        error!(Uncertain, "uncertain: {reference} `{subject}` {why}\nResume with {retry} to run it again{keep}.")
    }

    /// What a second try has in common with this call. After a conflict, it has another value and version.
    fn intent(&self) -> String {
        let key = self.asked.subject().filter(|_| self.asked.writes_conditionally());
        key.unwrap_or_else(|| entry::content(self.asked.reference, self.asked.arguments))
    }

    pub(super) fn doubt(&self, why: &str, can_keep: bool) -> Error {
        let error = self.uncertain(why, can_keep);
        self.journal.state.lock().doubts.by_intent.insert(self.intent(), error.clone());
        error
    }

    /// Whether this read is out of step with writes that the program has yet to come to. A replayed one has a `position`.
    pub(super) fn note_foresight(&self, position: Option<usize>, State { past, doubts, .. }: &mut State) -> bool {
        let has_seen = |write: usize| position.is_none_or(|position| write < position);
        let foresees = past.uncertain != Some(Uncertain::Retry) && past.write_after(self.asked).is_some_and(has_seen);
        doubts.foreseen.extend(foresees.then(|| self.asked.subject()).flatten());
        foresees
    }

    /// Refuses a new call that is such a second try, or that builds on such a read.
    pub(super) fn guard_repeat(&self, State { past, doubts, .. }: &mut State) -> Result<(), Error> {
        let is_effect = matches!(self.asked.effect, Effect::Message | Effect::Change);
        if !is_effect || past.uncertain == Some(Uncertain::Retry) || doubts.guards_nothing() {
            return Ok(());
        }
        if let Some(doubt) = doubts.by_intent.get(&self.intent()) {
            return doubts.refuse(doubt.clone());
        }
        let foreseen = self.asked.subject().filter(|subject| doubts.foreseen.contains(subject));
        if foreseen.and_then(|subject| past.index.next_write(&subject, &past.records)).is_none() {
            return Ok(());
        }
        let why = "comes before updates that an earlier attempt has made of that key, which would be applied twice; \
                   unless they can be repeated, first set the key back to what it held before them. \
                   They can be kept only if they are the same as before";
        doubts.refuse(self.uncertain(why, past.uncertain.is_none()))
    }

    /// Refuses another try of a call that failed at `position`, if the program then let go of what it has now replayed
    /// taking. Nothing is left to replay by now, so the writes that remain are those of its `catch` or `finally`.
    pub(super) fn guard_claims(&self, position: usize, State { past, doubts, .. }: &mut State) -> Result<(), Error> {
        if past.uncertain.is_some() {
            return Ok(());
        }
        doubts.claims.retain(|subject| past.index.next_write(subject, &past.records).is_some());
        let is_given_up = |subject: &String| past.index.next_write(subject, &past.records) > Some(position);
        if !doubts.claims.iter().any(is_given_up) || !past.stopped_at(&self.key, position) {
            return Ok(());
        }
        let why = "failed before, and the program then changed a mesh key that it had claimed. If that gave up \
                   a lock or a task, run the program anew, since a resume would go on without it. If not:";
        doubts.refuse(self.uncertain(why, false))
    }
}
