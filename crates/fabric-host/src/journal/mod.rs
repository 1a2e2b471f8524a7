//! The journal, from which a program resumes.
//!
//! - A call is known by its ref, its arguments and the count of equal calls before it, never by its position.
//! - An effect is noted before it starts and after it ends, so one that was cut off is known as such.
//! - An agent's id is its call's key, so its run's own record is its entry, and it keeps that id if it runs again.
//! - Only the host that holds the claim writes, and a claim lapses with its host.

mod closing;
mod doubts;
mod entry;
mod files;
mod flags;
mod log;
mod opening;
mod past;
mod ruts;
mod step;
mod subjects;
mod turns;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use fabric_api::{Error, ExecRequest, Result, RunRecord, Uncertain, Usage, error};
use fabric_guest::{Reading, Tick};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::doubts::Doubts;
use self::entry::{Attempt, Entry, Key};
use self::files::Files;
use self::log::Log;
pub(crate) use self::opening::Opening;
use self::past::Past;
use self::ruts::Ruts;
pub(crate) use self::step::Step;
use self::turns::Turns;
use crate::dispatch::Call;

pub(crate) struct Journal {
    log: Arc<Log>,
    state: Mutex<State>,
    holding: tokio::sync::Notify,
    /// What the earlier attempts' agents used.
    pub spent_before: Usage,
}

#[derive(Default)]
struct State {
    past: Past,
    turns: Turns,
    files: Files,
    ruts: Ruts,
    counts: Counts,
    /// Those that are not agents.
    finished_calls: usize,
    /// The newest calls that threw, each with the start of its message.
    failures: VecDeque<(Key, String)>,
    /// Whether any call of this attempt has been made in earnest.
    is_live: bool,
    /// Whether a timer has fired since the last effect began.
    has_fired: bool,
    replayed_ticks: Vec<Tick>,
    doubts: Doubts,
    /// What a failed attempt has to say about the next resume.
    outlook: String,
    /// The ids of the actors that a resumed attempt has created, anew or on replay.
    actors: HashSet<String>,
}

#[derive(Debug, Default)]
struct Counts(HashMap<String, u64>);

impl Counts {
    fn next(&mut self, scope: &str, content: String) -> Key {
        let count = self.0.get(&content).copied().unwrap_or_default();
        let key = entry::key(scope, &content, count);
        self.0.insert(content, count + 1);
        key
    }
}

/// What the journal tells a call that starts an agent or asks a question.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Slot {
    /// The same in every attempt.
    pub id: String,
    /// That of the agent's earlier run.
    pub worktree: Option<Value>,
    /// Whether the agent runs again only because what it saw is outdated.
    pub completed_before: bool,
    pub nested: Nested,
}

/// How a recursive child's own programs find their journals when the child runs again.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Nested {
    pub again: bool,
    outdated: bool,
    uncertain: Option<Uncertain>,
    #[serde(skip)]
    counts: Arc<Mutex<Counts>>,
}

impl Nested {
    fn new(again: bool, outdated: bool, uncertain: Option<Uncertain>) -> Self {
        Self { again, outdated, uncertain, counts: Arc::default() }
    }

    /// Programs are matched like calls: by content, and equal ones by their count.
    pub fn program_id(&self, child_id: &str, request: &ExecRequest) -> String {
        self.counts.lock().next(child_id, entry::content("", &json!([request.code, request.strings])))
    }
}

impl Call {
    fn journal(&self) -> Option<&Journal> {
        self.program.as_ref()?.journal.get()
    }

    pub fn is_resumed(&self) -> bool {
        self.journal().is_some_and(Journal::is_resumed)
    }

    /// Whether this attempt has not come past the creation of an actor of its own program.
    pub fn has_left_behind(&self, actor_id: &str) -> bool {
        self.journal().is_some_and(|journal| journal.is_resumed() && !journal.state.lock().actors.contains(actor_id))
    }
}

pub(crate) fn still_running(id: &str) -> Error {
    error!(Conflict, "the program {id} is still running; wait for it or stop it, and then resume it")
}

impl Journal {
    fn new(log: Arc<Log>, past: Past, spent_before: Usage) -> Self {
        let turns = Turns::new(
            past.records.values().map(|(position, _)| position).chain(past.ticks.values()).copied().collect(),
        );
        let state = Mutex::new(State { past, turns, ..State::default() });
        Self { log, state, holding: Default::default(), spent_before }
    }

    pub fn is_resumed(&self) -> bool {
        self.state.lock().past.attempt > 1
    }

    /// Resolves when a call has begun to wait for its turn.
    pub async fn held_back(&self) {
        self.holding.notified().await;
    }

    pub fn note_clock(&self, readings: Vec<Reading>, in_shell: bool) {
        if in_shell {
            self.log.open();
        }
        self.log.push(Entry::Clock(readings));
    }

    pub fn note_tick(&self, tick: Tick) {
        self.state.lock().has_fired = true;
        self.log.push(Entry::Fired(tick));
    }

    /// Resolves in a recorded timer's turn. `false` has it wait again, since it may follow something that is done anew.
    pub async fn replay_tick(&self, tick: Tick) -> bool {
        let turn = {
            let state = &mut *self.state.lock();
            let Some(position) = state.past.ticks.remove(&tick) else { return false };
            if state.is_live {
                state.turns.pass_over(position);
                self.log.push(Entry::Unfired(vec![tick]));
                return false;
            }
            state.replayed_ticks.push(tick);
            state.turns.replay(position)
        };
        self.holding.notify_one();
        turn.await.is_ok()
    }

    pub fn note_agent_end(&self, run: &RunRecord) {
        if past::changed_workspace(run) {
            let past = &mut self.state.lock().past;
            self.note_change(past, past.attempt);
        }
    }

    /// The program has come past a change that the attempt `by` made to the workspace.
    fn note_change(&self, past: &mut Past, by: Attempt) {
        past.changed = past.changed.max(by);
        if by == past.attempt {
            let overwritten = past.index.take(subjects::WORKSPACE, &past.records);
            if !overwritten.is_empty() {
                self.log.push(Entry::Overwritten(overwritten));
            }
        }
    }

    /// Fails if the program has to end instead.
    pub fn note_reply(&self) -> Result<()> {
        let state = &mut *self.state.lock();
        state.turns.stir();
        state.doubts.check_patience()
    }

    /// A program that has caught such a refusal has left work undone, whatever it returns.
    pub fn refused_repeat(&self) -> Option<Error> {
        self.state.lock().doubts.first_refusal.clone()
    }

    /// Whether calls are held back until the guest says that it is idle, and it has yet to be asked.
    pub fn wants_ping(&self) -> bool {
        self.state.lock().turns.wants_ping()
    }

    pub fn note_idle(&self) {
        self.state.lock().turns.on_idle();
    }
}
