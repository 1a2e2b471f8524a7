//! Remembers what a runner has said of its models, since asking takes a process.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabric_api::Result;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

const LIFETIME: Duration = Duration::from_secs(60);

type Answer<V> = Arc<OnceCell<V>>;

pub struct Memo<K, V>(Mutex<HashMap<K, (Instant, Answer<V>)>>);

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// Callers that come together share one `ask`.
    pub async fn get(&self, key: K, ask: impl Future<Output = Result<V>>) -> Result<V> {
        let answer = {
            let mut known = self.0.lock();
            known.retain(|_, (asked, _)| asked.elapsed() < LIFETIME);
            known.entry(key).or_insert_with(|| (Instant::now(), Arc::default())).1.clone()
        };
        answer.get_or_try_init(|| ask).await.cloned()
    }

    pub fn forget(&self) {
        self.0.lock().clear();
    }
}
