//! `fabric cost`.

use fabric_api::{CostGrouping, CostLine, Result, Usage, now};
use fabric_ui::format::{dollars, table};

use super::Context;

#[derive(clap::Args)]
pub struct Cost {
    /// One line for each run, model or day
    #[arg(long, value_name = "run|model|day", default_value = "day", value_parser = grouping)]
    by: CostGrouping,
    /// Count only the last so many days
    #[arg(long)]
    days: Option<u32>,
}

fn grouping(name: &str) -> serde_json::Result<CostGrouping> {
    serde_json::from_value(name.into())
}

impl Cost {
    pub async fn execute(self, context: &Context) -> Result<()> {
        let since = self.days.map_or(0, |days| now() - i64::from(days) * 86_400_000);
        context.with_host(async |host| context.show(&host.costs(self.by, since).await?, |lines| text(lines))).await
    }
}

fn text(lines: &[CostLine]) -> String {
    let row = |label: String, usage: Usage| {
        let tokens = [usage.input, usage.output, usage.cache_read, usage.cache_write].map(|count| count.to_string());
        [label].into_iter().chain(tokens).chain([dollars(usage.cost)]).collect()
    };
    let mut total = Usage::default();
    let mut rows = vec![["", "input", "output", "cache read", "cache write", "cost"].map(String::from).to_vec()];
    for CostLine { key, name, usage } in lines {
        total += *usage;
        rows.push(row(name.as_ref().map_or(key.clone(), |name| format!("{key} {name}")), *usage));
    }
    rows.push(row("total".into(), total));
    table(&rows)
}
