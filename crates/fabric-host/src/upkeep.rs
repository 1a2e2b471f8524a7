//! Retention, and what dead hosts left behind.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Millis, ParticipantKind, Result, now};

use crate::dispatch::Call;
use crate::worktrees::Worktree;
use crate::{Host, participants, runs};

const DAY: Millis = 86_400_000;
/// How long after its last activity a root whose host is gone can still be listed.
const STALE_FOR: Millis = DAY / 24;
/// Old events are pruned once in this many.
const PRUNE_EVERY: i64 = 4096;
/// Keeps upkeep out of the way of a session's first program, and out of most commands altogether.
const DELAY: Duration = Duration::from_millis(500);

/// Runs once in each root's host.
pub(crate) async fn tidy(host: Arc<Host>) -> Result<()> {
    tokio::time::sleep(DELAY).await;
    let (store, settings) = (host.store().await?, host.settings()?);
    for mut who in participants::directory(&host).await? {
        if who.stale && who.kind == ParticipantKind::Root && who.updated_at < now() - STALE_FOR {
            who.finished_at = Some(who.updated_at);
            store.update_participant(&who).await?;
        } else if who.stale && who.kind == ParticipantKind::Agent {
            runs::load(&host, &who.id).await?;
        }
    }
    let before = expiry(&settings);
    store.forget_journals(before).await?;
    forget_runs(&host, before).await?;
    store.prune_roots(before).await?;
    store.prune_letters(before).await?;
    store.prune_shared_files(before).await?;
    store.prune_events(settings.retention.events).await?;
    let project = host.config.project();
    let mut expired = [older(project.outputs_dir(), before).await, older(project.forks_dir(), before).await].concat();
    // A run that another machine has forgotten leaves its log here.
    if store.is_shared() {
        for log in older(project.logs_dir(), before).await {
            if store.run(&log.file_stem().unwrap_or_default().to_string_lossy()).await?.is_none() {
                expired.push(log);
            }
        }
    }
    _ = tokio::task::spawn_blocking(|| expired.into_iter().for_each(|file| _ = std::fs::remove_file(file))).await;
    Ok(())
}

/// What was last used before this is no longer kept.
pub(crate) fn expiry(settings: &fabric_api::settings::Settings) -> Millis {
    now() - DAY * Millis::from(settings.retention.run_days)
}

async fn forget_runs(host: &Host, before: Millis) -> Result<()> {
    let store = host.store().await?;
    let mut cursor = String::new();
    loop {
        let expired = store.expired_runs(before, &cursor).await?;
        let has_worktree = |json: &str| serde_json::from_str(json).is_ok_and(|tree: Worktree| tree.path.exists());
        let ids: Vec<String> = (expired.iter())
            .filter(|(_, worktree)| !worktree.as_deref().is_some_and(has_worktree))
            .map(|(id, _)| id.clone())
            .collect();
        for id in &ids {
            _ = tokio::fs::remove_file(host.config.project().log_file(id)).await;
        }
        store.forget_runs(&ids, before).await?;
        let Some((last, _)) = expired.last() else { return Ok(()) };
        cursor.clone_from(last);
    }
}

/// The files in `directory` that were last written before `before`.
async fn older(directory: PathBuf, before: Millis) -> Vec<PathBuf> {
    let cutoff = std::time::UNIX_EPOCH + Duration::from_millis(before.max(0) as u64);
    let is_old = move |file: &PathBuf| file.metadata().and_then(|found| found.modified()).is_ok_and(|at| at < cutoff);
    let list =
        move || directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_old).collect();
    tokio::task::spawn_blocking(list).await.unwrap_or_default()
}

/// Bounds the history while a session goes on publishing.
pub(crate) fn after_event(call: &Call, sequence: i64) {
    if sequence % PRUNE_EVERY == 0 {
        let (host, keep) = (call.host.clone(), call.settings.retention.events);
        call.host.spawn(async move { host.store().await?.prune_events(keep).await.map(drop) });
    }
}

/// Repeats a background step until the store, which may be locked or restarting, takes it.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(mut step: impl FnMut() -> F) -> T {
    loop {
        match step().await {
            Ok(done) => return done,
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}
