//! Providers that have asked us to slow down. A pause lifts by itself.

use std::collections::HashMap;
use std::time::Duration;

use fabric_api::Runner;
use parking_lot::Mutex;
use tokio::time::Instant;

const LONGEST: Duration = Duration::from_secs(7 * 86_400);

#[derive(Default)]
pub(super) struct Pauses(Mutex<HashMap<String, Instant>>);

pub(super) fn provider(runner: Runner, model: Option<&str>) -> String {
    model.and_then(|key| key.split_once('/')).map_or(fabric_api::text::word(&runner), |(provider, _)| provider.into())
}

impl Pauses {
    pub fn pause(&self, provider: String, duration: Duration) {
        let until = Instant::now() + duration.min(LONGEST);
        self.0.lock().entry(provider).and_modify(|known| *known = until.max(*known)).or_insert(until);
    }

    pub fn until(&self, provider: &str) -> Option<Instant> {
        self.0.lock().get(provider).copied().filter(|until| *until > Instant::now())
    }
}
