use fabric_api::actions::mesh::{Publish, Read};
use fabric_api::{Identity, MeshEvent, Result, Topic, new_id};

use crate::{Db, Json, Row, Store, Tx, Watch, params};

/// The channel that every new event rings.
pub const EVENTS: &str = "events";

fn topic_channel(topic: &str) -> String {
    format!("topic:{topic}")
}

fn recipient_channel(to: &str) -> String {
    format!("recipient:{to}")
}

/// How many events one transaction prunes, so that other writers barely wait.
const PRUNE_BATCH: i64 = 200;

/// Publishes an event as part of a larger transaction.
pub(crate) async fn append_event(tx: &mut Tx, from: &Identity, publish: Publish) -> Result<MeshEvent> {
    let Publish { topic, kind, to, text, data } = publish;
    let (id, kind, created_at) = (new_id(), kind.unwrap_or_else(|| "message".to_owned()), tx.now());
    // The newest event is never pruned, so the log is its own counter.
    let sequence: i64 = tx.query("SELECT COALESCE(MAX(sequence), 0) + 1 FROM events", params![]).await?[0].get(0)?;
    let sql = "INSERT INTO events (sequence, id, topic, kind, sender, recipient, text, data, created_at, depth)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, COALESCE((SELECT depth FROM turns WHERE id = ?10), 0) + 1)";
    let (sender, json) = (Json(from), data.as_ref().map(Json));
    tx.defer(sql, params![sequence, id, topic, kind, sender, to, text, json, created_at, from.id]).await?;
    tx.ring(EVENTS);
    tx.ring(topic_channel(&topic));
    to.iter().for_each(|to| tx.ring(recipient_channel(to)));
    Ok(MeshEvent { id, sequence, topic, kind, from: from.clone(), to, text, data, created_at })
}

/// A statement for each filter and direction, so that each walks an index.
macro_rules! select_events {
    ($read:expr, $filter:literal) => {
        if $read.after.is_some() { select_events!(@ $filter, "ASC") } else { select_events!(@ $filter, "DESC") }
    };
    (@ $filter:literal, $direction:literal) => {
        concat!(
            "SELECT id, sequence, topic, kind, sender, recipient, text, data, created_at FROM events ",
            "WHERE sequence > ?1 ", $filter, " ORDER BY sequence ", $direction, " LIMIT ?2"
        )
    };
}

/// [`Store::events`], inside a transaction too.
pub(crate) async fn read_events(db: &Db, read: &Read) -> Result<Vec<MeshEvent>> {
    let (after, limit) = (read.after.unwrap_or(0), read.limit.unwrap_or(usize::MAX));
    let rows = match (&read.topic, &read.to) {
        (None, None) => db.query(select_events!(read, ""), params![after, limit]).await,
        (Some(topic), None) => db.query(select_events!(read, "AND topic = ?3"), params![after, limit, topic]).await,
        (None, Some(to)) => db.query(select_events!(read, "AND recipient = ?3"), params![after, limit, to]).await,
        (Some(topic), Some(to)) => {
            db.query(select_events!(read, "AND topic = ?3 AND recipient = ?4"), params![after, limit, topic, to]).await
        }
    };
    let mut events = rows?.iter().map(event).collect::<Result<Vec<_>>>()?;
    if read.after.is_none() {
        events.reverse();
    }
    Ok(events)
}

fn event(row: &Row) -> Result<MeshEvent> {
    Ok(MeshEvent {
        id: row.get(0)?,
        sequence: row.get(1)?,
        topic: row.get(2)?,
        kind: row.get(3)?,
        from: row.get::<Json<_>>(4)?.0,
        to: row.get(5)?,
        text: row.get(6)?,
        data: row.get::<Option<Json<_>>>(7)?.map(|data| data.0),
        created_at: row.get(8)?,
    })
}

impl Store {
    pub async fn publish(&self, from: &Identity, publish: Publish) -> Result<MeshEvent> {
        let mut tx = self.begin().await?;
        let event = append_event(&mut tx, from, publish).await?;
        tx.commit().await?;
        Ok(event)
    }

    /// Matching events, oldest first: the first `limit` past `after`, or without it the last `limit`.
    pub async fn events(&self, read: &Read) -> Result<Vec<MeshEvent>> {
        read_events(&self.read().await?, read).await
    }

    /// Watches as narrowly as `read` allows, so that an event does not wake everyone who waits for another.
    pub async fn watch_events(&self, read: &Read) -> Result<Watch> {
        let narrow = read.to.as_deref().map(recipient_channel).or(read.topic.as_deref().map(topic_channel));
        self.watch(narrow.as_deref().unwrap_or(EVENTS)).await
    }

    /// The sequence, topic and recipient of some of the next events past `after`.
    pub async fn event_addresses(&self, after: i64) -> Result<Vec<(i64, String, Option<String>)>> {
        let sql = "SELECT sequence, topic, recipient FROM events WHERE sequence > ?1 ORDER BY sequence LIMIT 1000";
        let rows = self.read().await?.query(sql, params![after]).await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?, row.get(2)?))).collect()
    }

    /// The newest event's sequence, or 0.
    pub async fn last_sequence(&self) -> Result<i64> {
        self.read().await?.query("SELECT COALESCE(MAX(sequence), 0) FROM events", params![]).await?[0].get(0)
    }

    /// All topics, by name. It hops through the index from one to the next, whatever the number of events.
    pub async fn topics(&self) -> Result<Vec<Topic>> {
        let sql = "WITH RECURSIVE topics (name) AS (
                     SELECT MIN(topic) FROM events
                     UNION ALL
                     SELECT (SELECT MIN(topic) FROM events WHERE topic > name) FROM topics WHERE name IS NOT NULL)
                   SELECT name, sequence, created_at FROM topics
                   JOIN events ON sequence = (SELECT MAX(sequence) FROM events WHERE topic = name) ORDER BY name";
        let rows = self.read().await?.query(sql, params![]).await?;
        let topic = |row: &Row| Ok(Topic { name: row.get(0)?, last_sequence: row.get(1)?, last_at: row.get(2)? });
        rows.iter().map(topic).collect()
    }

    /// Deletes all but the newest `keep` events (at least one), sparing those past any row of `cursors`.
    /// Gives how many went.
    pub async fn prune_events(&self, keep: u64) -> Result<u64> {
        let sql = "DELETE FROM events WHERE sequence <= (SELECT MIN(bound) FROM (
                     SELECT MAX(sequence) - ?1 AS bound FROM events
                     UNION ALL SELECT MIN(sequence) + ?2 - 1 FROM events
                     UNION ALL SELECT MIN(sequence) FROM cursors) AS bounds)";
        let mut pruned = 0;
        loop {
            let tx = self.begin().await?;
            let batch = tx.execute(sql, params![keep.max(1), PRUNE_BATCH]).await?;
            tx.commit().await?;
            pruned += batch;
            if batch < PRUNE_BATCH as u64 {
                return Ok(pruned);
            }
            tokio::task::yield_now().await;
        }
    }
}
