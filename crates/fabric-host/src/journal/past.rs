//! What earlier attempts left, and what that means for a call that is made again.

use std::collections::HashMap;

use fabric_api::actions::{actors, agents, mesh, participants};
use fabric_api::{Access, Action, ActorMessage, Effect, Error, ErrorKind, Result, RunRecord, RunStatus, Uncertain};
use fabric_guest::Tick;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::entry::{self, Attempt, Key, Outcome, Record, Records};
use super::subjects::Index;

/// This much of a run's id is in the names of its worktree and its branch.
const LABEL: usize = 8;

#[derive(Default)]
pub(super) struct Past {
    pub program_id: String,
    pub attempt: Attempt,
    pub uncertain: Option<Uncertain>,
    /// The calls that have not been made again yet.
    pub records: Records,
    pub index: Index,
    pub runs: HashMap<Key, PastRun>,
    /// The position of each timer's firing.
    pub ticks: HashMap<Tick, usize>,
    /// The call whose error ended the last attempt.
    pub fatal: Option<Key>,
    /// The newest attempt whose change to the workspace the program has come past. Older observations are void.
    pub changed: Attempt,
    /// The agents that the program has asked for so far, by their labels.
    pub children: HashMap<String, Child>,
}

pub(super) struct PastRun {
    pub record: RunRecord,
    pub worktree: Option<Value>,
    /// The one that started it.
    pub attempt: Attempt,
    pub is_alive: bool,
}

pub(super) struct Child {
    id: Key,
    pub attempt: Attempt,
    has_worktree: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Asked<'a> {
    pub reference: &'a str,
    pub arguments: &'a Value,
    pub effect: Effect,
}

impl Asked<'_> {
    /// Whether the call did, or the actor that it asked.
    pub fn changed_workspace(&self, result: &Result<Box<RawValue>>) -> bool {
        let may_have_written = || match result {
            Ok(_) => parsed(result).is_some_and(|reply: ActorMessage| reply.access == Some(Access::Write)),
            Err(error) => matches!(error.kind, ErrorKind::Failed | ErrorKind::Timeout),
        };
        self.effect == Effect::Change || self.reference == actors::Ask::NAME && may_have_written()
    }

    /// Whether it can be made again at no loss. An event that a wait has received will not come again.
    pub fn only_looked(&self, result: &Result<Box<RawValue>>) -> bool {
        self.effect == Effect::Read && (self.reference != mesh::Wait::NAME || entry::text_of(result) == "null")
    }

    pub fn is_blocked_merge(&self, result: &Result<Box<RawValue>>) -> bool {
        self.reference == agents::Merge::NAME && parsed(result).is_some_and(|outcome: agents::Merged| !outcome.merged)
    }
}

pub(super) fn parsed<T: DeserializeOwned>(result: &Result<Box<RawValue>>) -> Option<T> {
    serde_json::from_str(result.as_ref().ok()?.get()).ok()
}

pub(super) enum Verdict {
    Live,
    /// A read that runs again, and has to give what had this digest.
    Verify(String),
    Replay(Replay),
    /// An agent that is not started again, with how it stands.
    Reuse(Replay, RunStatus),
    /// Why nobody can tell whether to repeat it, and whether there is a result to keep.
    Doubt(String, bool),
}

pub(super) struct Replay {
    pub result: Result<Box<RawValue>>,
    /// The attempt in which it changed the workspace.
    pub changed: Option<Attempt>,
    /// Set if a result that was outdated is kept: the attempt that it now counts for.
    pub renewed: Option<Attempt>,
}

impl Replay {
    fn of(result: Result<Box<RawValue>>) -> Self {
        Self { result, changed: None, renewed: None }
    }

    fn of_run(run: &PastRun) -> Self {
        let changed = changed_workspace(&run.record).then_some(run.attempt);
        Self { changed, ..Self::of(to_raw_value(&run.record).map_err(Error::from)) }
    }
}

pub(super) fn changed_workspace(run: &RunRecord) -> bool {
    run.access == Some(Access::Write) && run.handle.worktree.is_none()
}

impl Past {
    /// The program's own agent that the call's `id` names.
    pub fn child_named(&self, arguments: &Value) -> Option<&Child> {
        let id = arguments["id"].as_str()?;
        self.children.get(id.get(..LABEL)?).filter(|child| child.id.starts_with(id))
    }

    /// The newest attempt that has changed what this call could see: the workspace, or a worktree that it names.
    fn horizon(&self, asked: Asked) -> Attempt {
        if asked.effect == Effect::Message || self.children.is_empty() {
            return self.changed;
        }
        let text = asked.arguments.to_string();
        let named = text.split(|c: char| !c.is_ascii_hexdigit()).filter_map(|word| self.children.get(word));
        named.filter(|child| child.has_worktree).map(|child| child.attempt).fold(self.changed, Attempt::max)
    }

    /// For a call that reads a key, the position of the first recorded write of it that is still to be made.
    pub fn write_after(&mut self, asked: Asked) -> Option<usize> {
        let subject = (asked.reference == mesh::Get::NAME && self.index.has_writes()).then(|| asked.subject())??;
        self.index.next_write(&subject, &self.records)
    }

    /// Whether the last attempt went no further than this call, which failed at `position`.
    pub fn stopped_at(&self, key: &Key, position: usize) -> bool {
        let is_later_agent = |(at, record): &(usize, Record)| *at > position && matches!(record.outcome, Outcome::Run);
        let has_failed = |run: &PastRun| run.record.handle.status != RunStatus::Completed;
        self.fatal.as_ref() == Some(key)
            || self.runs.get(key).is_some_and(has_failed) && !self.records.values().any(is_later_agent)
    }

    pub fn judge(&mut self, key: &Key, asked: Asked, record: Option<&Record>) -> Verdict {
        if asked.effect == Effect::Agent {
            let verdict = self.judge_agent(key, asked, record);
            let reused = self.runs.get(key).filter(|_| matches!(verdict, Verdict::Reuse(..)));
            let attempt = match &verdict {
                Verdict::Live => self.attempt,
                _ => reused.map_or(0, |run| run.attempt),
            };
            let child = Child { id: key.clone(), attempt, has_worktree: asked.arguments["worktree"] == true };
            self.children.insert(key[..LABEL].into(), child);
            return verdict;
        }
        let Some(record) = record else { return Verdict::Live };
        let child = self.child_named(asked.arguments);
        // What was said to an agent, or learned of it, means nothing once it has been started again.
        if child.is_some_and(|child| child.attempt > record.attempt) {
            return Verdict::Live;
        }
        if matches!(record.outcome, Outcome::Run) {
            let run = child.and_then(|child| self.runs.get(&child.id)).filter(|run| run.record.finished_at.is_some());
            return run.map_or(Verdict::Live, |run| Verdict::Replay(Replay::of_run(run)));
        }
        let horizon = self.horizon(asked);
        let (outdated, fatal) = (record.attempt < horizon || record.overwritten, self.fatal.as_ref() == Some(key));
        // An update is kept with the read that it builds on, or it would be another call.
        let is_kept = outdated && self.uncertain == Some(Uncertain::Keep) && self.write_after(asked).is_some();
        match (asked.effect, &record.outcome) {
            (Effect::Read | Effect::Question, Outcome::Ended(Err(_))) if fatal => Verdict::Live,
            (Effect::Read, Outcome::Ended(result)) if is_kept => {
                Verdict::Replay(Replay { renewed: Some(horizon), ..Replay::of(result.clone()) })
            }
            (Effect::Read, _) if outdated => Verdict::Live,
            (Effect::Read | Effect::Question, Outcome::Ended(result)) => Verdict::Replay(Replay::of(result.clone())),
            (Effect::Read, Outcome::Withheld { digest, .. }) if !fatal && self.uncertain.is_none() => {
                Verdict::Verify(digest.clone())
            }
            (Effect::Read | Effect::Question, _) => Verdict::Live,
            _ => self.judge_effect(asked, record, outdated.then_some(horizon.max(record.attempt)), fatal),
        }
    }

    fn judge_effect(&self, asked: Asked, record: &Record, outdated_by: Option<Attempt>, fatal: bool) -> Verdict {
        let (doubt, kept) = match &record.outcome {
            Outcome::Started | Outcome::Run => (Some("was cut off, so it may or may not have happened".into()), None),
            Outcome::Withheld { redacted, .. } => {
                let why = if redacted.is_some() { "held a credential" } else { "was too large" };
                (Some(format!("ran before, but its result {why} and was not kept whole")), redacted.as_ref())
            }
            Outcome::Ended(result @ Err(error)) if fatal => match error.kind {
                ErrorKind::Failed | ErrorKind::Timeout => {
                    (Some(format!("ran before, and ended the program with this error:\n{error}")), Some(result))
                }
                // It was turned down before it did anything.
                _ => return Verdict::Live,
            },
            Outcome::Ended(result) => {
                (outdated_by.map(|_| "ran before, but the workspace has changed since".into()), Some(result))
            }
        };
        match (doubt, self.uncertain, kept) {
            (None, _, Some(result)) | (_, Some(Uncertain::Keep), Some(result)) => Verdict::Replay(Replay {
                result: result.clone(),
                changed: asked.changed_workspace(result).then_some(record.attempt),
                renewed: outdated_by,
            }),
            (_, Some(Uncertain::Retry), _) => Verdict::Live,
            (doubt, _, kept) => Verdict::Doubt(doubt.unwrap_or_default(), kept.is_some()),
        }
    }

    fn judge_agent(&self, key: &Key, asked: Asked, record: Option<&Record>) -> Verdict {
        let Some(run) = self.runs.get(key) else { return Verdict::Live };
        let (spawned, status) = (asked.reference == agents::Spawn::NAME, run.record.handle.status);
        let stands = match status {
            RunStatus::Completed => run.record.access != Some(Access::Read) || run.attempt >= self.horizon(asked),
            RunStatus::Stopped => spawned && self.was_stopped_by_program(key),
            _ => run.is_alive,
        };
        match (stands, spawned) {
            (false, _) => Verdict::Live,
            (true, true) => {
                let handle = match record.map(|record| &record.outcome) {
                    Some(Outcome::Ended(handle)) => handle.clone(),
                    _ => to_raw_value(&run.record.handle).map_err(Error::from),
                };
                Verdict::Reuse(Replay::of(handle), status)
            }
            (true, false) => Verdict::Reuse(Replay::of_run(run), status),
        }
    }

    fn was_stopped_by_program(&self, id: &str) -> bool {
        let stop = entry::content(participants::Stop::NAME, &json!({ "id": id }));
        self.records.contains_key(&entry::key(&self.program_id, &stop, 0))
    }
}
