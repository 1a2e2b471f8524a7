//! The one mechanism for addressed messages: control commands, notices to Main, actors' mail and questions.
//!
//! - A letter is stored before its sender is told that it is queued.
//! - A recipient's letters keep the order in which they were posted.

use fabric_api::{Notice, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Json, Row, Store, Tx, Watch, params};

#[derive(Clone, Debug, PartialEq)]
pub struct Letter<T> {
    pub id: String,
    pub sequence: i64,
    pub body: T,
    /// How many wake-ups in a row led to it; 0 where that is not counted.
    pub depth: i64,
}

impl<T: DeserializeOwned> Letter<T> {
    pub(crate) fn from_row(row: &Row) -> Result<Self> {
        Ok(Self { id: row.get(0)?, sequence: row.get(1)?, body: row.get::<Json<T>>(2)?.0, depth: row.get(3)? })
    }
}

/// A notice for a one-shot agent, which goes to the inbox of the host that drives it.
#[derive(Deserialize, Serialize)]
pub struct AgentMail {
    pub to: String,
    pub notice: Notice,
}

pub fn host_inbox(host_id: &str) -> String {
    format!("host:{host_id}")
}

pub(crate) fn channel(recipient: &str) -> String {
    format!("inbox:{recipient}")
}

/// Posting an id that is still waiting changes nothing.
pub(crate) async fn post(tx: &mut Tx, recipient: &str, id: &str, body: &(impl Serialize + Sync)) -> Result<()> {
    post_at_depth(tx, recipient, id, body, 0).await
}

/// Posts what may wake a root's Main.
pub(crate) async fn post_notice(tx: &mut Tx, root_id: &str, notice: &Notice) -> Result<()> {
    let depth = crate::turns::next_depth(tx, &notice.from.id).await?;
    post_at_depth(tx, root_id, &notice.id, notice, depth).await
}

pub(crate) async fn post_at_depth(
    tx: &mut Tx,
    recipient: &str,
    id: &str,
    body: &(impl Serialize + Sync),
    depth: i64,
) -> Result<()> {
    let sql = "INSERT INTO inbox (recipient, sequence, id, posted_at, body, depth)
        VALUES (?1, (SELECT value FROM counters WHERE name = 'inbox'), ?2, ?3, ?4, ?5) ON CONFLICT (id) DO NOTHING";
    tx.advance("inbox").await?;
    tx.defer(sql, params![recipient, id, tx.now(), Json(body), depth]).await?;
    tx.ring(channel(recipient));
    Ok(())
}

pub(crate) async fn remove(tx: &mut Tx, id: &str) -> Result<bool> {
    Ok(tx.execute("DELETE FROM inbox WHERE id = ?1", params![id]).await? > 0)
}

impl Store {
    pub async fn post(&self, recipient: &str, id: &str, body: &(impl Serialize + Sync)) -> Result<()> {
        let mut tx = self.begin().await?;
        post(&mut tx, recipient, id, body).await?;
        tx.commit().await
    }

    pub async fn post_notice(&self, root_id: &str, notice: &Notice) -> Result<()> {
        let mut tx = self.begin().await?;
        post_notice(&mut tx, root_id, notice).await?;
        tx.commit().await
    }

    pub async fn watch_inbox(&self, recipient: &str) -> Result<Watch> {
        self.watch(&channel(recipient)).await
    }

    /// The letters past `after`. They stay until they are removed.
    pub async fn letters<T: DeserializeOwned>(&self, recipient: &str, after: i64) -> Result<Vec<Letter<T>>> {
        let sql =
            "SELECT id, sequence, body, depth FROM inbox WHERE recipient = ?1 AND sequence > ?2 ORDER BY sequence";
        self.read().await?.query(sql, params![recipient, after]).await?.iter().map(Letter::from_row).collect()
    }

    /// Removes and returns a recipient's letters, so that each is acted on at most once.
    pub async fn take_letters<T: DeserializeOwned>(&self, recipient: &str) -> Result<Vec<Letter<T>>> {
        let tx = self.begin().await?;
        let sql = "DELETE FROM inbox WHERE recipient = ?1 RETURNING id, sequence, body, depth";
        let rows = tx.query(sql, params![recipient]).await?;
        tx.commit().await?;
        let mut letters = rows.iter().map(Letter::from_row).collect::<Result<Vec<_>>>()?;
        letters.sort_by_key(|letter| letter.sequence);
        Ok(letters)
    }

    /// Gives how many of the letters were still waiting.
    pub async fn remove_letters(&self, ids: &[String]) -> Result<usize> {
        let mut tx = self.begin().await?;
        let mut removed = 0;
        for id in ids {
            removed += usize::from(remove(&mut tx, id).await?);
        }
        tx.commit().await?;
        Ok(removed)
    }
}
