//! Waiting for another process's write lock, without blocking the runtime and without being passed over.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use fabric_api::{Result, bail};

const LIMIT: Duration = Duration::from_secs(5);
/// How long a writer defers to the host ahead of it, which may have been suspended while it waited.
const COURTESY: Duration = Duration::from_millis(20);

/// A writer holds the turnstile until it has the write lock. So the host that has just written cannot take the
/// lock again ahead of one that waits.
pub struct Turn<'a> {
    turnstile: &'a File,
    held: bool,
}

impl<'a> Turn<'a> {
    pub fn at(turnstile: &'a File) -> Self {
        Self { turnstile, held: false }
    }

    pub fn has_come(&mut self, waiting_since: Instant) -> bool {
        self.held = self.held || self.turnstile.try_lock().is_ok();
        self.held || waiting_since.elapsed() > COURTESY
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.held {
            let _ = self.turnstile.unlock();
        }
    }
}

/// Pauses before another try. A lock is usually held for far less than the millisecond that a timer takes.
pub async fn pause(waiting_since: Instant, directory: &Path) -> Result<()> {
    let waited = waiting_since.elapsed();
    if waited < Duration::from_micros(100) {
        tokio::task::yield_now().await;
    } else if waited < Duration::from_millis(3) {
        let _ = tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_micros(50))).await;
    } else if waited < LIMIT {
        tokio::time::sleep(waited / 50).await;
    } else {
        bail!(
            Timeout,
            "another process has kept the store locked for {} s, so nothing was written; \
             resume or end the one that has {} open",
            LIMIT.as_secs(),
            directory.join("store.db").display()
        );
    }
    Ok(())
}
