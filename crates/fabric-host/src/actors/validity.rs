//! `validWhile`: whether work on a mail is still wanted.

use fabric_api::text::clip;
use fabric_api::{Result, now};
use fabric_store::{Letter, Mail, Origin, StoredActor};
use serde_json::{Value, json};

use crate::{Host, participants};

const REASON_CHARS: usize = 4000;

/// Why the work is stale, if it is. A predicate that fails counts as false.
pub(super) async fn staleness(host: &Host, actor: &StoredActor, letter: &Letter<Mail>) -> Option<String> {
    let source = &actor.definition.valid_while.as_ref()?.source;
    let facts = crate::upkeep::persist(|| facts(host, actor, letter)).await;
    let reason = match host.sandbox.predicate(source, &facts).await {
        Ok(verdict) if verdict == true || verdict["valid"] == true => return None,
        Ok(verdict) if verdict == false || verdict["valid"] == false => {
            verdict["reason"].as_str().unwrap_or("validWhile gave false").into()
        }
        Ok(other) => format!("validWhile gave {other}; it must give a boolean or {{ valid, reason? }}"),
        Err(fault) => fault.message,
    };
    Some(clip(&reason, REASON_CHARS).into())
}

async fn facts(host: &Host, actor: &StoredActor, letter: &Letter<Mail>) -> Result<Value> {
    let (store, mail, root_id) = (host.store().await?, &letter.body, &actor.owner.root_id);
    let mut activation = match &mail.origin {
        Origin::Direct(_) => json!({ "kind": "direct" }),
        Origin::Mesh(topic) => json!({ "kind": "mesh", "topic": topic }),
        Origin::Host(event, then) => json!({
            "kind": "hostEvent",
            "event": event,
            "mainRevision": then.main,
            "taskRevision": then.task,
            "signal": mail.data["signal"],
        }),
    };
    activation["id"] = letter.id.as_str().into();
    activation["source"] = mail.source().into();
    activation["sequence"] = mail.sequence.into();
    activation["createdAt"] = mail.created_at.into();
    let latest = store.actor(&actor.id).await?.map_or(actor.sequence, |actor| actor.sequence);
    let revisions = store.revisions(root_id).await?;
    let root = participants::refresh(host, store.participants_by_prefix(root_id).await?).await?;
    let is_busy =
        root.first().is_some_and(|root| root.status == "running" && !root.stale && root.finished_at.is_none());
    let current = json!({
        "latestActivationSequence": latest,
        "mainRevision": revisions.main,
        "taskRevision": revisions.task,
        "idle": !is_busy,
        "now": now(),
    });
    Ok(json!({ "activation": activation, "current": current }))
}
