//! Detached programs that have not ended, each with what a new host needs in order to go on with it.

use fabric_api::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Json, Store, params};

impl Store {
    /// Makes this host a program's owner in place of `former`.
    ///
    /// Invariant: of several hosts that saw the same former owner, or none, exactly one gets `true`.
    pub async fn claim_detached(&self, id: &str, former: Option<&str>, job: &(impl Serialize + Sync)) -> Result<bool> {
        let tx = self.begin().await?;
        let owner = tx.first("SELECT host_id FROM detached WHERE id = ?1", params![id]).await?;
        if owner.map(|row| row.get::<String>(0)).transpose()?.as_deref() != former {
            return Ok(false);
        }
        let sql = "INSERT INTO detached (id, host_id, job) VALUES (?1, ?2, ?3)
            ON CONFLICT (id) DO UPDATE SET host_id = ?2, job = ?3";
        tx.execute(sql, params![id, self.host_id(), Json(job)]).await?;
        tx.commit().await?;
        Ok(true)
    }

    /// Each one's owner and job.
    pub async fn detached<T: DeserializeOwned>(&self) -> Result<Vec<(String, T)>> {
        let rows = self.read().await?.query("SELECT host_id, job FROM detached", params![]).await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get::<Json<T>>(1)?.0))).collect()
    }

    /// No host goes on with it after this.
    pub async fn forget_detached(&self, id: &str) -> Result<()> {
        let tx = self.begin().await?;
        tx.execute("DELETE FROM detached WHERE id = ?1", params![id]).await?;
        tx.commit().await
    }
}
