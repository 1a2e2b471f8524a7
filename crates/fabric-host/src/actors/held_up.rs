//! A wait for an agent, noted in the store so that the agent's ask of whoever waits is refused and does not hang.

use fabric_api::{Result, new_id};
use fabric_store::Store;

use crate::Host;
use crate::dispatch::Call;

pub(crate) struct HeldUp<'a> {
    host: &'a Host,
    store: &'a Store,
    id: String,
}

impl<'a> HeldUp<'a> {
    pub async fn by(call: &'a Call, agent_id: &str) -> Result<Option<Self>> {
        let Some(waiter) = call.caller.waiter() else { return Ok(None) };
        let held_up = Self { host: &call.host, store: call.host.store().await?, id: new_id() };
        held_up.store.begin_wait(&held_up.id, agent_id, waiter).await?;
        Ok(Some(held_up))
    }
}

impl Drop for HeldUp<'_> {
    fn drop(&mut self) {
        let (store, id) = (self.store.clone(), std::mem::take(&mut self.id));
        self.host.actors.tasks.spawn(async move { store.end_wait(&id).await });
    }
}
