//! Remembers a runner's models, since listing them takes a process.

use std::time::{Duration, Instant};

use fabric_api::{Model, Result};
use tokio::sync::Mutex;

const LIFETIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Catalog(Mutex<Option<(Instant, Vec<Model>)>>);

impl Catalog {
    /// Callers that come together share one `list`.
    pub async fn get(&self, list: impl Future<Output = Result<Vec<Model>>>) -> Result<Vec<Model>> {
        let mut known = self.0.lock().await;
        match &*known {
            Some((listed, models)) if listed.elapsed() < LIFETIME => Ok(models.clone()),
            _ => Ok(known.insert((Instant::now(), list.await?)).1.clone()),
        }
    }
}
