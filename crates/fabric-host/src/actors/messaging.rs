//! `agents.tell` and `agents.ask`. The sender stores the mail itself, so it survives whatever happens to the owner.

use std::pin::pin;
use std::time::Duration;

use fabric_api::actions::actors::{Ask, Tell};
use fabric_api::{ActorMessage, Binding, Error, Receipt, Result, Route, bail, error, new_id};
use fabric_store::{Mail, Store, StoredActor};

use super::ownership::require_host;
use crate::budgets;
use crate::dispatch::{Call, Perform};

/// What an ask waits beyond its actor's timeout, so that the actor's own verdict comes first.
const MARGIN: Duration = Duration::from_secs(30);

async fn compose(call: &Call, request: Ask) -> Result<(StoredActor, Mail)> {
    let Ask { id, message, data, model, thinking } = request;
    if message.trim().is_empty() {
        bail!(Invalid, "`message` is empty; say what the actor should read");
    }
    call.check_size("message", &(&message, &data))?;
    let actor = require_host(call, call.actor(&id).await?).await?;
    let model = super::setters::place_model(call, &actor, model).await?;
    // Without a program, it is a person who speaks.
    if actor.paused && call.program.is_none() && !call.forwarded {
        call.host.store().await?.release_mail(&actor.owner.root_id).await?;
    }
    let mail = Mail::direct(call.caller.identity.clone(), message, data);
    Ok((actor, Mail { binding: Binding { model, thinking }, ..mail }))
}

pub(crate) async fn tell(call: &Call, request: Ask) -> Result<Receipt> {
    let ((actor, mail), message_id) = (compose(call, request).await?, new_id());
    let limit = call.settings.mesh.actor_queue_limit;
    call.host.store().await?.tell_actor(&actor.id, &message_id, mail, &call.caller.root_id, limit).await?;
    let is_local = actor.owner.host_id == call.host.id;
    let routed = if is_local { Route::Local } else { Route::Mesh };
    Ok(Receipt { queued: true, message_id, routed, acknowledged: (!is_local).then_some(true) })
}

impl Perform for Tell {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_foreign_actor(&self.0.id).await
    }

    async fn perform(self, call: &Call) -> Result<Receipt> {
        tell(call, self.0).await
    }
}

impl Perform for Ask {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_foreign_actor(&self.id).await
    }

    async fn perform(self, call: &Call) -> Result<ActorMessage> {
        let ((mut actor, mail), id) = (compose(call, self).await?, new_id());
        let (store, name) = (call.host.store().await?, actor.definition.name.clone());
        let mut rung = store.watch_actor(&actor.id).await?;
        let fault = Some(error!(Cancelled, "its sender stopped waiting for the reply"));
        let mut waiting = Waiting { call, store, actor_id: actor.id.clone(), id: &id, fault, is_over: false };
        let mail = Mail { limits: serde_json::to_value(budgets::limits_of_asker(call, &actor.owner.root_id))?, ..mail };
        call.program.iter().for_each(|program| program.note_ask());
        let asker = call.caller.waiter();
        store
            .ask_actor(&actor.id, &id, mail, asker, &call.caller.root_id, call.settings.mesh.actor_queue_limit)
            .await?;
        let timeout = actor.definition.timeout_ms.unwrap_or_default().max(call.settings.agents.timeout_ms);
        let mut expiry = pin!(tokio::time::sleep(Duration::from_millis(timeout).saturating_add(MARGIN)));
        loop {
            if let Some(answer) = store.take_reply(&id).await? {
                waiting.is_over = true;
                return answer;
            }
            let owner = actor.owner.host_id.clone();
            tokio::select! {
                biased;
                () = rung.changed() => {}
                () = store.died(&owner), if owner != call.host.id => {
                    let fault = waiting.fault.take();
                    let hosted = require_host(call, call.actor(&actor.id).await?).await;
                    actor = hosted.map_err(|cause| cause.context("the message stays queued, without a reply so far"))?;
                    waiting.fault = fault;
                }
                () = &mut expiry => {
                    let late = error!(Timeout, "the actor {name} did not answer within {timeout} ms; see agents.actorStatus");
                    return Err(waiting.fault.insert(late).clone());
                }
            }
        }
    }
}

/// Withdraws an ask whose sender goes away, which stops the work on it.
struct Waiting<'a> {
    call: &'a Call,
    store: &'a Store,
    actor_id: String,
    id: &'a str,
    /// What to record. Without one, the mail stays.
    fault: Option<Error>,
    is_over: bool,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if !self.is_over {
            let (store, actor_id, id) = (self.store.clone(), self.actor_id.clone(), self.id.to_owned());
            let fault = self.fault.take();
            self.call.host.actors.tasks.spawn(async move { store.abandon_ask(&actor_id, &id, fault).await });
        }
    }
}
