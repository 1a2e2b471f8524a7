//! A journal's start: a new one, or a stored one that is claimed, checked and read.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fabric_api::{Code, ExecRequest, Millis, Result, Uncertain, Usage, bail, error, new_id, now};
use fabric_guest::{Reading, Tick};
use fabric_store::{JournalHead, Store, StoredRun};

use super::Journal;
use super::entry::{Attempt, Entry, Key, Outcome, Record, Records, Stored};
use super::flags::Flags;
use super::log::{Log, chain};
use super::past::{Past, PastRun};
use super::ruts::Rut;
use super::subjects::Index;
use crate::dispatch::Call;
use crate::{Caller, Host, Program, upkeep};

/// What a program starts from: its own request, or for a resume that request over the stored one.
pub(crate) struct Opening {
    pub call: Call,
    clock: Vec<Reading>,
    ticks: Vec<Tick>,
    /// What this attempt takes back of earlier ones.
    retractions: Vec<Entry>,
    /// What a resumed program may cost over all its attempts.
    pub budget_usd: Option<f64>,
    stored: Stored,
}

/// A journal's entries, folded.
#[derive(Default)]
struct History {
    stored: Option<Stored>,
    /// When each attempt began.
    attempts: Vec<(Attempt, Millis)>,
    clock: Vec<Reading>,
    records: Records,
    ticks: HashMap<Tick, usize>,
    /// Those that nothing has followed so far.
    loose_ticks: Vec<(Tick, usize)>,
    rut: Option<Rut>,
    fatal: Option<Key>,
    entries: usize,
}

impl Host {
    /// The whole id of a stored program, from a unique start of it or `last`.
    pub async fn find_program(&self, name: &str) -> Result<String> {
        let store = self.store().await?;
        if name == "last" {
            let last = store.last_journal(&self.project_name()?).await?;
            return last
                .ok_or_else(|| error!(NotFound, "there is no last program: none is journalled in this project"));
        }
        match store.journals_by_prefix(name).await?.as_slice() {
            [] => Err(unknown(self, name)?),
            [only] if name.len() >= 4 => Ok(only.id.clone()),
            _ => bail!(Invalid, "`{name}` is too short to name one program; give more of the id"),
        }
    }

    /// Checks a program and stores it without running it. Any host then runs it by resuming the id that this gives.
    pub async fn store_program(&self, request: ExecRequest) -> Result<String> {
        self.check(&code_of(&request)?).await?;
        let (id, caller) = (new_id(), self.caller());
        let log = Log::new(self.arc(), self.first_head(&id, &caller, 0)?, 0);
        log.open();
        log.push(Entry::Began(Box::new(Stored::first(self, &caller, request, 0))));
        log.close().await?;
        Ok(id)
    }

    /// Projects that share a store are told apart by this.
    pub(crate) fn project_name(&self) -> Result<String> {
        Ok(self.settings()?.mesh.namespace.clone().unwrap_or_else(|| self.config.project().root.display().to_string()))
    }

    fn first_head(&self, id: &str, caller: &Caller, attempt: Attempt) -> Result<JournalHead> {
        let (id, project, host_id) = (id.into(), self.project_name()?, Some(self.id.clone()));
        let owner_id = (!caller.is_root()).then(|| caller.identity.id.clone());
        Ok(JournalHead { id, project, owner_id, host_id, attempt, ..JournalHead::default() })
    }
}

fn code_of(request: &ExecRequest) -> Result<String> {
    request.code.clone().map(Code::into_text).ok_or_else(|| error!(Invalid, "there is no program; give `code`"))
}

fn unknown(host: &Host, id: &str) -> Result<fabric_api::Error> {
    let (project, days) = (host.project_name()?, host.settings()?.retention.run_days);
    Ok(error!(
        NotFound,
        "there is no journal of `{id}` in {project}: it belongs to another project, has expired \
         (retention.runDays is {days}), or was never written; resume it where it ran, or run it anew"
    ))
}

/// JSON cannot hold a name that is not UTF-8.
fn as_text(path: &Path) -> PathBuf {
    path.display().to_string().into()
}

impl Stored {
    fn first(host: &Host, caller: &Caller, request: ExecRequest, attempt: Attempt) -> Self {
        let (project, cwd) = (host.config.project(), as_text(&caller.cwd));
        let place =
            caller.cwd.strip_prefix(&project.checkout).ok().map(|within| (as_text(&project.root), as_text(within)));
        let flags = Flags::of(host.config.overrides(), Flags::default());
        Self { request, cwd, place, flags, seed: fastrand::u64(..), attempt, at: now(), withheld: Vec::new() }
    }

    /// Where it goes on: where it ran, or on another machine in the same part of the checkout.
    fn directory(&self, call: &Call) -> Option<PathBuf> {
        let project = call.host.config.project();
        // A child that runs again may have a new worktree.
        if self.cwd == as_text(&call.caller.cwd) || call.caller.nested.is_some() && !self.cwd.is_dir() {
            return Some(call.caller.cwd.clone());
        }
        let elsewhere = self.place.as_ref().filter(|(root, _)| *root != project.root);
        let counterpart =
            elsewhere.map(|(_, within)| project.checkout.components().chain(within.components()).collect());
        [self.cwd.clone()].into_iter().chain(counterpart).find(|directory| directory.is_dir())
    }

    /// What was withheld has to be given again, and is taken to be the same.
    fn is_edited_by(&self, new: &ExecRequest) -> bool {
        let is_new_string = |(name, text)| {
            !self.withheld.contains(name) && self.request.strings.as_ref().and_then(|old| old.get(name)) != Some(text)
        };
        code_of(new).is_ok_and(|code| code_of(&self.request).is_ok_and(|old| old != code))
            || new.strings.iter().flatten().any(is_new_string)
    }

    fn renewed(self, host: &Host, new: ExecRequest, attempt: Attempt) -> Self {
        let Self { request: old, mut withheld, flags, .. } = self;
        let mut strings = old.strings.unwrap_or_default();
        strings.extend(new.strings.unwrap_or_default());
        withheld.retain(|name| !strings.contains_key(name));
        let request = ExecRequest {
            code: new.code.or(old.code),
            strings: Some(strings),
            result_format: new.result_format.or(old.result_format),
            token_budget: new.token_budget.or(old.token_budget),
            agent_budget: new.agent_budget.or(old.agent_budget),
            display: new.display.or(old.display),
            ..new
        };
        Self { request, withheld, flags: Flags::of(host.config.overrides(), flags), attempt, at: now(), ..self }
    }
}

impl Opening {
    pub async fn new(program: &Program, call: Call, request: ExecRequest) -> Result<(Journal, Self)> {
        let (host, id) = (call.host.clone(), &program.id);
        let nested = call.caller.nested.as_ref();
        let mut head = None;
        if request.resume.is_some() || nested.is_some_and(|nested| nested.again) {
            head = host.store().await?.journal(id).await?;
        }
        match head {
            Some(head) => Box::pin(Self::claim(program, call, request, head)).await,
            None if request.resume.is_some() => Err(unknown(&host, id)?),
            None if request.uncertain.is_some() => {
                bail!(Invalid, "`uncertain` goes with `resume`; add that or drop it")
            }
            None => {
                let log = Log::new(host.clone(), host.first_head(id, &call.caller, 1)?, 0);
                if !call.settings.executor.journal {
                    log.give_up();
                }
                let past = Past { program_id: id.clone(), attempt: 1, ..Past::default() };
                let journal = Journal::new(log, past, Usage::default());
                let stored = Stored::first(&host, &call.caller, request, 1);
                Ok((
                    journal,
                    Self {
                        call,
                        clock: Vec::new(),
                        ticks: Vec::new(),
                        retractions: Vec::new(),
                        budget_usd: None,
                        stored,
                    },
                ))
            }
        }
    }

    async fn claim(program: &Program, call: Call, request: ExecRequest, seen: JournalHead) -> Result<(Journal, Self)> {
        let (host, id) = (call.host.clone(), &program.id);
        if seen.project != host.project_name()? {
            bail!(Refused, "the program {id} belongs to another project, {}; resume it there", seen.project);
        }
        if !call.caller.is_root() && seen.owner_id.as_ref() != Some(&call.caller.identity.id) {
            bail!(Denied, "the program {id} is not this agent's own, so it cannot resume it");
        }
        if seen.host_id.is_none() && seen.used_at < upkeep::expiry(&call.settings) {
            let days = call.settings.retention.run_days;
            bail!(Refused, "the journal of {id} has expired: retention.runDays is {days}; raise that, or run it anew");
        }
        let store = host.store().await?;
        let head = store.claim_journal(&seen).await?.ok_or_else(|| super::still_running(id))?;
        let opening = Self::read(program, call, request, head.clone(), store).await;
        if opening.is_err() {
            store.release_journal(&head).await?;
        }
        opening
    }

    async fn read(
        program: &Program,
        mut call: Call,
        new: ExecRequest,
        head: JournalHead,
        store: &Store,
    ) -> Result<(Journal, Self)> {
        let (host, id) = (call.host.clone(), &program.id);
        let damaged = |why: &str| error!(Refused, "the journal of {id} is damaged ({why}); run the program anew");
        let (pages, digest) = (store.journal_pages(id).await?, head.digest.clone());
        let page_count = pages.len();
        let history = tokio::task::spawn_blocking(move || History::read(&pages, &digest)).await;
        let mut history = history.map_err(std::io::Error::from)?.map_err(|fault| damaged(&fault.message))?;
        let runs = store.runs_of_program(id).await.map_err(|fault| damaged(&fault.message))?;
        let runs = history.place_runs(runs, store).await?;
        let nested = call.caller.nested.as_ref();
        let is_edited = history.stored.as_ref().is_some_and(|stored| stored.is_edited_by(&new));
        let uncertain = new.uncertain.or(nested.and_then(|nested| nested.uncertain));
        let retractions = history.retract(is_edited, uncertain);
        let ticks = history.ticks.keys().copied().collect();
        let past = Past {
            ticks: history.ticks,
            program_id: id.clone(),
            attempt: head.attempt,
            uncertain,
            changed: if nested.is_some_and(|nested| nested.outdated) { head.attempt } else { 0 },
            index: Index::of(&history.records),
            records: history.records,
            fatal: history.fatal,
            runs,
            ..Past::default()
        };
        let stored = history.stored.ok_or_else(|| damaged("it has no program"))?.renewed(&host, new, head.attempt);
        if let Some(missing) = stored.missing() {
            bail!(Invalid, "{missing} of {id} may hold a credential and was not stored; give it again to resume");
        }
        let cwd = stored.directory(&call).ok_or_else(|| {
            error!(Refused, "{id} ran in {}, which is not here; restore that, or run it anew", stored.cwd.display())
        })?;
        if cwd != call.caller.cwd {
            if host.front.session().is_some() && call.caller.nested.is_none() {
                let cwd = cwd.display();
                bail!(Refused, "{id} ran in {cwd}; resume it from a session there, or with `fabric run --resume {id}`");
            }
            Arc::make_mut(&mut call.caller).cwd = cwd;
        }
        stored.flags.apply(Arc::make_mut(&mut call.settings), program.in_shell());
        let budget_usd = [Some(call.settings.agents.budget_usd), stored.flags.budget_usd].into_iter().flatten();
        let budget_usd = budget_usd.filter(|_| call.caller.is_root()).find(|usd| *usd > 0.0);
        let spent_before = crate::budgets::spent(&host, id).await?;
        let journal = Journal::new(Log::new(host, head, page_count), past, spent_before);
        Ok((journal, Self { call, clock: history.clock, ticks, retractions, budget_usd, stored }))
    }

    pub fn request(&self) -> &ExecRequest {
        &self.stored.request
    }

    pub fn guest_program(&mut self) -> Result<fabric_guest::Program> {
        let request = &self.stored.request;
        Ok(fabric_guest::Program {
            code: code_of(request)?,
            strings: request.strings.clone().unwrap_or_default(),
            memory_limit: self.call.settings.executor.memory_limit_bytes,
            token_budget: request.token_budget,
            seed: self.stored.seed,
            clock: Some(std::mem::take(&mut self.clock)),
            ticks: std::mem::take(&mut self.ticks),
        })
    }

    /// For a program that has passed the check, and so replaces the stored one.
    pub fn begin(self, journal: &Journal) -> Call {
        journal.log.push(Entry::Began(Box::new(self.stored)));
        self.retractions.into_iter().for_each(|entry| journal.log.push(entry));
        self.call
    }
}

impl History {
    fn read(pages: &[String], digest: &str) -> Result<Self> {
        if pages.iter().fold(String::new(), |so_far, page| chain(&so_far, page)) != digest {
            bail!(Failed, "its entries do not match their checksum");
        }
        let mut history = Self::default();
        for line in pages.iter().flat_map(|page| page.lines()) {
            history.add(serde_json::from_str(line)?);
        }
        Ok(history)
    }

    fn add(&mut self, entry: Entry) {
        self.entries += 1;
        match entry {
            Entry::Began(stored) => {
                self.attempts.push((stored.attempt, stored.at));
                self.stored = Some(*stored);
                self.loose_ticks.clear();
                self.rut = None;
            }
            Entry::Clock(readings) => self.clock.extend(readings),
            Entry::Fired(tick) => self.loose_ticks.push((tick, self.entries)),
            Entry::ActedOnTimers => self.ticks.extend(self.loose_ticks.drain(..)),
            Entry::Unfired(ticks) => ticks.iter().for_each(|tick| _ = self.ticks.remove(tick)),
            Entry::Call(key, record) => {
                self.fatal.take_if(|fatal| *fatal == key);
                self.records.insert(key, (self.entries, record));
            }
            Entry::Released(key) => _ = self.records.entry(key).and_modify(|(position, _)| *position = self.entries),
            Entry::Forgotten(key) => _ = self.records.remove(&key),
            Entry::Overwritten(keys) => {
                keys.into_iter()
                    .for_each(|key| _ = self.records.entry(key).and_modify(|(_, record)| record.overwritten = true));
            }
            Entry::Rut(rut) => self.rut = Some(rut),
            Entry::Fatal(key) => self.fatal = Some(key),
        }
    }

    fn retract(&mut self, is_edited: bool, uncertain: Option<Uncertain>) -> Vec<Entry> {
        let retractions = match is_edited {
            // A timer is known only by its length and count, which in another program may mean another race.
            true => vec![Entry::Unfired(self.ticks.keys().copied().collect())],
            false => match self.rut.take() {
                Some(Rut::Observations(keys)) => keys.into_iter().map(Entry::Forgotten).collect(),
                Some(Rut::Source(key)) if uncertain == Some(Uncertain::Retry) => vec![Entry::Forgotten(key)],
                _ => Vec::new(),
            },
        };
        retractions.iter().for_each(|entry| self.add(entry.clone()));
        retractions
    }

    /// A run's own record is its entry, so none is lost. One that has no position yet comes after all that have.
    async fn place_runs(&mut self, mut runs: Vec<StoredRun>, store: &Store) -> Result<HashMap<Key, PastRun>> {
        let unfinished = runs.iter().filter(|run| run.record.finished_at.is_none());
        let mut live_hosts = HashSet::new();
        for host in unfinished.map(|run| run.summary.owner_host_id.clone()).collect::<HashSet<_>>() {
            live_hosts.extend(store.is_alive(&host).await?.then_some(host));
        }
        runs.sort_by_key(|run| run.record.finished_at);
        let place = |StoredRun { record, summary, worktree }| {
            let began = self.attempts.iter().rfind(|(_, at)| *at <= record.started_at);
            let attempt = began.map_or(0, |(attempt, _)| *attempt);
            if self.records.get(&summary.id).is_none_or(|(_, record)| record.attempt < attempt) {
                self.add(Entry::Call(summary.id.clone(), Record::new(attempt, Outcome::Run)));
            }
            let is_alive = record.finished_at.is_none() && live_hosts.contains(&summary.owner_host_id);
            (summary.id, PastRun { record, worktree, attempt, is_alive })
        };
        Ok(runs.into_iter().map(place).collect())
    }
}
