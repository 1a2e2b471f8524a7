//! A portable statement in PostgreSQL's terms.

use std::pin::pin;

use fabric_api::error;
use futures::TryStreamExt;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::fault::Fault;
use crate::engine::Row;
use crate::engine::value::{Answer, Cell, Param};

pub struct Statement {
    sql: String,
    params: Vec<Param<'static>>,
}

impl Statement {
    pub fn new(sql: &str, params: &[Param<'_>]) -> Self {
        // Every second piece lies between quotes.
        let piece = |(index, piece): (usize, &str)| if index % 2 == 0 { piece.replace('?', "$") } else { piece.into() };
        let param = |param: &Param<'_>| match param {
            Param::Integer(value) => Param::Integer(*value),
            Param::Real(value) => Param::Real(*value),
            Param::Text(text) => Param::Text(text.as_deref().map(|text| escape(text).into())),
        };
        let sql = sql.split('\'').enumerate().map(piece).collect::<Vec<String>>().join("'");
        Self { sql, params: params.iter().map(param).collect() }
    }

    pub fn size(&self) -> usize {
        let size = |param: &Param<'_>| if let Param::Text(Some(text)) = param { text.len() } else { 8 };
        self.sql.len() + self.params.iter().map(size).sum::<usize>()
    }

    /// Takes one round trip, since the parameters bring their types.
    pub async fn run(&self, client: &Client) -> Result<Answer, Fault> {
        let params: Vec<_> = self.params.iter().map(typed).collect();
        let mut found = pin!(client.query_typed_raw(&self.sql, params).await?);
        let mut rows = Vec::new();
        while let Some(row) = found.try_next().await? {
            rows.push(Row((0..row.len()).map(|index| cell(&row, index)).collect::<Result<_, _>>()?));
        }
        Ok(Answer { rows, changed: found.rows_affected().unwrap_or(0) })
    }
}

fn typed<'a>(param: &'a Param<'_>) -> (&'a (dyn ToSql + Sync), Type) {
    match param {
        Param::Integer(value) => (value, Type::INT8),
        Param::Real(value) => (value, Type::FLOAT8),
        Param::Text(value) => (value, Type::TEXT),
    }
}

fn cell(row: &tokio_postgres::Row, index: usize) -> Result<Cell, Fault> {
    let cell = match *row.columns()[index].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(index)?.map(Cell::Integer),
        Type::INT4 => row.try_get::<_, Option<i32>>(index)?.map(|value| Cell::Integer(value.into())),
        Type::BOOL => row.try_get::<_, Option<bool>>(index)?.map(|value| Cell::Integer(value.into())),
        Type::FLOAT8 => row.try_get::<_, Option<f64>>(index)?.map(Cell::Real),
        Type::TEXT => row.try_get::<_, Option<&str>>(index)?.map(|text| Cell::Text(unescape(text))),
        ref other => Err(error!(Failed, "column {index} is {other}; CAST it to BIGINT, DOUBLE PRECISION or TEXT"))?,
    };
    Ok(cell.unwrap_or(Cell::Null))
}

/// PostgreSQL cannot store NUL. This spelling of it keeps both the order of texts and their prefixes.
fn escape(text: &str) -> String {
    text.replace('\x01', "\x01\x03").replace('\0', "\x01\x02")
}

fn unescape(text: &str) -> String {
    text.replace("\x01\x02", "\0").replace("\x01\x03", "\x01")
}
