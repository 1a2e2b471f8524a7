//! One reader of the event log for all of a host's actors. It wakes those that an event is for, which then fetch it.

use std::collections::HashSet;
use std::sync::Arc;

use fabric_api::Result;
use fabric_store::EVENTS;

use crate::Host;
use crate::upkeep::persist;

/// Once in this many events every actor moves its cursor, so that a quiet one does not hold up pruning.
const CATCH_UP_EVERY: i64 = 4096;

/// Starts the reader unless it runs. It notices every event after this call.
pub(super) async fn follow(host: &Arc<Host>) -> Result<()> {
    let start = || async {
        let (host, store) = (host.clone(), host.store().await?.clone());
        let mut published = store.watch(EVENTS).await?;
        let mut position = store.last_sequence().await?;
        host.clone().spawn(async move {
            loop {
                let events = persist(|| store.event_addresses(position)).await;
                let Some(&(last, ..)) = events.last() else {
                    published.changed().await;
                    continue;
                };
                let wakes_all = last / CATCH_UP_EVERY > position / CATCH_UP_EVERY;
                let topics: HashSet<&String> = events.iter().map(|(_, topic, _)| topic).collect();
                let addressed: HashSet<&String> = events.iter().filter_map(|(.., to)| to.as_ref()).collect();
                for (id, worker) in host.actors.workers.lock().iter() {
                    let is_addressed = addressed.contains(id) || addressed.contains(&worker.name);
                    if wakes_all || is_addressed || worker.topics.iter().any(|topic| topics.contains(topic)) {
                        worker.has_events();
                    }
                }
                position = last;
                tokio::task::yield_now().await;
            }
        });
        Ok(())
    };
    host.actors.topics.get_or_try_init(start).await.copied()
}
