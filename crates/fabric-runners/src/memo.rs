//! Remembers what a runner has said of its models, since asking takes a process.

use std::time::{Duration, Instant};

use fabric_api::Result;
use tokio::sync::Mutex;

const LIFETIME: Duration = Duration::from_secs(60);

/// Holds the answer for the last key.
pub struct Memo<K, V>(Mutex<Option<(K, Instant, V)>>);

impl<K: PartialEq, V: Clone> Memo<K, V> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Callers that come together share one `ask`.
    pub async fn get(&self, key: K, ask: impl Future<Output = Result<V>>) -> Result<V> {
        let mut known = self.0.lock().await;
        match &*known {
            Some((of, asked, answer)) if *of == key && asked.elapsed() < LIFETIME => Ok(answer.clone()),
            _ => Ok(known.insert((key, Instant::now(), ask.await?)).2.clone()),
        }
    }

    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}
