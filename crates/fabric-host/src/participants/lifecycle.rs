//! Lifecycle subscriptions: which events are wanted, and how those of this host's participants reach the store.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use fabric_api::actions::lifecycle::{Lifecycle, Subscribe, Subscription, Subscriptions, Unsubscribe, Unsubscribed};
use fabric_api::text::word;
use fabric_api::{DeliverAs, Result, Usage, bail, new_id, now};
use fabric_store::{Occurrence, SUBSCRIPTIONS};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{find, forward};
use crate::dispatch::{Call, Perform};
use crate::upkeep::persist;
use crate::{Host, Observer, SessionEvent};

/// The events that somebody has subscribed to, by source, so that any other costs a look-up and no more.
#[derive(Default)]
pub(crate) struct Wanted {
    events: Mutex<HashMap<String, HashSet<Lifecycle>>>,
    relays: Mutex<HashMap<Lifecycle, Observer>>,
    refreshing: tokio::sync::Mutex<()>,
    followed: tokio::sync::OnceCell<()>,
}

impl Host {
    /// Tells the subscribers, if there are any, of something that has happened to one of this host's participants.
    pub(crate) fn announce(&self, source: &str, event: Lifecycle, data: impl FnOnce() -> Option<Value>) {
        if self.wanted.events.lock().get(source).is_some_and(|events| events.contains(&event)) {
            self.recorder.occurrence(Occurrence { source: source.into(), event, at: now(), run: None, data: data() });
            let host = self.arc();
            self.spawn(async move { host.recorder.save(host.store().await?).await });
        }
    }

    /// Announces that an MCP server or a model provider has changed state.
    pub(crate) fn announce_component(&self, kind: &str, name: &str, state: &str) {
        let data = || Some(json!({ "kind": kind, "component": name, "state": state }));
        self.announce(&self.caller().identity.id, Lifecycle::ComponentState, data);
    }

    async fn refresh_wanted(&self) -> Result<()> {
        let _in_order = self.wanted.refreshing.lock().await;
        let mut wanted: HashMap<String, HashSet<Lifecycle>> = HashMap::new();
        for (source, events) in self.store().await?.subscribed_events().await? {
            wanted.entry(source).or_default().extend(events);
        }
        let of_main = self.root.lock().as_ref().and_then(|root| wanted.get(&root.id).cloned()).unwrap_or_default();
        let mut relays = self.wanted.relays.lock();
        relays.retain(|event, _| of_main.contains(event));
        for event in of_main {
            if let (Entry::Vacant(place), Some(name)) = (relays.entry(event), session_event_of(event)) {
                place.insert(self.observe(&[&name]));
            }
        }
        *self.wanted.events.lock() = wanted;
        Ok(())
    }

    /// Turns the session's newest events into Main's. It has no task, so a host that is closing loses none.
    pub(crate) fn relay_lifecycle(&self) {
        for (event, observer) in &mut *self.wanted.relays.lock() {
            while let Some(SessionEvent { payload, .. }) = observer.try_next() {
                self.announce(&self.caller().root_id, *event, || data_of(*event, &payload));
            }
        }
    }
}

fn data_of(event: Lifecycle, payload: &Value) -> Option<Value> {
    match event {
        Lifecycle::TokensUsage => {
            let mut usage = payload["message"]["usage"].clone();
            usage["cost"] = usage["cost"]["total"].take();
            serde_json::to_value(Usage::deserialize(usage).ok()?).ok()
        }
        Lifecycle::ToolError => Some(json!({ "toolName": payload["toolName"] })),
        _ => None,
    }
}

fn session_event_of(event: Lifecycle) -> Option<String> {
    word(if event == Lifecycle::TokensUsage { &Lifecycle::TurnEnd } else { &event })
        .strip_prefix("pi.")
        .map(String::from)
}

/// Returns once the host knows what is wanted, which it then keeps up with.
pub(crate) async fn follow_subscriptions(host: &Host) -> Result<()> {
    let once = || async {
        let (mut changes, this) = (host.store().await?.watch(SUBSCRIPTIONS).await?, host.arc());
        host.refresh_wanted().await?;
        host.spawn(async move {
            loop {
                changes.changed().await;
                persist(|| this.refresh_wanted()).await;
            }
        });
        Ok(())
    };
    host.wanted.followed.get_or_try_init(once).await.copied()
}

impl Perform for Subscribe {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_foreign(self.to.as_deref().unwrap_or("main")).await
    }

    async fn perform(mut self, call: &Call) -> Result<Subscription> {
        let store = call.mesh().await?;
        if self.events.is_empty() || self.delivery == DeliverAs::NextTurn {
            bail!(Invalid, "a subscription needs at least one of `events`, and a `delivery` of steer or followUp");
        }
        let (source, target) = (find(call, &self.from).await?, find(call, self.to.as_deref().unwrap_or("main")).await?);
        if source.id == target.id {
            bail!(Invalid, "{} cannot subscribe to itself; give another participant as `from` or `to`", source.id);
        }
        if let Some(gone) = [&source, &target].into_iter().find(|end| end.stale || end.finished_at.is_some()) {
            bail!(Refused, "{} ({}) is gone, and a subscription needs a live source and target", gone.name, gone.id);
        }
        // The source's own host makes it, so that it is listening by the time the caller hears of it.
        if !source.local {
            (self.from, self.to) = (source.id.clone(), Some(target.id));
            return forward(call, &source, &self).await;
        }
        let subscription = Subscription {
            id: new_id(),
            from: source.id,
            to: target.id,
            events: self.events,
            delivery: self.delivery,
            trigger_turn: self.trigger_turn,
            once: self.once.unwrap_or_default(),
            after_sequence: 0,
            created_at: now(),
            updated_at: now(),
            created_by: call.caller.identity.clone(),
            last_delivered_at: None,
            last_event_id: None,
        };
        // What happened earlier is saved first, so none of it reaches the new subscription.
        call.host.recorder.save(store).await?;
        let subscription = store.subscribe(subscription).await?;
        call.host.refresh_wanted().await?;
        Ok(subscription)
    }
}

impl Perform for Subscriptions {
    async fn perform(self, call: &Call) -> Result<Vec<Subscription>> {
        let names = |wanted: &Option<String>, id: &str| match wanted.as_deref() {
            Some("main") => id == call.caller.root_id,
            wanted => wanted.is_none_or(|wanted| id.starts_with(wanted)),
        };
        let mut subscriptions = call.mesh().await?.subscriptions().await?;
        subscriptions.retain(|subscription| names(&self.from, &subscription.from) && names(&self.to, &subscription.to));
        Ok(subscriptions)
    }
}

impl Perform for Unsubscribe {
    async fn reaches_out(&self, call: &Call) -> bool {
        match async { call.mesh().await?.subscription(&self.id).await }.await {
            Ok(Some(subscription)) => call.is_foreign(&subscription.to).await,
            Ok(None) => false,
            Err(_) => true,
        }
    }

    async fn perform(self, call: &Call) -> Result<Unsubscribed> {
        Ok(Unsubscribed { removed: call.mesh().await?.unsubscribe(&self.id).await? })
    }
}
