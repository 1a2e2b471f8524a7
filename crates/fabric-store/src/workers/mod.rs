//! What only several machines need: runs that wait for a worker, and the commits and logs that travel with them.

pub(crate) mod jobs;
pub(crate) mod logs;
pub(crate) mod parcels;
#[cfg(test)]
mod tests;

use fabric_api::{Millis, Result};

use crate::{Store, params};

impl Store {
    /// Forgets the parcels and log lines that were stored before `before`.
    pub async fn prune_shared_files(&self, before: Millis) -> Result<()> {
        let tx = self.begin().await?;
        tx.defer("DELETE FROM parcels WHERE sent_at < ?1", params![before]).await?;
        tx.defer("DELETE FROM log_lines WHERE written_at < ?1", params![before]).await?;
        tx.commit().await
    }
}
