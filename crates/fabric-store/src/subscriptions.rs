//! Lifecycle subscriptions.
//!
//! An event is put in every target's inbox, and each cursor moves, in the one transaction that records the event.
//! So it arrives exactly once, whether or not the target's host is running.

use std::collections::BTreeSet;

use fabric_api::actions::lifecycle::{Lifecycle, LifecycleEvent, LifecycleSource, Subscription};
use fabric_api::actions::mesh::Publish;
use fabric_api::text::word;
use fabric_api::{Millis, Notice, Participant, ParticipantKind, Result, RunStatus, bail, new_id};
use serde_json::{Value, json};

use crate::inbox::{self, AgentMail};
use crate::mesh::append_event;
use crate::participants::by_id;
use crate::{Db, Json, Store, Tx, params};

/// Rings when a subscription starts or ends.
pub const SUBSCRIPTIONS: &str = "subscriptions";
pub const LIFECYCLE_TOPIC: &str = "fabric.participant.lifecycle";

const MAX_SUBSCRIPTIONS: i64 = 10_000;

/// Something that has happened to a participant.
#[derive(Clone, Debug)]
pub struct Occurrence {
    pub source: String,
    pub event: Lifecycle,
    pub at: Millis,
    pub run: Option<(String, RunStatus)>,
    pub data: Option<Value>,
}

async fn select(db: &Db, sql: &'static str, key: &str) -> Result<Vec<Subscription>> {
    db.query(sql, params![key]).await?.iter().map(|row| Ok(row.get::<Json<_>>(0)?.0)).collect()
}

async fn remove(tx: &mut Tx, id: &str) -> Result<bool> {
    tx.ring(SUBSCRIPTIONS);
    Ok(tx.execute("DELETE FROM subscriptions WHERE id = ?1", params![id]).await? > 0)
}

/// Ends the subscriptions of a participant that is gone for good.
pub(crate) async fn forget(tx: &mut Tx, id: &str) -> Result<()> {
    if tx.execute("DELETE FROM subscriptions WHERE source = ?1 OR target = ?1", params![id]).await? > 0 {
        tx.ring(SUBSCRIPTIONS);
    }
    Ok(())
}

pub(crate) async fn announce(tx: &mut Tx, occurrence: &Occurrence) -> Result<()> {
    let sql = "SELECT record FROM subscriptions WHERE source = ?1 ORDER BY created_at";
    let mut subscriptions = select(tx, sql, &occurrence.source).await?;
    subscriptions.retain(|subscription| subscription.events.contains(&occurrence.event));
    if subscriptions.is_empty() {
        return Ok(());
    }
    let Some(source) = by_id(tx, &occurrence.source).await? else { return Ok(()) };
    let (from, name) = (source.identity(), word(&occurrence.event));
    let (run_id, status) = occurrence.run.clone().unzip();
    let data = Some(json!({ "runId": run_id, "status": status, "data": occurrence.data }));
    let publish = Publish { topic: LIFECYCLE_TOPIC.into(), kind: Some(name.clone()), data, ..Publish::default() };
    let published = append_event(tx, &from, publish).await?;
    let Participant { id, name: source_name, kind, root_id, runner, .. } = source;
    let event = LifecycleEvent {
        version: 1,
        id: published.id,
        sequence: published.sequence,
        event: occurrence.event,
        source: LifecycleSource { id, name: source_name, kind, root_id, runner },
        occurred_at: occurrence.at,
        published_at: published.created_at,
        run_id,
        status,
        data: occurrence.data.clone(),
    };
    for mut subscription in subscriptions {
        let notice = Notice {
            id: new_id(),
            from: from.clone(),
            text: format!("Lifecycle event {name}, for the subscription {}.", subscription.id),
            data: Some(serde_json::to_value(&event)?),
            deliver_as: subscription.delivery,
            trigger_turn: subscription.trigger_turn,
            held_by: None,
        };
        if !deliver(tx, &subscription.to, notice).await? || subscription.once {
            remove(tx, &subscription.id).await?;
            continue;
        }
        (subscription.after_sequence, subscription.last_event_id) = (event.sequence, Some(event.id.clone()));
        (subscription.updated_at, subscription.last_delivered_at) = (event.published_at, Some(event.published_at));
        let sql = "UPDATE subscriptions SET record = ?2 WHERE id = ?1";
        tx.execute(sql, params![&subscription.id, Json(&subscription)]).await?;
    }
    Ok(())
}

/// Gives `false` if the target is gone for good. A root that has left may be resumed, so its notices wait.
async fn deliver(tx: &mut Tx, to: &str, notice: Notice) -> Result<bool> {
    let Some(target) = by_id(tx, to).await? else { return Ok(false) };
    match target.kind {
        ParticipantKind::Root => inbox::post_notice(tx, to, &notice).await?,
        _ if target.finished_at.is_some() => return Ok(false),
        ParticipantKind::Actor => {
            let mail = crate::Mail::direct(notice.from, notice.text, notice.data);
            crate::actors::post_mail(tx, to, &notice.id, mail, &target.root_id, usize::MAX).await?;
        }
        ParticipantKind::Agent => {
            let (id, mail) = (notice.id.clone(), AgentMail { to: to.into(), notice });
            inbox::post(tx, &inbox::host_inbox(&target.owner_host_id), &id, &mail).await?;
        }
    }
    Ok(true)
}

impl Store {
    /// Invariant: both ends are in the directory when it commits, so it cannot just miss its source's end.
    pub async fn subscribe(&self, mut subscription: Subscription) -> Result<Subscription> {
        subscription.after_sequence = self.last_sequence().await?;
        let Subscription { id, from, to, events, created_at, .. } = &subscription;
        let mut tx = self.begin().await?;
        for end in [from, to] {
            if by_id(&tx, end).await?.is_none_or(|end| end.finished_at.is_some()) {
                bail!(Refused, "{end} has ended, and a subscription needs a live source and a live target");
            }
        }
        let sql = "INSERT INTO subscriptions (id, source, target, events, created_at, record)
            SELECT ?1, ?2, ?3, ?4, ?5, ?6 WHERE (SELECT COUNT(*) FROM subscriptions) < ?7";
        let events: BTreeSet<_> = events.iter().map(word).collect();
        let row = params![id, from, to, Json(&events), *created_at, Json(&subscription), MAX_SUBSCRIPTIONS];
        if tx.execute(sql, row).await? == 0 {
            bail!(Refused, "the project has {MAX_SUBSCRIPTIONS} subscriptions, the most it may; unsubscribe some");
        }
        tx.ring(SUBSCRIPTIONS);
        tx.commit().await?;
        Ok(subscription)
    }

    pub async fn unsubscribe(&self, id: &str) -> Result<bool> {
        let mut tx = self.begin().await?;
        let removed = remove(&mut tx, id).await?;
        tx.commit().await?;
        Ok(removed)
    }

    pub async fn subscription(&self, id: &str) -> Result<Option<Subscription>> {
        Ok(select(&self.read().await?, "SELECT record FROM subscriptions WHERE id = ?1", id).await?.pop())
    }

    /// Sources, each with events that somebody has subscribed to. A source may come several times.
    pub async fn subscribed_events(&self) -> Result<Vec<(String, Vec<Lifecycle>)>> {
        let rows = self.read().await?.query("SELECT DISTINCT source, events FROM subscriptions", params![]).await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get::<Json<_>>(1)?.0))).collect()
    }

    pub async fn subscriptions(&self) -> Result<Vec<Subscription>> {
        select(&self.read().await?, "SELECT record FROM subscriptions WHERE id > ?1 ORDER BY created_at", "").await
    }
}
