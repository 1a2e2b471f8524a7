//! Topics and versioned keys: what programs may name and store.

use std::time::Duration;

use fabric_api::actions::mesh::{Delete, Deleted, Get, List, Members, Publish, Put, Read, Wait, WhoAmI};
use fabric_api::text::clip;
use fabric_api::{Identity, MeshEntry, MeshEvent, Participant, Result, bail};
use fabric_store::{LIFECYCLE_TOPIC, Store};
use serde::Serialize;

use crate::dispatch::{Call, Perform};
use crate::upkeep;

const RESERVED_KEYS: [&str; 4] = ["topology/", "sessions/", "actors/", "residency/"];
const RESERVED_TOPICS: [&str; 2] = [LIFECYCLE_TOPIC, "fabric.actor.host-event"];
const DEFAULT_PAGE: usize = 100;

impl Call {
    /// The store, for what the `mesh.enabled` setting switches off.
    pub async fn mesh(&self) -> Result<&Store> {
        if !self.settings.mesh.enabled {
            bail!(Refused, "this needs the mesh, which is off; set mesh.enabled to true in fabric.json");
        }
        self.host.store().await
    }

    /// Refuses an event, value or message that is over the limit.
    pub fn check_size(&self, what: &str, content: &impl Serialize) -> Result<()> {
        let (size, limit) = (serde_json::to_vec(content)?.len(), self.settings.mesh.max_event_bytes);
        if size > limit {
            bail!(
                Invalid,
                "the {what} has {size} bytes, over the limit of {limit}; \
                 put it in a file and send the path, or raise mesh.maxEventBytes"
            );
        }
        Ok(())
    }

    fn page_size(&self, limit: Option<usize>) -> usize {
        limit.unwrap_or(DEFAULT_PAGE).min(self.settings.mesh.max_read_events)
    }
}

fn check_name(what: &str, name: &str, max: usize) -> Result<()> {
    let well_formed = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:/-".contains(&byte));
    if !well_formed || name.len() > max {
        bail!(
            Invalid,
            "the {what} {:?} is not valid: use at most {max} letters, digits and `._:/-`, with a letter or digit first",
            clip(name, 300)
        );
    }
    Ok(())
}

pub(crate) fn check_topic(topic: &str) -> Result<()> {
    check_name("topic", topic, 128)
}

pub(crate) fn is_reserved_topic(topic: &str) -> bool {
    topic.starts_with("fabric.control.") || RESERVED_TOPICS.contains(&topic)
}

fn check_writable_key(key: &str) -> Result<()> {
    if let Some(prefix) = RESERVED_KEYS.iter().find(|prefix| key.starts_with(**prefix)) {
        bail!(Denied, "the key {key} is reserved, as is all of {prefix}; choose another prefix");
    }
    check_name("key", key, 256)
}

impl Perform for WhoAmI {
    async fn perform(self, call: &Call) -> Result<Identity> {
        call.mesh().await?;
        Ok(call.caller.identity.clone())
    }
}

impl Perform for Members {
    async fn perform(self, call: &Call) -> Result<Vec<Participant>> {
        call.mesh().await?;
        self.0.perform(call).await
    }
}

impl Perform for Publish {
    async fn reaches_out(&self, _: &Call) -> bool {
        true
    }

    async fn perform(self, call: &Call) -> Result<MeshEvent> {
        check_topic(&self.topic)?;
        if is_reserved_topic(&self.topic) {
            bail!(Denied, "the topic {} is reserved; choose one outside `fabric.`", self.topic);
        }
        if self.to.as_ref().is_some_and(|to| to.len() > 256) {
            bail!(Invalid, "`to` is over 256 bytes long; give a participant's id or name");
        }
        call.check_size("event", &self)?;
        let event = call.mesh().await?.publish(&call.caller.identity, self).await?;
        upkeep::after_event(call, event.sequence);
        Ok(event)
    }
}

impl Perform for Read {
    async fn perform(mut self, call: &Call) -> Result<Vec<MeshEvent>> {
        self.topic.as_deref().map_or(Ok(()), check_topic)?;
        self.limit = Some(call.page_size(self.limit));
        call.mesh().await?.events(&self).await
    }
}

impl Perform for Wait {
    async fn perform(self, call: &Call) -> Result<Option<MeshEvent>> {
        self.topic.as_deref().map_or(Ok(()), check_topic)?;
        let store = call.mesh().await?;
        let after = match self.after {
            Some(after) => after,
            None => store.last_sequence().await?,
        };
        let next = Read { after: Some(after), topic: self.topic, to: self.to, limit: Some(1) };
        let mut published = store.watch_events(&next).await?;
        let timeout = Duration::from_millis(self.timeout_ms.unwrap_or(call.settings.agents.timeout_ms));
        let mut expiry = std::pin::pin!(tokio::time::sleep(timeout));
        loop {
            if let Some(event) = store.events(&next).await?.pop() {
                return Ok(Some(event));
            }
            tokio::select! {
                () = published.changed() => {}
                () = &mut expiry => return Ok(None),
            }
        }
    }
}

impl Perform for Get {
    async fn perform(self, call: &Call) -> Result<Option<MeshEntry>> {
        check_name("key", &self.key, 256)?;
        call.mesh().await?.get(&self.key).await
    }
}

impl Perform for Put {
    async fn perform(self, call: &Call) -> Result<MeshEntry> {
        check_writable_key(&self.key)?;
        call.check_size("value", &self.value)?;
        call.mesh().await?.put(&call.caller.identity, self).await
    }
}

impl Perform for Delete {
    async fn perform(self, call: &Call) -> Result<Deleted> {
        check_writable_key(&self.key)?;
        call.mesh().await?.delete(self).await
    }
}

impl Perform for List {
    async fn perform(self, call: &Call) -> Result<Vec<MeshEntry>> {
        let (prefix, after) = (self.prefix.unwrap_or_default(), self.after.unwrap_or_default());
        call.mesh().await?.entries(&prefix, &after, call.page_size(self.limit)).await
    }
}
