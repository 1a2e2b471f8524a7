//! What a command or a detached program does about its session actors when it ends.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use fabric_api::actions::agents::Wait;
use fabric_api::actions::participants::Stop;
use fabric_api::{Participant, ParticipantKind, Residency, Result};
use futures::future::join_all;

use crate::Host;
use crate::participants::directory;

impl Host {
    /// Returns once this host's session actors have done all that they can with the mail and events so far.
    pub(crate) async fn settle_actors(&self) {
        loop {
            let before = self.actors.activations.load(Ordering::Relaxed);
            let workers = self.actors.handles();
            join_all(workers.iter().filter(|worker| !worker.is_durable).map(|worker| worker.flush())).await;
            let ended = join_all(self.actors_agents().await.into_iter().map(|id| self.act(Wait { id }))).await;
            if !ended.iter().any(Result::is_ok) && self.actors.activations.load(Ordering::Relaxed) == before {
                if !workers.is_empty() {
                    _ = self.warn_of_undone_mail().await;
                }
                return;
            }
        }
    }

    /// The ids of the agents that this host's session actors have started, and that end with it.
    async fn actors_agents(&self) -> Vec<String> {
        let actors: HashSet<String> = (self.actors.workers.lock().iter())
            .filter(|(_, worker)| !worker.is_durable)
            .map(|(id, _)| id.clone())
            .collect();
        if actors.is_empty() {
            return Vec::new();
        }
        let is_at_work = |who: &Participant| {
            who.kind == ParticipantKind::Agent
                && who.parent_id.as_ref().is_some_and(|parent| actors.contains(parent))
                && (who.owner_host_id == self.id || who.residency != Some(Residency::Durable))
                && who.finished_at.is_none()
                && !who.stale
        };
        directory(self).await.unwrap_or_default().into_iter().filter(is_at_work).map(|who| who.id).collect()
    }

    /// Ends what the session actors of a detached program are doing, as an interrupt does for a command's.
    pub(crate) async fn stop_job_actors(&self) {
        self.actors.is_job_stopped.store(true, Ordering::Relaxed);
        self.actors.retry();
        join_all(self.actors_agents().await.into_iter().map(|id| self.act(Stop { id }))).await;
    }

    /// Says what the session actors of a command that is about to exit have left undone.
    async fn warn_of_undone_mail(&self) -> Result<()> {
        let call = self.call_by(self.caller())?;
        let actors = call.actor_store().await?.actors_of_host(call.actor_scope(), &self.id).await?;
        for actor in actors.iter().filter(|actor| actor.definition.residency == Residency::Session) {
            let name = &actor.definition.name;
            if let Some((count, last)) = self.actors.failures.lock().remove(&actor.id) {
                self.front.warn(&format!("the actor {name} failed at {count} message(s), the last with: {last}"));
            }
            if let queued @ 1.. = actor.queued() {
                let cause = actor.last_error.as_deref().unwrap_or("it is paused, or lacks what it requires");
                self.front.warn(&format!("the actor {name} leaves {queued} message(s) unread: {cause}"));
            }
        }
        Ok(())
    }
}
