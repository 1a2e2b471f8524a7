//! What a program shows of itself: phases, items, a feed and a trace of its calls, all bounded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fabric_api::actions::agents;
use fabric_api::actions::tools::Progress;
use fabric_api::actions::workflow::{Configure, Event, Item, ItemStatus, Level, Phase, PhaseMark};
use fabric_api::text::{clip, head, word};
use fabric_api::{Action, Activity, CallTrace, Error, FeedLine, Result, RunRecord, RunStatus, bail, error, now};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Program;
use crate::dispatch::{Call, Perform};
use crate::redact::{REDACTED, redact};

const KEPT_CALLS: usize = 50;
const KEPT_FEED: usize = 200;
const MAX_PHASES: usize = 1000;
const MAX_ITEMS: usize = 10_000;
const REST_PER_ITEM: Duration = Duration::from_micros(30);
const SHOWN_CHARS: usize = 400;
/// The arguments that best say what a call is about.
const SUBJECTS: [&str; 10] = ["command", "pattern", "path", "name", "task", "topic", "key", "id", "tool", "question"];

/// What a call is about.
fn subject(arguments: &Value) -> &str {
    SUBJECTS.iter().find_map(|key| arguments[key].as_str()).unwrap_or_default()
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, kept: usize) {
    if list.len() == kept {
        list.remove(0);
    }
    list.push(item);
}

impl Program {
    /// The start of a text, fit to be stored and shown.
    pub(super) fn excerpt(&self, text: &str) -> String {
        let (state, start) = (self.state.lock(), head(text, 4 * SHOWN_CHARS));
        let hidden = state.secrets.iter().fold(start.to_owned(), |text, secret| text.replace(secret, REDACTED));
        clip(&redact(&hidden), SHOWN_CHARS).into()
    }

    fn shown(&self, text: &Option<String>) -> Option<String> {
        text.as_deref().map(|text| self.excerpt(text))
    }

    pub(crate) fn subject(&self, arguments: &Value) -> String {
        self.excerpt(subject(arguments))
    }

    pub(crate) fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Activity) -> T) -> T {
        let mut state = self.state.lock();
        let (changed, notable) = (change(&mut state.activity), state.notable);
        drop(state);
        if notable {
            self.host.recorder.program(self);
        }
        self.host.changed();
        changed
    }

    /// An update that makes the program worth storing.
    pub(crate) fn note<T>(self: &Arc<Self>, change: impl FnOnce(&mut Activity) -> T) -> T {
        self.state.lock().notable = true;
        self.update(change)
    }

    /// A save writes every item, so a running program that has many rests between saves, and gives `None` meanwhile.
    pub(crate) fn activity_to_save(&self) -> Option<Activity> {
        let mut state = self.state.lock();
        let rest = REST_PER_ITEM * state.activity.items.len() as u32;
        if state.activity.finished_at.is_none() && state.saved_at.is_some_and(|at| at.elapsed() < rest) {
            return None;
        }
        state.saved_at = Some(Instant::now());
        Some(state.activity.clone())
    }

    pub(crate) fn current_phase(&self) -> Option<usize> {
        self.state.lock().activity.phases.len().checked_sub(1)
    }

    pub(super) fn feed(self: &Arc<Self>, level: Level, text: &str) {
        let line = FeedLine { at: now(), level, text: self.excerpt(text) };
        self.update(|activity| push_bounded(&mut activity.feed, line, KEPT_FEED));
    }

    pub(crate) fn trace(self: &Arc<Self>, reference: &str, arguments: &Value) -> Trace<'_> {
        let subject = self.subject(arguments);
        let index = self.update(|activity| {
            let (index, reference) = (activity.call_count, clip(reference, SHOWN_CHARS).into());
            let call = CallTrace { index, reference, subject, started_at: now(), finished_at: None, error: None };
            activity.call_count += 1;
            push_bounded(&mut activity.calls, call, KEPT_CALLS);
            index
        });
        Trace { program: self, index, error: Some("cancelled".into()) }
    }
}

/// A call in flight. It shows as cancelled unless it is finished.
pub(crate) struct Trace<'a> {
    program: &'a Arc<Program>,
    index: u64,
    error: Option<String>,
}

impl Trace<'_> {
    pub fn finish(mut self, action: &str, result: &Result<Box<RawValue>>) {
        match result {
            Ok(record) if [agents::Run::NAME, agents::Wait::NAME].contains(&action) => {
                self.finish_run(&serde_json::from_str(record.get()).map_err(Error::from));
            }
            _ => self.error = result.as_ref().err().map(|error| self.program.excerpt(&error.message)),
        }
    }

    /// A call that waits for an agent succeeds even when the agent does not, but is not shown so.
    pub fn finish_run(mut self, result: &Result<RunRecord>) {
        self.error = match result {
            Ok(RunRecord { handle, error, .. }) => (handle.status.has_ended() && handle.status != RunStatus::Completed)
                .then(|| self.program.excerpt(error.as_ref().unwrap_or(&word(&handle.status)))),
            Err(error) => Some(self.program.excerpt(&error.message)),
        };
    }
}

impl Drop for Trace<'_> {
    fn drop(&mut self) {
        self.program.update(|activity| {
            if let Some(call) = activity.calls.iter_mut().rfind(|call| call.index == self.index) {
                (call.finished_at, call.error) = (Some(now()), self.error.take());
            }
        });
    }
}

impl Call {
    pub fn program(&self) -> Result<&Arc<Program>> {
        self.program.as_ref().ok_or_else(|| error!(Refused, "only a program can make this call"))
    }
}

impl Perform for Configure {
    async fn perform(self, call: &Call) -> Result<Self> {
        let program = call.program()?;
        let (name, description) = (program.shown(&self.name), program.shown(&self.description));
        Ok(program.note(|activity| {
            activity.name = name.or(activity.name.take());
            activity.description = description.or(activity.description.take());
            Self { name: activity.name.clone(), description: activity.description.clone() }
        }))
    }
}

impl Perform for Phase {
    async fn perform(self, call: &Call) -> Result<PhaseMark> {
        let program = call.program()?;
        let (id, description) = (program.shown(&self.id), program.shown(&self.description));
        let phase = Self { name: program.excerpt(&self.name), id, description, ..self };
        program.note(|activity| {
            let index = activity.phases.len();
            if index == MAX_PHASES {
                bail!(
                    Invalid,
                    "a program has at most {MAX_PHASES} phases; use workflow.item for single pieces of work"
                );
            }
            activity.phases.push(phase);
            Ok(PhaseMark { name: self.name, index, id: self.id })
        })
    }
}

impl Perform for Item {
    async fn perform(mut self, call: &Call) -> Result<Self> {
        let program = call.program()?;
        self.status.get_or_insert(ItemStatus::Running);
        let mut item = Self {
            id: program.excerpt(&self.id),
            label: program.excerpt(&self.label),
            phase: program.shown(&self.phase),
            detail: program.shown(&self.detail),
            kind: program.shown(&self.kind),
            current: program.shown(&self.current),
            data: None,
            ..self
        };
        let place = {
            let places = &mut program.state.lock().item_places;
            let next = places.len();
            if next == MAX_ITEMS && !places.contains_key(&item.id) {
                bail!(Invalid, "a program has at most {MAX_ITEMS} items; count progress in one item's `completed`");
            }
            *places.entry(item.id.clone()).or_insert(next)
        };
        program.note(|activity| {
            let earlier = activity.items.get_mut(place);
            let current_phase = || activity.phases.last().map(|phase| phase.id.as_ref().unwrap_or(&phase.name).clone());
            item.phase =
                item.phase.take().or_else(|| earlier.as_ref().map_or_else(current_phase, |old| old.phase.clone()));
            match earlier {
                Some(earlier) => *earlier = item,
                None => activity.items.push(item),
            }
        });
        Ok(self)
    }
}

impl Perform for Event {
    async fn perform(self, call: &Call) -> Result<()> {
        call.program()?.note(|_| ());
        call.program()?.feed(self.level.unwrap_or_default(), &self.message);
        Ok(())
    }
}

impl Perform for Progress {
    async fn perform(self, call: &Call) -> Result<()> {
        let progress = call.program()?.excerpt(&self.message);
        call.program()?.update(|activity| activity.progress = Some(progress));
        Ok(())
    }
}
