//! Who waits for whom: a row of `asks` for each open ask, and for each wait of an agent or actor for an agent.
//!
//! Invariant: nobody waits, however indirectly, for itself.

use fabric_api::{Identity, Result, bail};

use crate::{Store, Tx, params};

fn wait_id(id: &str) -> String {
    format!("wait:{id}")
}

/// `waiter` is the agent or actor that this holds up.
pub(super) async fn add(tx: &Tx, id: &str, awaited: &str, waiter: Option<&Identity>, advice: &str) -> Result<()> {
    let cycle = "WITH RECURSIVE awaited (id) AS (
            SELECT actor_id FROM asks WHERE asker = ?1
            UNION SELECT asks.actor_id FROM asks JOIN awaited ON asks.asker = awaited.id)
        SELECT id FROM awaited WHERE id = ?2";
    if let Some(Identity { id, name, .. }) = waiter
        && (id == awaited || tx.first(cycle, params![awaited, id]).await?.is_some())
    {
        bail!(Refused, "it cannot answer before {name} has, so both would wait forever; {advice}");
    }
    let sql = "INSERT INTO asks (id, actor_id, asker) VALUES (?1, ?2, ?3)";
    tx.execute(sql, params![id, awaited, waiter.map(|waiter| &waiter.id)]).await.map(drop)
}

/// An activation or a run that was cut off has left its waits behind.
pub(crate) async fn forget_those_of(tx: &Tx, waiter_id: &str) -> Result<()> {
    tx.defer("DELETE FROM asks WHERE asker = ?1 AND id LIKE ?2", params![waiter_id, wait_id("%")]).await
}

impl Store {
    pub async fn begin_wait(&self, id: &str, agent_id: &str, waiter: &Identity) -> Result<()> {
        let tx = self.begin().await?;
        add(&tx, &wait_id(id), agent_id, Some(waiter), "go on without waiting for that agent").await?;
        tx.commit().await
    }

    pub async fn end_wait(&self, id: &str) -> Result<()> {
        let tx = self.begin().await?;
        tx.execute("DELETE FROM asks WHERE id = ?1", params![wait_id(id)]).await?;
        tx.commit().await
    }
}
