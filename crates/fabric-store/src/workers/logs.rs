//! Logs that every machine can read. A line's offset is what it would be in a file.

use fabric_api::Result;

use crate::{Row, Store, Tx, params};

pub(crate) async fn append(tx: &Tx, log: &str, line: &str) -> Result<()> {
    let sql = "INSERT INTO log_lines (log, start, finish, written_at, line)
        SELECT ?1, size, size + ?2, ?3, ?4
        FROM (SELECT COALESCE((SELECT finish FROM log_lines WHERE log = ?1 ORDER BY start DESC LIMIT 1), 0) AS size) AS file";
    tx.defer(sql, params![log, line.len() + 1, tx.now(), line]).await
}

fn located(rows: Vec<Row>) -> Result<Vec<(u64, String)>> {
    rows.iter().map(|row| Ok((row.get::<i64>(0)? as u64, row.get(1)?))).collect()
}

impl Store {
    /// The last lines that start before `before`, oldest first: at most `lines`, and about `bytes`.
    pub async fn log_before(&self, log: &str, before: u64, lines: usize, bytes: usize) -> Result<Vec<(u64, String)>> {
        let sql = "SELECT start, line FROM log_lines WHERE log = ?1 AND start < ?2
            AND start >= (SELECT MAX(start) FROM log_lines WHERE log = ?1 AND start < ?2) - ?4 ORDER BY start DESC LIMIT ?3";
        let mut page = located(self.read().await?.query(sql, params![log, before, lines, bytes]).await?)?;
        page.reverse();
        Ok(page)
    }

    /// The first lines that start at `from` or later.
    pub async fn log_from(&self, log: &str, from: u64, lines: usize, bytes: usize) -> Result<Vec<(u64, String)>> {
        let sql = "SELECT start, line FROM log_lines WHERE log = ?1 AND start >= ?2
            AND start <= (SELECT MIN(start) FROM log_lines WHERE log = ?1 AND start >= ?2) + ?4 ORDER BY start LIMIT ?3";
        located(self.read().await?.query(sql, params![log, from, lines, bytes]).await?)
    }
}
