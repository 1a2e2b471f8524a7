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
        let key =
            self.asked.subject().filter(|_| self.asked.writes_key() && !self.asked.arguments["ifVersion"].is_null());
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
        let is_foreseen = self.asked.subject().is_some_and(|subject| doubts.foreseen.contains(&subject));
        if !is_foreseen || past.index.next_write(self.asked, &past.records).is_none() {
            return Ok(());
        }
        let why = "comes before updates that an earlier attempt has made of that key, which would be applied twice; \
                   unless they can be repeated, first set the key back to what it held before them";
        doubts.refuse(self.uncertain(why, past.uncertain.is_none()))
    }
}
