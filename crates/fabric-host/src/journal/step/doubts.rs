//! Calls that may have happened already. A program that catches the doubt and tries again must not get past it.

use fabric_api::actions::mesh;
use fabric_api::{Action, Effect, Error, Uncertain, error};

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

    /// What a second try has in common with this call. That of an update has another value and version.
    fn intent(&self) -> String {
        let key = self.asked.subject().filter(|_| self.asked.writes_key());
        key.unwrap_or_else(|| entry::content(self.asked.reference, self.asked.arguments))
    }

    pub(super) fn doubt(&self, why: &str, can_keep: bool) -> Error {
        let error = self.uncertain(why, can_keep);
        self.journal.state.lock().doubts.insert(self.intent(), error.clone());
        error
    }

    /// Notes if this read, which was made at `position`, shows writes that the program has yet to come to.
    pub(super) fn note_foresight(&self, position: usize, State { past, foreseen, .. }: &mut State) {
        if self.asked.reference == mesh::Get::NAME && past.next_write(self.asked).is_some_and(|at| at < position) {
            foreseen.extend(self.asked.subject());
        }
    }

    /// Ends the program if this new call is such a second try, or builds on updates that would then be made again.
    pub(super) fn guard_repeat(&self) -> Result<(), Error> {
        let (doubt, is_foreseen) = {
            let State { past, doubts, foreseen, .. } = &mut *self.journal.state.lock();
            let is_effect = matches!(self.asked.effect, Effect::Message | Effect::Change);
            if !is_effect || past.uncertain == Some(Uncertain::Retry) || doubts.is_empty() && foreseen.is_empty() {
                return Ok(());
            }
            let intent = self.intent();
            (doubts.get(&intent).cloned(), foreseen.contains(&intent) && past.next_write(self.asked).is_some())
        };
        let why = "builds on a value that holds this program's later updates already, so they would be applied twice; \
                   set the key back to what it held before them";
        let Some(error) = doubt.or_else(|| is_foreseen.then(|| self.uncertain(why, false))) else { return Ok(()) };
        let state = &mut *self.journal.state.lock();
        (state.has_doubted, state.halt) = (true, Some(error.clone()));
        Err(error)
    }
}
