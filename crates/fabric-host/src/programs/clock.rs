//! A program's running time, which stands still while the program waits for an agent, an event or a person.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Clock(watch::Sender<State>);

#[derive(Clone, Copy, Default)]
struct State {
    limit: Duration,
    used: Duration,
    running_since: Option<Instant>,
    pauses: usize,
}

pub(crate) struct Paused<'a>(&'a Clock);

impl Clock {
    pub fn start(&self, limit: Duration) {
        self.0.send_replace(State { limit, running_since: Some(Instant::now()), ..State::default() });
    }

    pub fn raise_limit(&self, at_least: Duration) {
        self.0.send_modify(|state| state.limit = state.limit.max(at_least));
    }

    pub fn pause(&self) -> Paused<'_> {
        self.0.send_modify(|state| {
            state.pauses += 1;
            state.used += state.running_since.take().map_or(Duration::ZERO, |since| since.elapsed());
        });
        Paused(self)
    }

    /// Gives the limit once it is used up.
    pub async fn expired(&self) -> Duration {
        let mut changes = self.0.subscribe();
        loop {
            let State { limit, used, running_since, .. } = *changes.borrow_and_update();
            let left = running_since.map_or(Duration::MAX, |since| limit.saturating_sub(used + since.elapsed()));
            if tokio::time::timeout(left, changes.changed()).await.is_err() {
                return limit;
            }
        }
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| {
            state.pauses -= 1;
            state.running_since = (state.pauses == 0).then(Instant::now);
        });
    }
}
