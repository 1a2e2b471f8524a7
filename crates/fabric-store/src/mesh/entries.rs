use fabric_api::actions::mesh::{Delete, Deleted, Put};
use fabric_api::{Identity, MeshEntry, Result, bail};

use crate::{Db, Json, Row, Store, params};

/// The channel that every changed key rings.
pub const KEYS: &str = "keys";

impl Store {
    pub async fn get(&self, key: &str) -> Result<Option<MeshEntry>> {
        let sql = "SELECT key, value, version, updated_at, updated_by FROM entries
                   WHERE key = ?1 AND value IS NOT NULL";
        self.read().await?.first(sql, params![key]).await?.as_ref().map(entry).transpose()
    }

    /// The first `limit` entries whose keys start with `prefix` and follow `after`, in key order.
    pub async fn entries(&self, prefix: &str, after: &str, limit: usize) -> Result<Vec<MeshEntry>> {
        let sql = "SELECT key, value, version, updated_at, updated_by FROM entries
                   WHERE key >= ?1 AND key < ?2 AND key <> ?4 AND value IS NOT NULL ORDER BY key LIMIT ?3";
        let end = format!("{prefix}{}", char::MAX);
        self.read().await?.query(sql, params![prefix.max(after), end, limit, after]).await?.iter().map(entry).collect()
    }

    pub async fn put(&self, by: &Identity, Put { key, value, if_version }: Put) -> Result<MeshEntry> {
        let mut tx = self.begin().await?;
        let (version, _) = check_version(&tx, &key, if_version).await?;
        let (version, updated_at) = (version + 1, tx.now());
        let sql = "INSERT INTO entries (key, value, version, updated_at, updated_by) VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT (key) DO UPDATE SET value = ?2, version = ?3, updated_at = ?4, updated_by = ?5";
        tx.execute(sql, params![key, Json(&value), version, updated_at, Json(by)]).await?;
        tx.ring(KEYS);
        tx.commit().await?;
        Ok(MeshEntry { key, value, version, updated_at, updated_by: by.clone() })
    }

    pub async fn delete(&self, Delete { key, if_version }: Delete) -> Result<Deleted> {
        let mut tx = self.begin().await?;
        let (version, exists) = check_version(&tx, &key, if_version).await?;
        if exists {
            tx.execute("UPDATE entries SET value = NULL WHERE key = ?1", params![key]).await?;
            tx.ring(KEYS);
            tx.commit().await?;
        }
        Ok(Deleted { deleted: exists, version: exists.then_some(version) })
    }
}

/// Gives a key's version and whether it has a value. An unwritten key has version 0; a deleted one keeps its last.
async fn check_version(db: &Db, key: &str, expected: Option<i64>) -> Result<(i64, bool)> {
    let row = db.first("SELECT version, value IS NOT NULL FROM entries WHERE key = ?1", params![key]).await?;
    let (version, exists) = match row {
        Some(row) => (row.get(0)?, row.get(1)?),
        None => (0, false),
    };
    match expected.filter(|expected| *expected != version) {
        None => Ok((version, exists)),
        Some(expected) if exists || version == 0 => {
            bail!(Conflict, "key {key} has version {version}, not {expected}, so nothing changed; read it again")
        }
        Some(expected) => bail!(
            Conflict,
            "key {key} was deleted and keeps version {version}, not {expected}, so nothing changed; \
             pass ifVersion: {version} to write it again"
        ),
    }
}

fn entry(row: &Row) -> Result<MeshEntry> {
    Ok(MeshEntry {
        key: row.get(0)?,
        value: row.get::<Json<_>>(1)?.0,
        version: row.get(2)?,
        updated_at: row.get(3)?,
        updated_by: row.get::<Json<_>>(4)?.0,
    })
}
