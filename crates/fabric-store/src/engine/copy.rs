//! Moves a project from one machine to several.

use fabric_api::{Result, bail};

use super::value::Param;
use super::{Backend, Row, Store, Tx, params};

const ROWS_PER_STATEMENT: i64 = 200;

impl Store {
    /// Copies every table of a SQLite store into an empty PostgreSQL namespace, all or nothing, and gives the
    /// number of rows. Nobody can write to either meanwhile. The project's programs follow it to its new name.
    pub async fn copy_into(&self, target: &Store, old_name: &str, new_name: &str) -> Result<u64> {
        if !matches!((&self.0.backend, &target.0.backend), (Backend::Sqlite(_), Backend::Postgres(_))) {
            bail!(Invalid, "only a SQLite store can be copied, and only into PostgreSQL");
        }
        let (from, to) = (self.begin().await?, target.begin().await?);
        // In the order of their creation, which foreign keys follow.
        let sql = "SELECT name FROM sqlite_schema
                   WHERE type = 'table' AND name <> 'watchers' AND name NOT GLOB 'sqlite_*' ORDER BY rowid";
        let tables = from.query(sql, params![]).await?.iter().map(|row| row.get(0)).collect::<Result<Vec<String>>>()?;
        for table in &tables {
            if !to.run(&format!(r#"SELECT 1 FROM "{table}" LIMIT 1"#), &[]).await?.rows.is_empty() {
                bail!(
                    Conflict,
                    "that namespace already holds {table}, so nothing was copied; choose a new mesh.namespace"
                );
            }
        }
        let mut copied = 0;
        for table in &tables {
            copied += copy_table(&from, &to, table).await?;
        }
        to.execute("UPDATE journals SET project = ?2 WHERE project = ?1", params![old_name, new_name]).await?;
        to.commit_synced().await?;
        Ok(copied)
    }
}

async fn copy_table(from: &Tx, to: &Tx, table: &str) -> Result<u64> {
    let types = from.query("SELECT type FROM pragma_table_info(?1) ORDER BY cid", params![table]).await?;
    let types = types.iter().map(|row| row.get(0)).collect::<Result<Vec<String>>>()?;
    let page = format!(r#"SELECT *, rowid FROM "{table}" WHERE rowid > ?1 ORDER BY rowid LIMIT {ROWS_PER_STATEMENT}"#);
    let (mut after, mut copied) = (i64::MIN, 0);
    loop {
        let rows = from.run(&page, &[Param::Integer(Some(after))]).await?.rows;
        let Some(last) = rows.last() else { return Ok(copied) };
        after = last.get(types.len())?;
        let (mut values, mut tuples) = (Vec::new(), Vec::new());
        for row in &rows {
            let mut places = Vec::new();
            for (index, column_type) in types.iter().enumerate() {
                values.push(param(row, index, column_type)?);
                places.push(format!("?{}", values.len()));
            }
            tuples.push(format!("({})", places.join(",")));
        }
        copied += to.run(&format!(r#"INSERT INTO "{table}" VALUES {}"#, tuples.join(",")), &values).await?.changed;
    }
}

fn param(row: &Row, index: usize, column_type: &str) -> Result<Param<'static>> {
    Ok(match column_type {
        "INTEGER" => Param::Integer(row.get(index)?),
        "TEXT" => Param::Text(row.get::<Option<String>>(index)?.map(Into::into)),
        _ => Param::Real(row.get(index)?),
    })
}
