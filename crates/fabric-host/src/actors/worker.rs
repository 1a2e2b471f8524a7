//! The task that works through one actor's mailbox. It keeps nothing that the store does not have, and sleeps until
//! something rings or pokes it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fabric_api::{DeliverAs, ErrorKind, Notice, Residency, Result, new_id};
use fabric_store::{Gate, Store, StoredActor, Watch};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::requirements::{self, View};
use super::{Actors, conversation, depth, grants, topics, warm};
use crate::upkeep::persist;
use crate::{Host, budgets};

/// How many activations in a row keep their place, and so their process, while other actors wait.
const STREAK: u32 = 16;

/// What others hold of a worker.
#[derive(Default)]
pub(super) struct Handle {
    pub name: String,
    pub topics: Vec<String>,
    pub is_durable: bool,
    /// Whether events may wait behind its cursor.
    behind: AtomicBool,
    poked: Notify,
    /// Dropped once it has done all that it can.
    flushes: Mutex<Vec<oneshot::Sender<()>>>,
    pub ended: CancellationToken,
}

impl Handle {
    pub fn poke(&self) {
        self.poked.notify_one();
    }

    pub fn has_events(&self) {
        self.behind.store(true, Ordering::Relaxed);
        self.poke();
    }

    /// Returns once the worker has nothing left that it can do.
    pub async fn flush(&self) {
        let (flush, flushed) = oneshot::channel();
        self.flushes.lock().push(flush);
        self.has_events();
        self.ended.run_until_cancelled(flushed).await;
    }
}

pub(super) struct Worker {
    pub host: Arc<Host>,
    pub store: Store,
    pub id: String,
    pub epoch: i64,
    pub shared: conversation::Shared,
    rung: Watch,
    handle: Arc<Handle>,
    /// Its place, and how many activations it has served.
    place: Option<(OwnedSemaphorePermit, u32)>,
}

enum Step {
    Again,
    Idle,
    Gone,
}

/// Starts to serve an actor that this host has just made or adopted.
pub(super) async fn start(host: &Arc<Host>, actor: &StoredActor) -> Result<()> {
    let store = host.store().await?.clone();
    persist(|| topics::follow(host)).await;
    let rung = persist(|| store.watch_actor(&actor.id)).await;
    let (name, topics) = (actor.definition.name.clone(), actor.definition.topics.clone());
    let is_durable = actor.definition.residency == Residency::Durable;
    let handle = Arc::new(Handle { name, topics, is_durable, behind: true.into(), ..Handle::default() });
    host.actors.workers.lock().insert(actor.id.clone(), handle.clone());
    let (id, shared) = (actor.id.clone(), conversation::Shared::default());
    let worker = Worker { host: host.clone(), store, id, epoch: actor.epoch, shared, rung, handle, place: None };
    host.actors.tasks.spawn(worker.serve());
    Ok(())
}

impl Worker {
    async fn serve(mut self) {
        let (_duty, mut flushes) = (self.handle.is_durable.then(|| self.host.duty()), Vec::new());
        while !self.host.is_closing() {
            flushes.append(&mut self.handle.flushes.lock());
            match self.step().await {
                Ok(Step::Again) => tokio::task::yield_now().await,
                Ok(Step::Gone) => break,
                Ok(Step::Idle) => {
                    self.place = None;
                    flushes.clear();
                    self.rest().await;
                }
                // The store is locked or restarting, or the settings are broken.
                Err(_) => {
                    self.place = None;
                    _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.signal()).await;
                }
            }
        }
        self.cool_down().await;
        self.host.end_started_by(&self.id).await;
        self.host.actors.workers.lock().remove(&self.id);
        self.handle.ended.cancel();
        self.host.changed();
    }

    /// Returns when something may have changed. Cancel-safe.
    pub async fn signal(&mut self) {
        tokio::select! {
            () = self.rung.changed() => {}
            () = self.handle.poked.notified() => {}
        }
    }

    async fn rest(&mut self) {
        if !self.host.actors.warm.has(&self.id) {
            self.signal().await;
        } else if tokio::time::timeout(warm::IDLE_TIME, self.signal()).await.is_err() {
            self.cool_down().await;
        }
    }

    async fn cool_down(&mut self) {
        if let Some(kept) = self.host.actors.warm.take(&self.id) {
            kept.conversation.close().await;
        }
    }

    /// Fetches topic events. They fill half the mailbox at most, which leaves room for direct messages.
    pub async fn pull_events(&mut self) -> Result<()> {
        let limit = self.host.settings()?.mesh.actor_queue_limit.div_ceil(2);
        if self.handle.behind.swap(false, Ordering::Relaxed) {
            let more = self.store.pull_events(&self.id, self.epoch, limit).await;
            self.handle.behind.fetch_or(more != Ok(false), Ordering::Relaxed);
            more?;
        }
        Ok(())
    }

    async fn step(&mut self) -> Result<Step> {
        self.pull_events().await?;
        let Some(actor) = self.store.owned_actor(&self.id, self.epoch).await? else { return Ok(Step::Gone) };
        if actor.letters == 0 {
            return Ok(if self.handle.behind.load(Ordering::Relaxed) { Step::Again } else { Step::Idle });
        }
        let view = requirements::resolve(&self.host, &actor.definition).await?;
        let (gate, obstacle) = self.gate(&actor).await?;
        self.note_obstacles(&actor, &view, obstacle).await?;
        if !view.missing.is_empty() {
            return Ok(Step::Idle);
        }
        let Some(next) = self.store.next_mail(&self.id, gate).await? else {
            if !gate.asks_only && !actor.paused {
                self.pause(&actor, gate).await?;
            }
            return Ok(Step::Idle);
        };
        if self.place.is_none() {
            self.place = self.find_place(next.awaited_by, gate).await?.map(|place| (place, 0));
            return Ok(Step::Again);
        }
        if let Some(begun) = self.store.begin_activation(&self.id, self.epoch, gate).await? {
            let _duty = self.host.duty();
            // Nobody can tell a resident host to reload.
            if self.host.is_resident() {
                self.host.config.reload_guidance();
            }
            self.host.actors.activations.fetch_add((!self.handle.is_durable).into(), Ordering::Relaxed);
            self.host.changed();
            Box::pin(self.activate(begun, view)).await;
            self.host.changed();
        }
        self.place =
            self.place.take().map(|(place, served)| (place, served + 1)).filter(|(_, served)| *served < STREAK);
        Ok(Step::Again)
    }

    pub fn is_halted(&self) -> bool {
        let Actors { halted, is_job_stopped, .. } = &self.host.actors;
        halted.load(Ordering::Relaxed) || !self.handle.is_durable && is_job_stopped.load(Ordering::Relaxed)
    }

    /// Which mail may run, and what holds up the rest. An ask always runs, so that its sender learns why it fails.
    async fn gate(&mut self, actor: &StoredActor) -> Result<(Gate, Option<String>)> {
        let parent = grants::parent_call(&self.host, actor)?;
        let admitted = match crate::runs::check_caller(&parent) {
            Ok(()) => budgets::check(&self.host, &parent.caller.limits).await,
            refused => refused,
        };
        let obstacle = match admitted {
            Err(fault) if fault.kind == ErrorKind::Failed => return Err(fault),
            admitted => admitted.err().map(|fault| format!("its mail waits: {fault}")),
        };
        let asks_only = obstacle.is_some() || self.is_halted();
        Ok((Gate { max_depth: parent.settings.mesh.max_idle_rounds.into(), asks_only }, obstacle))
    }

    async fn note_obstacles(&mut self, actor: &StoredActor, view: &View, obstacle: Option<String>) -> Result<()> {
        let obstacle = obstacle.filter(|obstacle| actor.last_error.as_ref() != Some(obstacle));
        if obstacle.is_none() && actor.missing_capabilities == view.missing {
            return Ok(());
        }
        let note = |actor: &mut StoredActor| {
            actor.missing_capabilities.clone_from(&view.missing);
            actor.last_error = obstacle.or(actor.last_error.take());
            Ok(())
        };
        self.store.change_actor(&self.id, note).await.map(drop)
    }

    async fn pause(&mut self, actor: &StoredActor, gate: Gate) -> Result<()> {
        let notice = Notice {
            id: new_id(),
            from: actor.identity(),
            text: depth::paused("Its mail", gate.max_depth as u32),
            data: None,
            deliver_as: DeliverAs::Steer,
            trigger_turn: false,
            held_by: None,
        };
        self.store.pause_actor(&self.id, self.epoch, gate, &notice).await
    }

    /// Waits for a place, or until the wait has to be thought over.
    ///
    /// An agent or actor that asks keeps its own place meanwhile, so those it waits for get theirs from a pool of its own.
    async fn find_place(&mut self, awaited_by: Option<String>, gate: Gate) -> Result<Option<OwnedSemaphorePermit>> {
        let size = self.host.settings()?.agents.max_concurrent;
        let pool = {
            let mut pools = self.host.actors.places.lock();
            pools.retain(|_, pool| pool.strong_count() > 0);
            let pool = pools.get(&awaited_by).and_then(|pool| pool.upgrade());
            let pool = pool.unwrap_or_else(|| Arc::new(Semaphore::new(size)));
            pools.insert(awaited_by.clone(), Arc::downgrade(&pool));
            pool
        };
        let mut place = pin!(pool.acquire_owned());
        loop {
            tokio::select! {
                biased;
                place = &mut place => return Ok(place.ok()),
                () = self.signal() => {}
            }
            let next = self.store.next_mail(&self.id, gate).await?;
            if self.host.is_closing() || next.is_none_or(|next| next.awaited_by != awaited_by) {
                return Ok(None);
            }
        }
    }
}
