//! `fabric worker`: claims jobs while it has free places.

use std::sync::Arc;

use fabric_api::Result;
use fabric_api::text::word;
use fabric_store::Store;
use futures::future::join_all;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::job::{self, ANY, LEVELS};
use super::shared_store::fenced;
use super::take::take;
use crate::Host;
use crate::dispatch::Call;
use crate::upkeep::persist;

/// The most jobs that one transaction claims.
const BATCH: usize = 256;

pub struct Worker {
    call: Call,
    /// How runs name it: its machine and process.
    pub name: String,
    pub labels: Vec<String>,
    draining: CancellationToken,
    tell: fn(&str),
}

impl Worker {
    /// `tell` gets a line whenever a run starts or ends.
    pub async fn join(host: &Host, mut labels: Vec<String>, tell: fn(&str)) -> Result<Self> {
        host.config.settle_trust().await?;
        labels.push(ANY.into());
        labels.sort();
        labels.dedup();
        let call = host.call_by(host.caller())?;
        job::check(&call, "a worker", &labels).await?;
        let name = format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), std::process::id());
        Ok(Self { call, name, labels, draining: CancellationToken::new(), tell })
    }

    pub fn places(&self) -> usize {
        self.call.settings.agents.max_concurrent
    }

    /// Has [`Self::serve`] take nothing more, and return once its runs have ended.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    /// Runs that are still going when the host shuts down go to another worker.
    pub async fn serve(&self) -> Result<()> {
        let store = self.call.host.store().await?;
        tokio::select! {
            _ = join_all((0..LEVELS).map(|level| self.serve_level(store, level))) => Ok(()),
            () = store.died(store.host_id()) => Err(fenced()),
        }
    }

    async fn serve_level(&self, store: &Store, level: u64) {
        let places = Arc::new(Semaphore::new(self.places()));
        let queues = self.labels.iter().map(|label| self.serve_queue(store, job::queue(label, level), &places));
        join_all(queues).await;
        _ = places.acquire_many(self.places() as u32).await;
    }

    /// A claim is never cancelled, or its jobs would be this worker's and not run.
    async fn serve_queue(&self, store: &Store, queue: String, places: &Arc<Semaphore>) -> Option<()> {
        let mut posted = self.draining.run_until_cancelled(persist(|| store.watch_jobs(&queue))).await?;
        loop {
            let work_and_place = async {
                while !persist(|| store.has_jobs(&queue)).await {
                    posted.changed().await;
                }
                places.clone().acquire_owned().await
            };
            let first = self.draining.run_until_cancelled(work_and_place).await?.ok()?;
            let more = std::iter::from_fn(|| places.clone().try_acquire_owned().ok());
            let free: Vec<OwnedSemaphorePermit> = [first].into_iter().chain(more).take(BATCH).collect();
            let claims = persist(|| store.claim_jobs(&queue, free.len(), &self.name)).await;
            for (claim, place) in claims.into_iter().zip(free) {
                let (who, tell) = (format!("{} ({})", claim.run.summary.name, claim.run.summary.id), self.tell);
                tell(&format!("{who}: taken"));
                let driving = take(&self.call, claim);
                tokio::spawn(async move {
                    let record = driving.await;
                    let error = record.error.map(|error| format!(": {error}")).unwrap_or_default();
                    tell(&format!("{who}: {}{error}", word(&record.handle.status)));
                    drop(place);
                });
            }
        }
    }
}
