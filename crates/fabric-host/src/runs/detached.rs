//! A detached program as a run, so that it is listed, waited for, stopped, logged and announced like a spawned agent.

use std::sync::Arc;

use fabric_api::{
    Capability, LogEvent, Participant, ParticipantKind, ProgramStatus, Residency, Result, RunHandle, RunRecord,
    RunStatus,
};
use fabric_store::{NewRun, StoredRun};
use parking_lot::Mutex;

use super::Run;
use super::ending::{close, notice};
use super::handle::summarize;
use super::log::{self, Log};
use crate::dispatch::Call;
use crate::redact::redact;
use crate::resident::{Assignment, Duty};
use crate::{Host, Program, ProgramOptions, format_value};

/// The `runner` of a detached program's entry in the directory.
pub(crate) const PROGRAM_RUNNER: &str = "program";

const STOPPED: &str = "its program was stopped";

/// Starts the program in this host, unless another host has claimed it first.
pub(crate) async fn start_detached(host: &Host, Assignment { job, request, former }: Assignment) -> Result<()> {
    let (call, store, id) = (host.call_by(host.caller())?, host.store().await?, &job.id);
    if !store.claim_detached(id, former.as_deref(), &job).await? {
        return Ok(());
    }
    let file = host.config.project().log_file(id);
    host.fetch_log(&file).await;
    let log = Arc::new(Mutex::new(Log::new(host, file)));
    let printed = log.clone();
    let on_print = move |text: &str| printed.lock().append(&log::entry(LogEvent::Notice { text: text.into() }));
    let program = host.program(request, ProgramOptions { on_print: Some(Box::new(on_print)), in_shell: true });
    let earlier = store.run(id).await?.map(|run| run.record.handle.name);
    let handle = RunHandle {
        id: id.clone(),
        name: program.activity().name.or(earlier).unwrap_or_else(|| format!("program-{}", &id[..6])),
        status: RunStatus::Running,
        runner: call.default_runner(None),
        cwd: call.caller.cwd.display().to_string(),
        residency: Some(Residency::Durable),
        ..RunHandle::default()
    };
    let record = RunRecord::new(handle, String::new());
    let entry = Participant {
        id: id.clone(),
        kind: ParticipantKind::Agent,
        name: record.handle.name.clone(),
        root_id: call.caller.root_id.clone(),
        parent_id: Some(call.caller.root_id.clone()),
        owner_host_id: host.id.clone(),
        owner_identity_id: call.caller.root_id.clone(),
        residency: record.handle.residency,
        runner: PROGRAM_RUNNER.into(),
        transport: "host".into(),
        capabilities: vec![Capability::Stop, Capability::Fabric],
        started_at: record.started_at,
        ..Participant::default()
    };
    let (run, _) = Run::new(entry, record.clone(), Arc::default(), true);
    let announce = call.settings.agents.notify_on_complete;
    store
        .create_run(NewRun {
            record: &record,
            summary: &run.summary(),
            worktree: None,
            announce,
            again: true,
            quotas: &[],
            job: None,
        })
        .await?;
    host.runs.add(&run);
    host.spawn(drive(call, program, run, log, host.duty()));
    Ok(())
}

async fn drive(call: Call, program: Arc<Program>, run: Run, log: Arc<Mutex<Log>>, _duty: Duty) -> Result<()> {
    let host = &call.host;
    let mut finishing = std::pin::pin!(program.run_with_spawned(|_| {}));
    let outcome = tokio::select! {
        outcome = &mut finishing => outcome,
        () = run.0.stopped.cancelled() => {
            program.abort_with_spawned(STOPPED);
            tokio::join!(finishing, host.stop_job_actors()).0
        }
    };
    let (report, mut record) = (outcome.report, run.record());
    record.handle.status = match report.status {
        _ if run.0.stopped.is_cancelled() => RunStatus::Stopped,
        ProgramStatus::Completed => RunStatus::Completed,
        _ => RunStatus::Failed,
    };
    record.text = report.value.as_ref().map(|value| format_value(value, outcome.format)).unwrap_or_default();
    let error = report.error.map(|error| redact(&error).into_owned());
    let error = error.or_else(|| run.0.stopped.is_cancelled().then(|| STOPPED.into()));
    (record.value, record.error, record.usage, record.agents) =
        (report.value, error, report.usage, Some(report.agents));
    close(&mut record);
    // A host that is told to exit, as at a shutdown, leaves the program to the next one.
    let stored = if host.is_closing() { Ok(()) } else { store_end(&call, &run, &record, &log).await };
    host.runs.forget(run.id());
    run.0.record.send_replace(record);
    stored
}

async fn store_end(call: &Call, run: &Run, record: &RunRecord, log: &Mutex<Log>) -> Result<()> {
    let answer = LogEvent::Assistant { text: record.text.clone(), thinking: None, usage: record.usage };
    for event in [answer, LogEvent::End { status: record.handle.status, error: record.error.clone() }] {
        log.lock().append(&log::entry(event));
    }
    let (store, summary) = (call.host.store().await?, summarize(&run.0.entry, record));
    call.host.recorder.save(store).await?;
    let notice = notice(&summary, record, call.settings.executor.max_output_chars);
    store.end_run(&StoredRun { record: record.clone(), summary, worktree: None }, Some(&notice)).await.map(drop)
}
