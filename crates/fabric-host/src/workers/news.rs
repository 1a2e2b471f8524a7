//! One query tells all of a host's followers what has become of their runs.

use std::collections::HashMap;
use std::sync::{Arc, Once};
use std::time::Duration;

use fabric_api::{Millis, Result, RunRecord};
use fabric_store::{DIRECTORY, StoredRun};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::Host;
use crate::upkeep::persist;

/// Bounds the queries of a host in a busy project.
const PAUSE: Duration = Duration::from_millis(20);

/// A resume runs an agent again under its old id, so the start tells the two apart.
type Key = (String, Millis);

pub(super) struct Followers {
    waiting: Mutex<HashMap<Key, mpsc::UnboundedSender<StoredRun>>>,
    relay: Once,
}

impl Default for Followers {
    fn default() -> Self {
        Self { waiting: Mutex::default(), relay: Once::new() }
    }
}

/// A run as it is stored, each time that it has changed.
pub(crate) struct News {
    host: Arc<Host>,
    key: Key,
    pub(super) changes: mpsc::UnboundedReceiver<StoredRun>,
}

impl Drop for News {
    fn drop(&mut self) {
        self.host.remote.followers.waiting.lock().remove(&self.key);
    }
}

impl Host {
    /// Call it before the job is stored, or news could be missed.
    pub(crate) fn news_of(&self, run: &RunRecord) -> News {
        let (followers, key) = (&self.remote.followers, (run.handle.id.clone(), run.started_at));
        let (sender, changes) = mpsc::unbounded_channel();
        followers.waiting.lock().insert(key.clone(), sender);
        followers.relay.call_once(|| self.spawn(relay(self.arc())));
        News { host: self.arc(), key, changes }
    }
}

async fn relay(host: Arc<Host>) -> Result<()> {
    let (store, waiting) = (host.store().await?, &host.remote.followers.waiting);
    let (mut rung, mut seen) = (persist(|| store.watch(DIRECTORY)).await, 0);
    loop {
        if !waiting.lock().is_empty() {
            for (revision, run) in persist(|| store.job_news(seen)).await {
                seen = revision;
                if let Some(follower) = waiting.lock().get(&(run.summary.id.clone(), run.summary.started_at)) {
                    _ = follower.send(run);
                }
            }
        }
        tokio::time::sleep(PAUSE).await;
        rung.changed().await;
    }
}
