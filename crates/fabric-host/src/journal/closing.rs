//! The end of an attempt: what it failed on, and how to go on.

use fabric_api::{AgentCounts, Error, ErrorKind, Result};
use fabric_guest::Tick;

use super::entry::{Entry, Key};
use super::ruts::Rut;
use super::{Journal, State};

fn was_cut_short(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Cancelled | ErrorKind::Timeout)
}

impl State {
    fn has_only_replayed(&self) -> bool {
        !self.is_live && self.doubts.first.is_none()
    }

    /// The timers of a failed attempt that has only replayed. One of them may be the time-out that fails it each time.
    fn ticks_in_a_rut(&self) -> Option<Vec<Tick>> {
        (self.has_only_replayed() && !self.replayed_ticks.is_empty()).then(|| self.replayed_ticks.clone())
    }

    /// The recorded results on which this attempt has failed.
    fn results_in_a_rut(&mut self, error: &Error, fatal: Option<&Key>) -> Option<Rut> {
        if was_cut_short(error) || !self.has_only_replayed() {
            return self.ruts.misleading(fatal?);
        }
        // A call that this attempt did not come to may depend on any that came before it.
        self.ruts.observations_after(self.past.records.values().map(|(position, _)| *position).max())
    }
}

impl Journal {
    /// Writes what is left and releases the claim. `error` is the program's.
    pub async fn close(&self, error: Option<&Error>, in_shell: bool) -> Result<()> {
        error.inspect(|error| self.note_failure(error, in_shell));
        self.log.close().await
    }

    fn note_failure(&self, error: &Error, in_shell: bool) {
        let state = &mut *self.state.lock();
        let is_cause = |(_, message): &(Key, String)| error.message.contains(message);
        let fatal = std::mem::take(&mut state.failures).into_iter().rfind(is_cause).map(|(key, _)| key);
        let (rut, ticks) = (state.results_in_a_rut(error, fatal.as_ref()), state.ticks_in_a_rut());
        if ticks.is_some() {
            state.outlook += " Its timers fired as recorded; next time they wait again.";
        }
        if let Some(rut) = &rut {
            state.outlook += &rut.advice(in_shell);
        }
        if state.outlook.is_empty() && state.past.attempt > 1 && state.has_only_replayed() && !was_cut_short(error) {
            state.outlook += " Nothing ran anew, so it takes an edit or a new run to get further.";
        }
        if let Some(doubt) = state.doubts.first.as_ref().filter(|doubt| !error.message.contains(&doubt.message)) {
            state.outlook += &format!("\nBefore it failed, the program caught this:\n{}", doubt.message);
        }
        let entries = [rut.map(Entry::Rut), fatal.map(Entry::Fatal), ticks.map(Entry::Unfired)];
        entries.into_iter().flatten().for_each(|entry| self.log.push(entry));
    }

    /// Closes it for a program that was dropped.
    pub fn abandon(&self, host: &crate::Host) {
        if self.log.is_on_disk() {
            let log = self.log.clone();
            host.spawn(async move { log.close().await });
        }
    }

    /// What finished, and how to go on. `None` if there is nothing to resume from.
    pub fn advice(&self, id: &str, agents: AgentCounts, in_shell: bool) -> Option<String> {
        let count = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let calls = self.state.lock().finished_calls;
        let finished = match (agents.total as usize, calls) {
            (0, _) => count(calls, "call"),
            (total, 0) => format!("{} of {}", agents.completed, count(total, "agent")),
            (total, _) => {
                format!("{} of {} and {}", agents.completed, count(total, "agent"), count(calls, "other call"))
            }
        };
        let how = match in_shell {
            true => format!("run `fabric run --resume {id}`, with a file or -e CODE if you edit the program"),
            false => format!("call fabric_exec with resume: \"{id}\", and with `code` only if you edit the program"),
        };
        let anew = self.log.missing().map(|missing| format!(" Give {missing} again: credentials are not stored."));
        let anew = anew.unwrap_or_default() + &self.state.lock().outlook;
        let advice = format!("{finished} finished. To go on without repeating that, {how}.{anew}");
        self.log.is_on_disk().then_some(advice)
    }
}
