//! What every host on PostgreSQL needs, worker or not.

use std::sync::Arc;

use fabric_api::{Error, Result, bail, error};
use fabric_store::{Location, Store};

use crate::Host;
use crate::config::Trust;

pub(super) fn fenced() -> Error {
    error!(Stale, "this process was cut off from the store for so long that the others gave it up; start it again")
}

/// Nothing that a fenced host does can be stored, so it must stop spending.
pub(crate) async fn stop_when_fenced(host: Arc<Host>) -> Result<()> {
    host.store().await?.died(&host.id).await;
    if !host.is_closing() {
        host.front.warn(&format!("its agents and programs are stopped: {}", fenced()));
        host.stop_agents("its host was cut off from the store").await;
    }
    Ok(())
}

impl Host {
    /// Copies the project's SQLite store into its empty namespace on PostgreSQL, and gives the number of rows.
    pub async fn copy_store(&self) -> Result<u64> {
        let file = self.config.project().settings_file();
        if matches!(self.config.trust()?, Trust::Undecided | Trust::Withheld) && file.exists() {
            bail!(
                Refused,
                "nothing was copied, since {} may name the store and is not trusted; run `fabric trust`, or add --trust",
                file.display()
            );
        }
        let target @ Location::Postgres { .. } = self.config.store_location()? else {
            bail!(Invalid, "there is nowhere to copy to; set FABRIC_STORE_URL or mesh.url, and mesh.namespace");
        };
        let directory = self.config.sqlite_dir()?;
        if !Store::exists_in(&directory) {
            bail!(NotFound, "this project has no SQLite store in {}, so there is nothing to copy", directory.display());
        }
        let (target, source) =
            (Store::open(target, &self.id).await?, Store::open(Location::Sqlite(directory), &self.id).await?);
        let copying = async {
            for who in source.directory().await? {
                if source.is_alive(&who.owner_host_id).await? {
                    bail!(Refused, "{} ({}) still uses the SQLite store; end it, then copy", who.name, who.id);
                }
            }
            let root = self.config.project().root.display().to_string();
            source.copy_into(&target, &root, &self.project_name()?).await
        };
        let copied = copying.await;
        tokio::join!(source.close(), target.close());
        copied
    }
}
