//! How a run ends: by its driver, or by whoever finds that its host has died.

use fabric_api::actions::lifecycle::Lifecycle;
use fabric_api::text::{head, word};
use fabric_api::{DeliverAs, LogEvent, Notice, Participant, Result, RunRecord, RunStatus, error, now};
use fabric_store::{Occurrence, StoredRun, run_notice_id};
use serde_json::Value;

use super::PROGRAM_RUNNER;
use super::driver::{Driver, status_after};
use super::handle::summarize;
use crate::worktrees::Worktree;
use crate::{Host, budgets, participants, resident};

impl Host {
    /// Ends the agents and processes that a participant's programs started in this host.
    pub(crate) async fn end_started_by(&self, id: &str) {
        self.runs.stop_where("its parent ended", |run| run.parent_id.as_deref() == Some(id)).await;
        self.tools.sweep(id).await;
    }
}

impl Driver {
    /// Nobody sees the outcome before the child's processes are gone, its work is committed and its cost is stored.
    pub async fn end(mut self: Box<Self>, result: Result<Option<Value>>) {
        self.close_inbox();
        let goes_on = result.is_ok() && self.plan.activation.is_some();
        if goes_on {
            self.keep_conversation();
        }
        if let Some(conversation) = self.conversation.take() {
            conversation.close().await;
        }
        if self.plan.recursive && !goes_on {
            self.call.host.end_started_by(self.source()).await;
        }
        self.place = None;
        let mut record = self.run.record();
        match result {
            Ok(value) => (record.handle.status, record.value) = (RunStatus::Completed, value),
            Err(error) => (record.handle.status, record.error) = (status_after(&error), Some(error.message)),
        }
        if let (Some(error), unread @ 1..) = (&mut record.error, self.queues.unread()) {
            error.push_str(&format!(" ({unread} queued message(s) never reached it)"));
        }
        commit_work(&mut record, self.plan.worktree.as_deref()).await;
        Box::pin(self.send_home(&mut record)).await;
        self.note(LogEvent::End { status: record.handle.status, error: record.error.clone() });
        if let Some(pane) = self.pane.take() {
            pane.close().await;
        }
        let host = self.call.host.clone();
        if let Some(fault) = &self.log.fault {
            host.front.warn(&format!("the log of {} is incomplete: {fault}", self.plan.name));
        }
        record.budget = budgets::summary(&host, &self.plan.limits).await.unwrap_or_default();
        close(&mut record);
        // A result that cannot be stored stays in memory, where this session still finds it.
        match self.store(&record).await {
            Ok(()) => host.runs.forget(self.run.id()),
            Err(fault) => host.front.warn(&format!("the result of {} could not be stored: {fault}", self.plan.name)),
        }
        self.publish(record).await;
    }

    /// Late senders get their error now, not after the child's exit.
    pub fn close_inbox(&mut self) {
        self.inbox.close();
        while self.inbox.try_recv().is_ok() {}
    }

    /// Gives the outcome to those in this host who wait for it.
    pub async fn publish(&mut self, record: RunRecord) {
        if let Some(program) = &self.call.program {
            program.journal.get().iter().for_each(|journal| journal.note_agent_end(&record));
            program.count_end(record.handle.status);
        }
        self.run.0.record.send_replace(record);
        self.call.host.changed();
        self.tell_parent().await;
    }

    async fn store(&mut self, record: &RunRecord) -> Result<()> {
        let (host, summary) = (&self.call.host, summarize(&self.run.0.entry, record));
        let store = host.store().await?;
        if self.plan.activation.is_some() {
            let (status, source) = (record.handle.status, self.source().to_owned());
            if let Some(event) = Lifecycle::of_outcome(status) {
                let run = Some((record.handle.id.clone(), status));
                host.recorder.occurrence(Occurrence { source, event, at: record.updated_at, run, data: None });
            }
            return host.recorder.save(store).await;
        }
        // A worker that closes leaves its runs to another.
        if self.plan.taken.is_some() && host.is_closing() && record.handle.status != RunStatus::Completed {
            return host.recorder.save(store).await;
        }
        let worktree = self.plan.worktree.as_ref().map(serde_json::to_value).transpose()?;
        // A session that is closing stops its own children, which is no news to it.
        let announced =
            self.run.is_spawned() && self.call.caller.is_root() && (host.is_resident() || !host.is_closing());
        let notice = announced.then(|| notice(&summary, record, self.call.settings.executor.max_output_chars));
        host.recorder.ending(StoredRun { record: record.clone(), summary, worktree }, notice);
        host.recorder.save(store).await
    }

    /// A parent that is itself a child has no inbox of notices, so it gets a follow-up if it is still there.
    async fn tell_parent(&mut self) {
        let call = &self.call;
        if call.caller.is_root() || !call.settings.agents.notify_on_complete || self.run.is_awaited() {
            return;
        }
        if let Some(program) = &call.program {
            program.given_up.cancelled().await;
        }
        if !self.run.is_awaited() {
            let Notice { text, .. } =
                notice(&self.run.summary(), &self.run.record(), call.settings.executor.max_output_chars);
            let text = format!("[Fabric] Your agent {} ({}): {text}", self.plan.name, self.run.id());
            _ = participants::send(call, &call.caller.identity.id, DeliverAs::FollowUp, text, None).await;
        }
    }
}

pub(super) fn close(record: &mut RunRecord) {
    (record.current_tool, record.waiting) = (None, None);
    (record.updated_at, record.finished_at) = (now(), Some(now()));
}

async fn commit_work(record: &mut RunRecord, worktree: Option<&Worktree>) {
    let Some(worktree) = worktree.filter(|tree| tree.path.exists()) else { return };
    match Box::pin(worktree.commit(&record.handle.name)).await {
        Ok(changes) => record.changes = Some(changes),
        Err(fault) => {
            blame(record, format!("its work is in {}, but could not be committed: {fault}", worktree.path.display()))
        }
    }
}

/// Adds a fault that came after the run's own outcome.
pub(crate) fn blame(record: &mut RunRecord, fault: String) {
    record.error = Some(record.error.take().map_or(fault.clone(), |first| format!("{first}; {fault}")));
    if record.handle.status == RunStatus::Completed {
        record.handle.status = RunStatus::Failed;
    }
}

/// Gives a record the progress that its entry in the directory shows.
pub(crate) fn catch_up(record: &mut RunRecord, summary: &Participant) {
    let handle = &mut record.handle;
    handle.status = serde_json::from_value(summary.status.as_str().into()).unwrap_or(handle.status);
    handle.runner = serde_json::from_value(summary.runner.as_str().into()).unwrap_or(handle.runner);
    (handle.model, handle.worker) = (summary.model.clone(), summary.worker.clone());
    record.running_at = summary.running_at;
    (record.turns, record.tool_calls) = (summary.turns.unwrap_or_default(), summary.tool_calls.unwrap_or_default());
    (record.usage, record.updated_at) = (summary.usage.unwrap_or_default(), summary.updated_at);
    (record.current_tool, record.waiting) = (summary.current_tool.clone(), summary.waiting);
}

pub(super) fn notice(summary: &Participant, record: &RunRecord, max_chars: usize) -> Notice {
    let id = &summary.id;
    let answer = record.value.as_ref().map_or(record.text.clone(), Value::to_string);
    let shown = head(&answer, max_chars);
    let mut text = format!("The run ended as {}", word(&record.handle.status));
    text += &record.error.as_ref().map_or(".".into(), |error| format!(": {error}"));
    text += &format!("\n\n{shown}");
    if shown.len() < answer.len() {
        text += &format!("\n\n[This is only the start. agents.wait({{ id: \"{id}\" }}) gives the whole text.]");
    }
    Notice {
        id: run_notice_id(summary),
        from: summary.identity(),
        text: text.trim_end().into(),
        data: None,
        deliver_as: DeliverAs::FollowUp,
        trigger_turn: true,
        held_by: summary.program_id.clone(),
    }
}

pub(crate) async fn load_stored(host: &Host, id: &str) -> Result<StoredRun> {
    let store = host.store().await?;
    let missing = || error!(NotFound, "there is no agent `{id}`; agents.list() gives this session's");
    let mut run = store.run(id).await?.ok_or_else(missing)?;
    if run.summary.finished_at.is_some() {
        return Ok(run);
    }
    let (record, summary) = (&mut run.record, &run.summary);
    catch_up(record, summary);
    if store.is_alive(&summary.owner_host_id).await? {
        return Ok(run);
    }
    if summary.worker.is_some() && store.requeue_job(id, &summary.owner_host_id).await? {
        return Box::pin(load_stored(host, id)).await;
    }
    if summary.runner == PROGRAM_RUNNER {
        resident::revive_orphans(host).await?;
        if resident::is_detached(host, id).await? {
            return store.run(id).await?.ok_or_else(missing);
        }
        for question in store.questions().await?.iter().filter(|asked| asked.program_id.as_deref() == Some(id)) {
            store.close_question(&question.id, None).await?;
        }
    }
    record.handle.status = RunStatus::Failed;
    let cause = if summary.worker.is_some() { "two workers in turn were lost" } else { "its host died" };
    record.error = Some(format!("{cause} before it finished; its log has what it had done"));
    let worktree: Option<Worktree> = run.worktree.clone().map(serde_json::from_value).transpose()?;
    commit_work(record, worktree.as_ref()).await;
    close(record);
    run.summary = summarize(summary, record);
    // Whoever resumes that session is told, but is not made to spend a turn on it. A lost worker leaves it running.
    let notice = Notice { trigger_turn: run.summary.worker.is_some(), ..notice(&run.summary, &run.record, 0) };
    let of_main = run.summary.parent_id.as_ref() == Some(&run.summary.root_id);
    store.end_run(&run, of_main.then_some(&notice)).await?;
    Box::pin(load_stored(host, id)).await
}

/// A run as it stands, in any host. If that host has died, this gives the run its end.
pub(crate) async fn load(host: &Host, id: &str) -> Result<RunRecord> {
    let Some(run) = host.runs.get(id) else { return Ok(Box::pin(load_stored(host, id)).await?.record) };
    Ok(RunRecord { budget: budgets::summary(host, &run.0.limits).await?, ..run.record() })
}
