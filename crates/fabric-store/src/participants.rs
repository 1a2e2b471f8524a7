//! The directory of roots, agents and actors.

use fabric_api::text::word;
use fabric_api::{Millis, Participant, Result};

use crate::workers::jobs;
use crate::{Db, Json, Row, Store, Tx, params};

/// Rings whenever a participant or a program's activity changes.
pub const DIRECTORY: &str = "directory";

/// The most past agents that one list gives.
pub(crate) const LISTED: i64 = 5000;

const UPDATE: &str =
    "UPDATE participants SET record = ?3, ended_at = ?4 WHERE id = ?1 AND host_id = ?2 AND ended_at IS NULL";

/// Adds a participant, or moves it to the host that it now names.
pub(crate) async fn enlist(tx: &mut Tx, who: &Participant) -> Result<()> {
    let sql = "INSERT INTO participants (id, kind, root_id, parent_id, program_id, host_id, started_at, record)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
        ON CONFLICT (id) DO UPDATE SET root_id = ?3, parent_id = ?4, host_id = ?6, record = ?8, ended_at = NULL";
    let Participant { id, root_id, owner_host_id, started_at, .. } = who;
    let (parent, program) = (who.parent_id.as_deref(), who.program_id.as_deref());
    tx.defer(sql, params![id, word(&who.kind), root_id, parent, program, owner_host_id, *started_at, Json(who)])
        .await?;
    tx.ring(DIRECTORY);
    Ok(())
}

/// Saves a participant's state, which takes it out of the directory if it has `finished_at`.
///
/// Invariant: nothing changes once it has left or another host owns it, and `false` says so.
pub(crate) async fn update(tx: &mut Tx, who: &Participant) -> Result<bool> {
    announce_change(tx, who).await?;
    Ok(tx.execute(UPDATE, params![&who.id, &who.owner_host_id, Json(who), who.finished_at]).await? > 0)
}

/// As [`update`], for when it does not matter whether that was refused.
pub(crate) async fn save(tx: &mut Tx, who: &Participant) -> Result<()> {
    announce_change(tx, who).await?;
    tx.defer(UPDATE, params![&who.id, &who.owner_host_id, Json(who), who.finished_at]).await
}

async fn announce_change(tx: &mut Tx, who: &Participant) -> Result<()> {
    tx.ring(DIRECTORY);
    if who.on.is_some() { jobs::revise(tx, &who.id).await } else { Ok(()) }
}

pub(crate) fn records(rows: Vec<Row>) -> Result<Vec<Participant>> {
    rows.iter().map(|row| Ok(row.get::<Json<Participant>>(0)?.0)).collect()
}

pub(crate) async fn by_id(db: &Db, id: &str) -> Result<Option<Participant>> {
    Ok(records(db.query("SELECT record FROM participants WHERE id = ?1", params![id]).await?)?.pop())
}

impl Store {
    pub async fn enlist(&self, who: &Participant) -> Result<()> {
        let mut tx = self.begin().await?;
        enlist(&mut tx, who).await?;
        tx.commit().await
    }

    pub async fn update_participant(&self, who: &Participant) -> Result<bool> {
        let mut tx = self.begin().await?;
        let updated = update(&mut tx, who).await?;
        tx.commit().await?;
        Ok(updated)
    }

    /// Notes that an ended run has been cleaned up.
    pub async fn mark_cleaned(&self, id: &str) -> Result<()> {
        let tx = self.begin().await?;
        let Some(who) = by_id(&tx, id).await? else { return Ok(()) };
        let sql = "UPDATE participants SET record = ?2 WHERE id = ?1 AND ended_at IS NOT NULL";
        tx.defer(sql, params![id, Json(&Participant { cleaned: Some(true), ..who })]).await?;
        tx.commit().await
    }

    /// Up to two participants whose ids start with `prefix`, an exact match first.
    pub async fn participants_by_prefix(&self, prefix: &str) -> Result<Vec<Participant>> {
        let sql = "SELECT record FROM participants WHERE id >= ?1 AND id < ?2 ORDER BY id LIMIT 2";
        records(self.read().await?.query(sql, params![prefix, format!("{prefix}{}", char::MAX)]).await?)
    }

    /// Everyone who has not left, oldest first. Their hosts may have died.
    pub async fn directory(&self) -> Result<Vec<Participant>> {
        let sql = "SELECT record FROM participants WHERE ended_at IS NULL ORDER BY started_at";
        records(self.read().await?.query(sql, params![]).await?)
    }

    /// The agents under a root, ended ones too, oldest first.
    pub async fn lineage(&self, root_id: &str) -> Result<Vec<Participant>> {
        let sql = "SELECT record FROM participants WHERE root_id = ?1 AND kind = 'agent'
            ORDER BY started_at DESC LIMIT ?2";
        let mut agents = records(self.read().await?.query(sql, params![root_id, LISTED]).await?)?;
        agents.reverse();
        Ok(agents)
    }

    /// Forgets roots that left before `before`, with their subscriptions and the notices that never reached them.
    pub async fn prune_roots(&self, before: Millis) -> Result<()> {
        let tx = self.begin().await?;
        let letters = "DELETE FROM inbox WHERE posted_at < ?1
            AND recipient IN (SELECT id FROM participants WHERE ended_at < ?1 AND kind = 'root')";
        tx.execute(letters, params![before]).await?;
        let subscriptions = "DELETE FROM subscriptions WHERE EXISTS (SELECT 1 FROM participants
            WHERE participants.id IN (source, target) AND ended_at < ?1)";
        tx.execute(subscriptions, params![before]).await?;
        let turns = "DELETE FROM turns WHERE id IN (SELECT id FROM participants WHERE ended_at < ?1 AND kind = 'root')";
        tx.execute(turns, params![before]).await?;
        tx.execute("DELETE FROM participants WHERE ended_at < ?1 AND kind = 'root'", params![before]).await?;
        tx.commit().await
    }
}
