//! `fabric doctor`.

use clap::ValueEnum;
use fabric_api::text::word;
use fabric_api::{Result, bail};
use fabric_host::{Finding, Verdict};
use serde_json::json;

use super::Context;
use super::setup::{Client, State};

pub async fn execute(context: &Context) -> Result<()> {
    context
        .with_host(async |host| {
            let mut findings = host.checkup().await;
            findings.extend(Client::value_variants().iter().map(|client| client_finding(*client, context)));
            let problems = findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count();
            let report = json!({ "version": env!("CARGO_PKG_VERSION"), "ok": problems == 0, "findings": findings });
            context.show(&report, |_| listing(&findings))?;
            if problems > 0 {
                bail!(Failed, "{problems} of these checks found a problem");
            }
            Ok(())
        })
        .await
}

fn client_finding(client: Client, context: &Context) -> Finding {
    let name = word(&client);
    let (subject, setup) = (format!("client {name}"), format!("run `fabric setup {name}`"));
    match client.state(context) {
        Ok(State::Current) => Finding::ok(subject, "set up with this binary"),
        Ok(State::Elsewhere) => Finding::ok(subject, "has Fabric as a package of its own"),
        Ok(State::Absent) => Finding::unless_needed(false, subject, "not set up", setup),
        Ok(State::Outdated) => Finding::problem(subject, "set up in part, or with another version or binary", setup),
        Err(fault) => Finding::unless_needed(false, subject, fault.message, format!("then {setup}")),
    }
}

fn listing(findings: &[Finding]) -> String {
    let width = findings.iter().map(|finding| finding.subject.len()).max().unwrap_or_default();
    let entry = |Finding { subject, verdict, detail, fix }: &Finding| {
        let fix = fix.as_ref().map(|fix| format!("\n{:8} {:width$}  fix: {fix}", "", "")).unwrap_or_default();
        format!("\n{:8} {subject:width$}  {detail}{fix}", word(verdict))
    };
    format!("fabric {}\n{}", env!("CARGO_PKG_VERSION"), findings.iter().map(entry).collect::<String>())
}
