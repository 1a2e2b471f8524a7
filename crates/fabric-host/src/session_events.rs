//! What happens in Main's session, for the parts of the host that care.
//!
//! - A session reports only the events that a live [`Observer`] wants, and never waits for one.
//! - It waits at an event only while a [`Hook`] on it is alive.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

pub use fabric_api::pi_wire::SessionEvent;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{Host, ToPi};

/// What may happen in a session before its new host knows what it wants.
pub const EARLY_EVENTS: [&str; 3] = ["resources_discover", "input", "agent_start"];

/// An event at which the session waits. Dropping it lets the session go on unchanged.
pub struct HookCall {
    pub name: String,
    pub payload: Value,
    /// Fires when a person interrupts the session, which then waits only a few seconds more.
    pub aborted: CancellationToken,
    result: oneshot::Sender<Value>,
}

impl HookCall {
    /// Gives the session what a handler of that event would return.
    pub fn respond(self, result: Value) {
        _ = self.result.send(result);
    }
}

pub type Observer = Listener<SessionEvent>;
pub type Hook = Listener<HookCall>;

pub struct Listener<T> {
    received: mpsc::UnboundedReceiver<T>,
    host: Weak<Host>,
}

impl<T> Listener<T> {
    /// Safe to cancel.
    pub async fn next(&mut self) -> T {
        match self.received.recv().await {
            Some(next) => next,
            None => std::future::pending().await,
        }
    }

    pub(crate) fn try_next(&mut self) -> Option<T> {
        self.received.try_recv().ok()
    }
}

impl<T> Drop for Listener<T> {
    fn drop(&mut self) {
        self.received.close();
        self.host.upgrade().inspect(|host| host.announce_listeners());
    }
}

struct Registry<T>(Mutex<Vec<(Vec<String>, mpsc::UnboundedSender<T>)>>);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Registry<T> {
    fn add(&self, host: &Host, names: &[&str]) -> Listener<T> {
        let (sender, received) = mpsc::unbounded_channel();
        self.0.lock().push((names.iter().map(|name| (*name).into()).collect(), sender));
        host.announce_listeners();
        Listener { received, host: Arc::downgrade(&host.arc()) }
    }

    fn names(&self) -> Vec<String> {
        let mut listeners = self.0.lock();
        listeners.retain(|(_, sender)| !sender.is_closed());
        Vec::from_iter(listeners.iter().flat_map(|(names, _)| names.clone()).collect::<BTreeSet<_>>())
    }

    fn listening_to(&self, name: &str) -> Vec<mpsc::UnboundedSender<T>> {
        let listeners = self.0.lock();
        let wanting = listeners.iter().filter(|(names, _)| names.iter().any(|wanted| wanted == name));
        wanting.map(|(_, sender)| sender.clone()).collect()
    }
}

#[derive(Default)]
pub(crate) struct Listeners {
    observers: Registry<SessionEvent>,
    hooks: Registry<HookCall>,
}

impl Host {
    /// Receives the named events from now on. Streaming updates come coalesced, a few in a second.
    pub fn observe(&self, names: &[&str]) -> Observer {
        self.listeners.observers.add(self, names)
    }

    /// Has the session wait at the named events from now on.
    pub fn hook(&self, names: &[&str]) -> Hook {
        self.listeners.hooks.add(self, names)
    }

    /// Tells the session which events are wanted.
    pub fn announce_listeners(&self) {
        if let Some(session) = self.front.session() {
            let Listeners { observers, hooks } = &self.listeners;
            session.tell(ToPi::Listen { events: observers.names(), hooks: hooks.names() });
        }
    }

    /// How a front end reports an event.
    pub fn session_event(&self, event: SessionEvent) {
        let observers = self.listeners.observers.listening_to(&event.name);
        for (observer, event) in observers.iter().zip(std::iter::repeat_n(event, observers.len())) {
            _ = observer.send(event);
        }
        self.relay_lifecycle();
    }

    /// Calls every hook on an event, oldest first, and gives the first result.
    pub async fn session_hook(&self, name: &str, payload: Value, aborted: CancellationToken) -> Option<Value> {
        let mut first = None;
        for hook in self.listeners.hooks.listening_to(name) {
            let (result, given) = oneshot::channel();
            _ = hook.send(HookCall { name: name.into(), payload: payload.clone(), aborted: aborted.clone(), result });
            first = first.or(given.await.ok());
        }
        first
    }
}
