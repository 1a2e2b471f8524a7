//! What agents have used. A ledger sums a whole tree: one for each root, and one for each program.

use fabric_api::{Millis, Result, Usage};

use crate::{Db, Json, Store, Tx, params};

/// Rings when a ledger's agents have ended, so that a session can add their cost to its own.
pub fn ledger_channel(id: &str) -> String {
    format!("ledger:{id}")
}

/// Use by one run that is not stored yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    pub run_id: String,
    pub name: String,
    pub model: String,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ledger {
    pub usage: Usage,
    pub agents: u64,
}

pub(crate) async fn add(tx: &mut Tx, id: &str, more: Ledger) -> Result<()> {
    let sql = "INSERT INTO ledgers (id, input, output, cache_read, cache_write, cost, agents)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
        ON CONFLICT (id) DO UPDATE SET input = ledgers.input + ?2, output = ledgers.output + ?3,
            cache_read = ledgers.cache_read + ?4, cache_write = ledgers.cache_write + ?5,
            cost = ledgers.cost + ?6, agents = ledgers.agents + ?7";
    let Usage { input, output, cache_read, cache_write, cost } = more.usage;
    let [input, output, read, write, agents] = [input, output, cache_read, cache_write, more.agents].map(|n| n as i64);
    tx.defer(sql, params![id, input, output, read, write, cost, agents]).await
}

pub(crate) async fn itemize(tx: &mut Tx, charge: &Charge) -> Result<()> {
    let sql = "INSERT INTO charges (charged_at, run_id, name, model, usage) VALUES (?1, ?2, ?3, ?4, ?5)";
    let now = tx.now();
    tx.defer(sql, params![now, &charge.run_id, &charge.name, &charge.model, Json(&charge.usage)]).await?;
    Ok(())
}

pub(crate) async fn read(db: &Db, id: &str) -> Result<Ledger> {
    let sql = "SELECT input, output, cache_read, cache_write, cost, agents FROM ledgers WHERE id = ?1";
    let Some(row) = db.first(sql, params![id]).await? else { return Ok(Ledger::default()) };
    let count = |column| row.get::<i64>(column).map(|count| count as u64);
    let usage =
        Usage { input: count(0)?, output: count(1)?, cache_read: count(2)?, cache_write: count(3)?, cost: row.get(4)? };
    Ok(Ledger { usage, agents: count(5)? })
}

/// Holds what [`Store::take_unreported`] is not to give for the ledger `id`.
pub fn reported_ledger(id: &str) -> String {
    format!("reported:{id}")
}

impl Store {
    pub async fn ledger(&self, id: &str) -> Result<Ledger> {
        read(&self.read().await?, id).await
    }

    /// What a ledger has gained since the last call, in any host. So each cent is handed out once.
    pub async fn take_unreported(&self, id: &str) -> Result<Usage> {
        let reported_id = reported_ledger(id);
        let mut tx = self.begin().await?;
        let (total, reported) = (read(&tx, id).await?.usage, read(&tx, &reported_id).await?.usage);
        let usage = total - reported;
        if usage.tokens() == 0 && usage.cost < 1e-9 {
            return Ok(Usage::default());
        }
        add(&mut tx, &reported_id, Ledger { usage, agents: 0 }).await?;
        tx.commit().await?;
        Ok(usage)
    }

    /// Every charge from `since` on, with its time, oldest first.
    pub async fn charges(&self, since: Millis) -> Result<Vec<(Millis, Charge)>> {
        let sql =
            "SELECT charged_at, run_id, name, model, usage FROM charges WHERE charged_at >= ?1 ORDER BY charged_at";
        let rows = self.read().await?.query(sql, params![since]).await?;
        let charge = |row: &crate::Row| {
            let usage = row.get::<Json<Usage>>(4)?.0;
            Ok((row.get(0)?, Charge { run_id: row.get(1)?, name: row.get(2)?, model: row.get(3)?, usage }))
        };
        rows.iter().map(charge).collect()
    }
}
