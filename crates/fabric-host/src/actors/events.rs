//! Carries a session's events to its root's actors, in whichever host they run.
//! The session waits for this only as it starts a run.
//!
//! A person's input also ends an interrupt's halt and a loop's pause.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fabric_api::text::word;
use fabric_api::{HostEvent, Result, new_id};
use fabric_store::{ACTORS, HostMail, Revisions, StoredActor, Watch};
use futures::FutureExt;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::snapshot;
use crate::upkeep::persist;
use crate::{Host, Observer, SessionEvent};

/// The events that raise `mainRevision`.
const STEPS: [HostEvent; 6] = [
    HostEvent::Input,
    HostEvent::TurnEnd,
    HostEvent::AgentSettled,
    HostEvent::ToolError,
    HostEvent::SessionCompact,
    HostEvent::ToolExecutionEnd,
];

/// How long a slow store may hold up a prompt. Pi gives its host a second.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) enum Order {
    /// Listen for what the actors want now, and then drop the sender.
    Listen(#[expect(dead_code)] oneshot::Sender<()>),
    /// Post the events so far, and then drop the sender.
    Post(oneshot::Sender<()>),
    Halt,
}

struct Relay {
    host: Arc<Host>,
    /// Those of the root's actors that observe it. `None` if it has no actor at all.
    actors: Option<Vec<StoredActor>>,
    names: BTreeSet<String>,
    observer: Observer,
    /// Received, and not yet posted.
    pending: Vec<SessionEvent>,
}

/// Returns once the session's events are listened for.
pub(super) async fn start(host: &Arc<Host>) -> Result<()> {
    let (sender, orders) = mpsc::unbounded_channel();
    let changes = host.store().await?.watch(ACTORS).await?;
    let (actors, names, pending) = Default::default();
    let mut relay = Relay { host: host.clone(), actors, names, observer: host.observe(&[]), pending };
    relay.listen().await;
    _ = host.actors.relay.set(sender);
    host.spawn(relay.run(changes, orders));
    Ok(())
}

impl Host {
    /// Returns once the session reports what its actors, as they are now, want to see.
    pub(super) async fn listen_for_actors(&self) {
        self.order_relay(Order::Listen).await;
    }

    /// Returns once the session's events so far are in its actors' mailboxes, so that nothing that follows from an
    /// input gets there before it.
    pub async fn post_to_actors(&self) {
        _ = tokio::time::timeout(PATIENCE, self.order_relay(Order::Post)).await;
    }

    async fn order_relay(&self, order: fn(oneshot::Sender<()>) -> Order) {
        let (doing, done) = oneshot::channel();
        if self.actors.relay.get().is_some_and(|relay| relay.send(order(doing)).is_ok()) {
            _ = done.await;
        }
    }

    /// A person has interrupted the session. Its actors rest until the next input, or its own events would restart them.
    pub fn halt_actors(&self) {
        if self.actors.relay.get().is_some_and(|relay| relay.send(Order::Halt).is_ok()) {
            self.actors.halted.store(true, Ordering::Relaxed);
            self.actors.retry();
        }
    }
}

impl Relay {
    async fn run(mut self, mut changes: Watch, mut orders: mpsc::UnboundedReceiver<Order>) -> Result<()> {
        loop {
            let mut waiting = None;
            tokio::select! {
                biased;
                Some(order) = orders.recv() => match order {
                    Order::Listen(_) => self.listen().await,
                    Order::Post(sender) => waiting = Some(sender),
                    Order::Halt => self.drop_waiting_events().await,
                },
                () = changes.changed() => self.listen().await,
                event = self.observer.next() => self.pending.push(event),
            }
            self.take_received();
            if let Err(fault) = self.post().await {
                self.host.front.warn(&format!("a session event did not reach its actors: {fault}"));
            }
            drop(waiting);
        }
    }

    fn take_received(&mut self) {
        self.pending.extend(std::iter::from_fn(|| self.observer.next().now_or_never()));
    }

    async fn listen(&mut self) {
        let host = &self.host;
        self.actors = persist(|| async { host.store().await?.observing_actors(&host.caller().root_id).await }).await;
        let definitions = self.actors.iter().flatten().map(|actor| &actor.definition);
        let steps = definitions.clone().any(|definition| definition.valid_while.is_some()).then_some(&STEPS);
        let events = definitions.flat_map(|definition| &definition.events).chain(steps.into_iter().flatten());
        let names: BTreeSet<String> = events.chain([&HostEvent::Input]).map(word).collect();
        if names != self.names {
            self.take_received();
            self.observer = self.host.observe(&names.iter().map(String::as_str).collect::<Vec<_>>());
            self.names = names;
        }
    }

    async fn drop_waiting_events(&mut self) {
        let host = &self.host;
        for actor in self.actors.iter().flatten().filter(|actor| actor.owner.host_id == host.id) {
            persist(|| async { host.store().await?.drop_host_events(&actor.id).await }).await;
            host.actor_files(&actor.id).forget_all_images();
        }
    }

    async fn on_input(&mut self) -> Result<()> {
        let host = &self.host;
        host.actors.halted.store(false, Ordering::Relaxed);
        host.actors.retry();
        host.reset_main_turn().await?;
        if self.actors.is_some() {
            host.store().await?.release_mail(&host.caller().root_id).await?;
        }
        Ok(())
    }

    fn is_halted(&self) -> bool {
        self.host.actors.halted.load(Ordering::Relaxed)
    }

    async fn post(&mut self) -> Result<()> {
        let mut events = std::mem::take(&mut self.pending);
        let is_persons = |event: &SessionEvent| event.name == "input" && event.payload["source"] != "extension";
        if let Some(first) = events.iter().position(is_persons) {
            events.drain(..if self.is_halted() { first } else { 0 });
            self.on_input().await?;
        }
        if self.is_halted() || events.is_empty() || self.actors.as_ref().is_none_or(Vec::is_empty) {
            return Ok(());
        }
        let mail = self.compose(self.address(events)).await?;
        if self.is_halted() {
            return Ok(());
        }
        let (host, limit) = (&self.host, self.host.settings()?.mesh.actor_queue_limit);
        for (actor_id, mail_id) in host.store().await?.post_host_events(&host.caller().root_id, &mail, limit).await? {
            host.actor_files(&actor_id).forget_images(&mail_id);
        }
        Ok(())
    }

    /// Says whom each event is for. An actor that coalesces gets the last of each name.
    fn address(&self, events: Vec<SessionEvent>) -> Vec<(HostMail, SessionEvent)> {
        let mut seen = HashSet::new();
        let address = |source: SessionEvent| {
            let event: HostEvent = serde_json::from_value(source.name.as_str().into()).ok()?;
            let is_last = seen.insert(event);
            let letters = (self.actors.iter().flatten())
                .filter(|actor| actor.definition.events.contains(&event) && (is_last || !actor.definition.coalesces()))
                .map(|actor| (actor.id.clone(), new_id()));
            let step = Revisions { main: STEPS.contains(&event).into(), task: (event == HostEvent::Input).into() };
            Some((HostMail { event, step, data: Value::Null, letters: letters.collect() }, source))
        };
        let mut mail: Vec<_> = events.into_iter().rev().filter_map(address).collect();
        mail.reverse();
        mail
    }

    /// Turns events into what actors read, each with the conversation as it stood then, and puts their images aside.
    async fn compose(&self, addressed: Vec<(HostMail, SessionEvent)>) -> Result<Vec<HostMail>> {
        let (host, settings) = (self.host.clone(), self.host.settings()?);
        let with_letters = addressed.iter().filter(|(mail, _)| !mail.letters.is_empty());
        let positions: HashSet<_> = with_letters.map(|(_, source)| source.position.clone()).collect();
        if positions.is_empty() {
            return Ok(addressed.into_iter().map(|(mail, _)| mail).collect());
        }
        let conversations = join_all(positions.into_iter().map(async |position| {
            (position.clone(), host.front.recent_messages(settings.mesh.actor_context_entries, position).await)
        }));
        let conversations = conversations.await;
        let compose = move || {
            let (caller, half) = (host.caller(), settings.mesh.event_context_chars / 2);
            let session = json!({ "id": caller.identity.session_id, "cwd": caller.cwd });
            let recent: HashMap<_, _> =
                conversations.into_iter().map(|(at, messages)| (at, snapshot::recent(messages, half))).collect();
            let fill = |(mut mail, source): (HostMail, SessionEvent)| {
                if !mail.letters.is_empty() {
                    let (digest, transcript) = &recent[&source.position];
                    let (signal, images) = snapshot::signal(source.payload, source.idle, half);
                    for (actor_id, mail_id) in mail.letters.iter().filter(|_| !images.is_empty()) {
                        host.actor_files(actor_id).save_images(mail_id, &images)?;
                    }
                    mail.data = json!({
                        "event": mail.event, "session": session, "digest": digest, "transcript": transcript, "signal": signal,
                    });
                }
                Ok(mail)
            };
            addressed.into_iter().map(fill).collect()
        };
        tokio::task::spawn_blocking(compose).await.map_err(std::io::Error::from)?
    }
}
