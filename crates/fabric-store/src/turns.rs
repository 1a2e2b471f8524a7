//! What is known of a participant's present turn.
//!
//! Its depth counts the messages that led to it since a person spoke or real work was done. A message or an event
//! is one deeper than its sender's turn, which is how a loop of wake-ups shows.

use fabric_api::Result;
use serde::{Deserialize, Serialize};

use crate::{Db, Row, Store, Tx, params};

/// How far a session has moved on: `task` rises with a person's input, and `main` with every step.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Revisions {
    pub main: i64,
    pub task: i64,
}

async fn depth(db: &Db, id: &str) -> Result<i64> {
    db.first("SELECT depth FROM turns WHERE id = ?1", params![id]).await?.map_or(Ok(0), |row| row.get(0))
}

/// The depth of what `sender` sends now.
pub(crate) async fn next_depth(db: &Db, sender: &str) -> Result<i64> {
    Ok(depth(db, sender).await? + 1)
}

pub(crate) async fn set_depth(tx: &mut Tx, id: &str, depth: i64) -> Result<()> {
    let sql = "INSERT INTO turns (id, depth) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET depth = ?2";
    tx.execute(sql, params![id, depth]).await.map(drop)
}

fn revisions(row: Option<Row>) -> Result<Revisions> {
    row.map_or(Ok(Revisions::default()), |row| Ok(Revisions { main: row.get(0)?, task: row.get(1)? }))
}

pub(crate) async fn advance(tx: &mut Tx, root_id: &str, by: Revisions) -> Result<Revisions> {
    let sql = "INSERT INTO turns (id, main_revision, task_revision) VALUES (?1, ?2, ?3) ON CONFLICT (id)
        DO UPDATE SET main_revision = turns.main_revision + ?2, task_revision = turns.task_revision + ?3
        RETURNING main_revision, task_revision";
    revisions(tx.first(sql, params![root_id, by.main, by.task]).await?)
}

impl Store {
    /// Writes only if that changes anything, since tools reset the depth all the time.
    pub async fn set_depth(&self, id: &str, new: i64) -> Result<()> {
        if depth(&self.read().await?, id).await? == new {
            return Ok(());
        }
        let mut tx = self.begin().await?;
        set_depth(&mut tx, id, new).await?;
        tx.commit().await
    }

    pub async fn revisions(&self, root_id: &str) -> Result<Revisions> {
        let sql = "SELECT main_revision, task_revision FROM turns WHERE id = ?1";
        revisions(self.read().await?.first(sql, params![root_id]).await?)
    }
}
