//! Limits on what a tree of agents may use. Each is kept against a ledger that every host of the tree adds to.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabric_api::{BudgetSummary, CostGrouping, CostLine, Millis, Result, Usage, bail, error};
use serde::{Deserialize, Serialize};

use crate::Host;
use crate::dispatch::Call;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Limit {
    /// The id of a root or of a program.
    pub ledger: String,
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
    pub agents: Option<u64>,
}

impl Limit {
    pub fn meters(&self) -> bool {
        self.usd.is_some() || self.tokens.is_some()
    }
}

/// Every limit that a child started by this call counts against: its root's first, then each program's above it.
pub(crate) fn limits_of(call: &Call) -> Arc<[Limit]> {
    let mut limits = call.caller.limits.clone();
    if limits.is_empty() {
        let usd = Some(call.settings.agents.budget_usd).filter(|usd| *usd > 0.0);
        limits.push(Limit { ledger: call.caller.root_id.clone(), usd, ..Limit::default() });
    }
    limits.extend(call.program.as_ref().map(|program| program.limit.lock().clone()));
    limits.into()
}

/// What the work of an actor of `owner` on this call's question counts against, besides its own limits.
pub(crate) fn limits_of_asker(call: &Call, owner: &str) -> Vec<Limit> {
    let mut limits = limits_of(call).to_vec();
    if limits[0].ledger != owner {
        // The owner's session reports the cost, and two must not.
        limits.push(Limit { ledger: fabric_store::reported_ledger(&limits[0].ledger), ..Limit::default() });
    }
    limits
}

/// Fails once any of the limits is spent.
pub(crate) async fn check(host: &Host, limits: &[Limit]) -> Result<()> {
    let anew =
        if host.is_resident() { "; durable work keeps its budget, so then start or create it again" } else { "" };
    for limit in limits.iter().filter(|limit| limit.meters()) {
        let spent = spent(host, &limit.ledger).await?;
        // Sums of prices are inexact: three times 0.1 must count as all of 0.3.
        if let Some(usd) = limit.usd.filter(|usd| spent.cost >= usd - 1e-9) {
            bail!(
                Budget,
                "the budget of ${usd} is spent (${:.4}); raise agents.budgetUsd or --budget-usd to go on{anew}",
                spent.cost
            );
        }
        if let Some(tokens) = limit.tokens.filter(|tokens| spent.tokens() >= *tokens) {
            bail!(
                Budget,
                "the token budget of {tokens} is spent ({}); raise tokenBudget or --token-budget to go on{anew}",
                spent.tokens()
            );
        }
    }
    Ok(())
}

pub(crate) async fn spent(host: &Host, ledger: &str) -> Result<Usage> {
    let store = host.store().await?;
    host.recorder.save(store).await?;
    Ok(store.ledger(ledger).await?.usage)
}

pub(crate) async fn summary(host: &Host, limits: &[Limit]) -> Result<Option<BudgetSummary>> {
    let Some((ledger, limit)) = limits.iter().find_map(|limit| Some((&limit.ledger, limit.usd?))) else {
        return Ok(None);
    };
    let usage = spent(host, ledger).await?;
    Ok(Some(BudgetSummary {
        limit,
        spent: usage.cost,
        remaining: (limit - usage.cost).max(0.0),
        tokens: usage.tokens(),
    }))
}

/// Adds what the root's whole tree has used since the last time to the session's total.
pub(crate) async fn report(host: &Host) -> Result<()> {
    if host.root.lock().is_some() && host.front.session().is_some() {
        let usage = host.store().await?.take_unreported(&host.caller().root_id).await?;
        if usage != Usage::default() {
            host.front.add_usage(usage);
        }
    }
    Ok(())
}

pub(crate) async fn keep_reporting(host: Arc<Host>) -> Result<()> {
    if host.front.session().is_none() {
        return Ok(());
    }
    let mut ended = host.store().await?.watch(&fabric_store::ledger_channel(&host.caller().root_id)).await?;
    loop {
        // What cannot be reported now stays in the ledger for the next time.
        _ = report(&host).await;
        ended.changed().await;
    }
}

impl Host {
    /// What the project's agents have cost since `since`. Days are the local time zone's.
    pub async fn costs(&self, grouping: CostGrouping, since: Millis) -> Result<Vec<CostLine>> {
        let zone = jiff::tz::TimeZone::system();
        let mut lines = BTreeMap::new();
        for (at, charge) in self.store().await?.charges(since).await? {
            let (key, name) = match grouping {
                CostGrouping::Run => (charge.run_id, Some(charge.name)),
                CostGrouping::Model => (charge.model, None),
                CostGrouping::Day => {
                    let time = jiff::Timestamp::from_millisecond(at).map_err(|fault| error!(Failed, "{fault}"))?;
                    (zone.to_datetime(time).date().to_string(), None)
                }
            };
            lines.entry(key.clone()).or_insert(CostLine { key, name, usage: Usage::default() }).usage += charge.usage;
        }
        let mut lines: Vec<CostLine> = lines.into_values().collect();
        if grouping != CostGrouping::Day {
            lines.sort_by(|a, b| b.usage.cost.total_cmp(&a.usage.cost));
        }
        Ok(lines)
    }
}
