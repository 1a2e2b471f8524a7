//! The reads that only the dashboard makes.

use fabric_api::{Activity, KeyOutline, Participant, Result};

use crate::participants::{LISTED, records};
use crate::{Json, Row, Store, params};

/// A program's activity, and the host that last ran it.
fn program(row: &Row) -> Result<(Activity, String)> {
    Ok((row.get::<Json<_>>(0)?.0, row.get(1)?))
}

impl Store {
    pub async fn newest_programs(&self, limit: usize) -> Result<Vec<(Activity, String)>> {
        let sql = "SELECT activity, host_id FROM programs ORDER BY started_at DESC LIMIT ?1";
        self.read().await?.query(sql, params![limit]).await?.iter().map(program).collect()
    }

    pub async fn program_activity(&self, id: &str) -> Result<Option<(Activity, String)>> {
        let sql = "SELECT activity, host_id FROM programs WHERE id = ?1";
        self.read().await?.first(sql, params![id]).await?.as_ref().map(program).transpose()
    }

    /// The agents of a program and of the programs below it, ended ones too.
    pub async fn program_agents(&self, program: &Activity) -> Result<Vec<Participant>> {
        let db = self.read().await?;
        let sql = "SELECT record FROM participants WHERE program_id = ?1 ORDER BY started_at DESC LIMIT ?2";
        let mut agents = records(db.query(sql, params![&program.id, LISTED]).await?)?;
        agents.reverse();
        // This may give some of other programs too; the parents' ids tell them apart.
        let sql = "SELECT record FROM participants WHERE root_id = ?1 AND started_at >= ?2
            AND kind = 'agent' AND parent_id <> root_id ORDER BY started_at LIMIT ?3";
        agents.extend(records(db.query(sql, params![&program.root_id, program.started_at, LISTED]).await?)?);
        Ok(agents)
    }

    /// The first keys in order, each with at most `chars` characters of its value.
    pub async fn key_outlines(&self, limit: usize, chars: usize) -> Result<Vec<KeyOutline>> {
        let sql = "SELECT key, version, updated_by, SUBSTR(value, 1, CAST(CAST(?2 AS BIGINT) AS INTEGER)) FROM entries
            WHERE value IS NOT NULL ORDER BY key LIMIT ?1";
        let outline = |row: &Row| {
            let updated_by = row.get::<Json<_>>(2)?.0;
            Ok(KeyOutline { key: row.get(0)?, version: row.get(1)?, updated_by, preview: row.get(3)? })
        };
        self.read().await?.query(sql, params![limit, chars]).await?.iter().map(outline).collect()
    }
}
