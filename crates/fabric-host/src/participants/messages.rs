//! `steer`, `followUp` and `stop`, for any participant wherever it lives.

use fabric_api::actions::actors::Ask;
use fabric_api::actions::participants::{Described, FollowUp, Steer, Stop, Stopped};
use fabric_api::{DeliverAs, Notice, Participant, ParticipantKind, Receipt, Result, Route, bail, new_id};
use serde_json::Value;

use super::directory::find_checking;
use super::{find, forward};
use crate::dispatch::{Call, Perform};
use crate::{actors, runs};

impl Call {
    /// Whether `id` names a participant under another root. A resumed program's earlier children are still its own.
    pub async fn is_foreign(&self, id: &str) -> bool {
        find(self, id).await.is_ok_and(|who| who.root_id != self.caller.root_id && !self.owns(&who))
    }
}

fn acknowledged(message_id: String) -> Receipt {
    Receipt { queued: true, message_id, routed: Route::Mesh, acknowledged: Some(true) }
}

fn refuse_if_ended(target: &Participant) -> Result<()> {
    match (target.finished_at, target.kind) {
        (None, _) => Ok(()),
        (_, ParticipantKind::Root) => bail!(Stale, "the session {} has ended", target.id),
        _ => bail!(Refused, "{} ({}) has already ended as {}; start another", target.name, target.id, target.status),
    }
}

/// Gives a participant a message from the caller.
pub(crate) async fn send(
    call: &Call,
    id: &str,
    mode: DeliverAs,
    message: String,
    data: Option<Value>,
) -> Result<Receipt> {
    if message.trim().is_empty() {
        bail!(Invalid, "`message` is empty; say what the participant should read");
    }
    // Forwarding finds out by itself that an owner has died.
    let target = find_checking(call, id, |who| who.id == call.caller.root_id).await?;
    if target.kind == ParticipantKind::Actor {
        return Box::pin(actors::tell(call, Ask { id: target.id, message, data, ..Ask::default() })).await;
    }
    let own_main = target.id == call.caller.root_id;
    // What a lineage tells its own Main waits in the store while that session is away.
    if !(target.local || own_main && (target.stale || target.finished_at.is_some())) {
        refuse_if_ended(&target)?;
        call.check_size("message", &(&message, &data))?;
        let id = target.id.clone();
        let receipt = match mode {
            DeliverAs::Steer => forward(call, &target, &Steer { id, message, data }).await?,
            _ => forward(call, &target, &FollowUp { id, message, data }).await?,
        };
        return Ok(acknowledged(receipt.message_id));
    }
    let message_id = new_id();
    let routed = match target.kind {
        ParticipantKind::Root => {
            let (id, from) = (message_id.clone(), call.caller.identity.clone());
            let notice = Notice { id, from, text: message, data, deliver_as: mode, trigger_turn: true, held_by: None };
            call.host.store().await?.post_notice(&target.id, &notice).await?;
            Route::Main
        }
        _ => {
            refuse_if_ended(&target)?;
            let text = data.map_or(message.clone(), |data| format!("{message}\n\nData: {data}"));
            call.host.runs.live(&target.id)?.send(mode, text).await?;
            Route::Local
        }
    };
    Ok(Receipt { queued: true, message_id, routed, acknowledged: None })
}

impl Perform for Steer {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_foreign(&self.id).await
    }

    async fn perform(self, call: &Call) -> Result<Receipt> {
        send(call, &self.id, DeliverAs::Steer, self.message, self.data).await
    }
}

impl Perform for FollowUp {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_foreign(&self.id).await
    }

    async fn perform(self, call: &Call) -> Result<Receipt> {
        send(call, &self.id, DeliverAs::FollowUp, self.message, self.data).await
    }
}

impl Perform for Stop {
    async fn reaches_out(&self, call: &Call) -> bool {
        call.is_foreign(&self.id).await
    }

    async fn perform(self, call: &Call) -> Result<Stopped> {
        let target = find(call, &self.id).await?;
        if target.kind == ParticipantKind::Root {
            bail!(Refused, "{} is a person's session, which only they can end; steer it instead", target.id);
        }
        if target.stale && target.runner == runs::PROGRAM_RUNNER {
            call.host.store().await?.forget_detached(&target.id).await?;
            return Ok(Stopped::Local(Described::Run(Box::new(runs::load(&call.host, &target.id).await?))));
        }
        if target.kind == ParticipantKind::Actor {
            let actor = Box::pin(actors::stop(call, &target.id)).await?;
            return Ok(match call.owns(&target) && !call.forwarded {
                true => Stopped::Local(Described::Actor(Box::new(call.actor_info(actor)))),
                false => Stopped::Remote(acknowledged(new_id())),
            });
        }
        let has_ended = target.finished_at.is_some() || target.stale;
        if !(target.local || has_ended && call.owns(&target)) {
            refuse_if_ended(&target)?;
            forward(call, &target, &Self { id: target.id.clone() }).await?;
            return Ok(Stopped::Remote(acknowledged(new_id())));
        }
        if let Some(run) = call.host.runs.get(&target.id) {
            if call.program.is_some() {
                runs::mark_awaited(call, &target).await?;
            }
            run.stop(&format!("stopped by {}", call.caller.identity.name));
            run.ended().await;
        }
        Ok(match call.forwarded {
            true => Stopped::Remote(acknowledged(new_id())),
            false => Stopped::Local(Described::Run(Box::new(runs::load(&call.host, &target.id).await?))),
        })
    }
}
