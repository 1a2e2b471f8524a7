//! One call's way through the journal: replayed, or noted before and after it is performed.

mod consequences;
mod doubts;

use std::path::PathBuf;
use std::sync::Arc;

use fabric_api::actions::{agents, pi};
use fabric_api::text::head;
use fabric_api::{Action, Effect, ErrorKind, Result, RunStatus, bail, error};
use serde_json::Value;
use serde_json::value::RawValue;

use super::entry::{self, Entry, Key, Outcome, Record, text_of};
use super::past::{Asked, Replay, Verdict};
use super::{Journal, Nested, Slot, files};
use crate::dispatch::Call;
use crate::programs::is_image_mark;
use crate::{Host, Program, runs};

type Answer = Result<Box<RawValue>>;

/// How many failures are remembered, and how much of each, to tell which of them ended the program.
const FAILURES: usize = 256;
const FAILURE_CHARS: usize = 200;

pub(crate) struct Step<'a> {
    program: &'a Arc<Program>,
    journal: &'a Journal,
    asked: Asked<'a>,
    key: Key,
    former: Option<Record>,
    path: Option<PathBuf>,
    fingerprint: Option<String>,
    /// The digest that a read has to give again.
    expected: Option<String>,
}

impl<'a> Step<'a> {
    /// `None` for a call that is not journalled. Equal calls are counted here, in the order in which they were made.
    pub fn of(call: &'a Call, reference: &'a str, arguments: &'a Value, effect: Effect) -> Option<Self> {
        let program = call.program.as_ref().filter(|_| effect != Effect::Repeat)?;
        let journal = program.journal.get().filter(|journal| !journal.log.is_given_up())?;
        let asked = Asked { reference, arguments, effect };
        let key = journal.state.lock().counts.next(&program.id, entry::content(reference, arguments));
        let path = files::path_of(call, asked);
        Some(Self { program, journal, asked, key, former: None, path, fingerprint: None, expected: None })
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    /// An agent that the last attempt waited for may still be at work on a worker. How it ends decides.
    async fn await_earlier_run(&self, host: &Host) -> Result<()> {
        let waiting = self.program.given_up.run_until_cancelled(runs::wait_elsewhere(host, &self.key));
        let record = waiting.await.ok_or_else(|| error!(Cancelled, "the program has ended"))??;
        let worktree = host.store().await?.run(&self.key).await?.and_then(|run| run.worktree);
        if let Some(run) = self.journal.state.lock().past.runs.get_mut(&self.key) {
            (run.record, run.worktree, run.is_alive) = (record, worktree, false);
        }
        Ok(())
    }

    /// Gives the recorded result in its turn, or `None` once the call may go live.
    pub async fn replay(&mut self, host: &Host) -> Option<Answer> {
        let is_alive = || self.journal.state.lock().past.runs.get(&self.key).is_some_and(|run| run.is_alive);
        if self.asked.reference == agents::Run::NAME
            && is_alive()
            && let Err(fault) = Box::pin(self.await_earlier_run(host)).await
        {
            return Some(Err(fault));
        }
        let position;
        let (verdict, turn) = {
            let state = &mut *self.journal.state.lock();
            if !self.is_read() {
                state.ruts.acted();
            }
            (position, self.former) = state.past.records.remove(&self.key).unzip();
            let verdict = state.past.judge(&self.key, self.asked, self.former.as_ref());
            let turn = match (&verdict, position) {
                (Verdict::Verify(_), Some(position)) => Some(state.turns.replay(position)),
                (Verdict::Replay(_) | Verdict::Reuse(..), Some(position)) => Some(state.turns.replay(position)),
                _ => state.turns.go_live(position, !state.past.records.is_empty()),
            };
            if state.turns.is_stuck() {
                self.journal.holding.notify_one();
            }
            (verdict, turn)
        };
        if let Some(turn) = turn
            && self.program.given_up.run_until_cancelled(turn).await.is_none()
        {
            return Some(Err(error!(Cancelled, "the program has ended")));
        }
        let answer = match verdict {
            Verdict::Live => {
                return self.go_live(position).and_then(|()| self.guard_write()).err().map(Err);
            }
            Verdict::Verify(digest) => {
                self.expected = Some(digest);
                return None;
            }
            Verdict::Replay(replay) => self.release(replay),
            Verdict::Reuse(replay, status) => {
                self.program.note(|activity| {
                    activity.agents.total += 1;
                    activity.agents.reused += 1;
                    activity.agents.completed += u32::from(status == RunStatus::Completed);
                });
                if !status.has_ended() {
                    runs::watch_durable(host, Some(self.program), self.key.clone());
                }
                self.release(replay)
            }
            Verdict::Doubt(why, can_keep) => Err(self.doubt(&why, can_keep)),
        };
        self.note_replay(position.unwrap_or_default(), &answer);
        self.count(&answer);
        Some(answer)
    }

    fn go_live(&self, position: Option<usize>) -> Result<()> {
        let state = &mut *self.journal.state.lock();
        self.guard_repeat(state)?;
        position.map_or(Ok(()), |position| self.guard_claims(position, state))?;
        state.is_live = true;
        Ok(())
    }

    fn release(&mut self, replay: Replay) -> Answer {
        let mut state = self.journal.state.lock();
        state.past.changed = state.past.changed.max(replay.changed.unwrap_or_default());
        let Some(mut record) = self.former.take() else { return replay.result };
        match (&self.path, record.file.clone()) {
            (Some(path), Some(file)) if self.is_read() => state.files.replayed_read(path, file, self.key.clone()),
            (Some(path), Some(file)) if replay.result.is_ok() => state.files.replayed_write(path, file),
            _ => {}
        }
        if let Some(attempt) = replay.renewed {
            self.note_foresight(None, &mut state);
            (record.attempt, record.overwritten) = (attempt, false);
            self.journal.log.push(Entry::Call(self.key.clone(), record));
        }
        replay.result
    }

    fn is_read(&self) -> bool {
        self.asked.effect == Effect::Read
    }

    fn guard_write(&self) -> Result<()> {
        let Some(path) = self.path.as_ref().filter(|_| !self.is_read()) else { return Ok(()) };
        let state = self.journal.state.lock();
        let Some(reads) = state.files.stale_reads(path) else { return Ok(()) };
        // The change may be this very call's. An edit finds that out by itself.
        let was_cut_off = self.former.as_ref().is_some_and(|record| matches!(record.outcome, Outcome::Started));
        let is_written = |content: &str| std::fs::read(path).is_ok_and(|bytes| bytes == content.as_bytes());
        if was_cut_off && self.asked.arguments["content"].as_str().is_none_or(is_written) {
            return Ok(());
        }
        reads.iter().for_each(|read| self.journal.log.push(Entry::Forgotten(read.clone())));
        let fix = match reads {
            [] => "edit the program so that it reads the file again first",
            _ => "resume again, and the program reads it afresh",
        };
        let (reference, path) = (self.asked.reference, path.display());
        bail!(Conflict, "{reference} was refused: {path} has changed since the read that this resume replayed; {fix}")
    }

    /// Stores what the call depends on, and for an effect that it has started. An agent or a question gets its slot.
    pub async fn begin(&mut self) -> Result<Option<Arc<Slot>>> {
        let (log, effect) = (&self.journal.log, self.asked.effect);
        if self.program.in_shell() || matches!(effect, Effect::Agent | Effect::Question) {
            log.open();
        }
        match effect {
            Effect::Repeat | Effect::Read => {
                self.fingerprint = self.path.as_deref().map(files::fingerprint);
                return Ok(None);
            }
            Effect::Message | Effect::Change => self.record(Outcome::Started),
            Effect::Agent | Effect::Question => {}
        }
        if std::mem::take(&mut self.journal.state.lock().has_fired) {
            log.push(Entry::ActedOnTimers);
        }
        // What happens in the store reaches the disk after this entry, so only what happens outside needs a sync.
        if let Err(fault) = log.flush(effect == Effect::Change).await {
            self.restore();
            return Err(
                fault.context(format_args!("{} did not start, as it cannot be journalled", self.asked.reference))
            );
        }
        Ok(matches!(effect, Effect::Agent | Effect::Question).then(|| Arc::new(self.slot())))
    }

    fn slot(&self) -> Slot {
        let past = &mut self.journal.state.lock().past;
        let former = past.runs.remove(&self.key);
        let outdated = former.as_ref().is_some_and(|run| run.attempt < past.changed);
        Slot {
            id: self.key.clone(),
            completed_before: former.as_ref().is_some_and(|run| run.record.handle.status == RunStatus::Completed),
            nested: Nested::new(former.is_some(), outdated, past.uncertain),
            worktree: former.and_then(|run| run.worktree),
        }
    }

    /// Records the result, and gives it on. That of an effect is in the store by then.
    pub async fn finish(mut self, mut answer: Answer) -> Answer {
        let (log, effect) = (&self.journal.log, self.asked.effect);
        if self.expected.as_ref().is_some_and(|digest| *digest != entry::digest(&[text_of(&answer).as_bytes()])) {
            let why = "gave a result that was not kept, and gives another now, so effects that follow may be repeated";
            return Err(self.uncertain(why, false));
        }
        match answer.as_ref().map_err(|error| error.kind) {
            Err(ErrorKind::Denied | ErrorKind::Budget) => {
                self.restore();
                return answer;
            }
            Err(ErrorKind::Cancelled | ErrorKind::Uncertain) => return answer,
            Err(_) if effect == Effect::Agent => return answer,
            // The image itself is not in the result.
            Ok(json) if self.asked.reference == pi::Read::NAME && is_image_mark(json) => return answer,
            _ if self.expected.is_some() => return answer,
            _ => {}
        }
        // The read that later writes built on stays, so that they can be kept.
        if self.note_foresight(None, &mut self.journal.state.lock()) {
            return answer;
        }
        self.note_change(&answer);
        self.supersede(&answer);
        self.record(self.outcome(&answer));
        self.count(&answer);
        if !matches!(effect, Effect::Read | Effect::Agent) {
            let position = log.pushed();
            if let Err(fault) = log.flush(effect == Effect::Question).await {
                let reference = self.asked.reference;
                answer = Err(error!(Uncertain, "{reference} ran, but its result cannot be journalled: {fault}"));
            }
            if log.pushed() > position {
                log.push(Entry::Released(self.key));
            }
        }
        answer
    }

    fn outcome(&self, answer: &Answer) -> Outcome {
        let Asked { reference, arguments, .. } = self.asked;
        let of_own_agent = || self.journal.state.lock().past.child_named(arguments).is_some();
        if answer.is_ok() && (reference == agents::Run::NAME || reference == agents::Wait::NAME && of_own_agent()) {
            Outcome::Run
        } else if self.journal.log.has_room(text_of(answer).len(), self.is_read()) {
            Outcome::Ended(answer.clone())
        } else {
            Outcome::withheld(answer, None)
        }
    }

    fn record(&self, outcome: Outcome) {
        let from_store = ["mesh.", "agents."].iter().any(|provider| self.asked.reference.starts_with(provider));
        let attempt = self.journal.state.lock().past.attempt;
        let (file, subject, defines) = (self.fingerprint.clone(), self.asked.subject(), self.asked.defines_subject());
        let record = Record { file, subject, defines, unscreened: !from_store, ..Record::new(attempt, outcome) };
        self.journal.log.push(Entry::Call(self.key.clone(), record));
    }

    /// After a refusal, the journal says of an effect what it said before.
    fn restore(&mut self) {
        if matches!(self.asked.effect, Effect::Message | Effect::Change) {
            let key = self.key.clone();
            self.journal.log.push(match self.former.take() {
                Some(record) => Entry::Call(key, record),
                None => Entry::Forgotten(key),
            });
        }
    }

    fn count(&self, answer: &Answer) {
        let mut state = self.journal.state.lock();
        match answer {
            Ok(_) => state.finished_calls += usize::from(self.asked.effect != Effect::Agent),
            // A doubt leaves the record as it was, and with it whether its error ended the program.
            Err(error) if error.kind == ErrorKind::Uncertain => state.doubts.raise(error),
            Err(error) => {
                if state.failures.len() == FAILURES {
                    state.failures.pop_front();
                }
                state.failures.push_back((self.key.clone(), head(&error.message, FAILURE_CHARS).into()));
            }
        }
    }
}
