//! `fabric log`.

use fabric_api::actions::agents;
use fabric_api::{LogLine, LogView, Result};
use fabric_host::Host;

use super::Context;
use super::control::Target;
use crate::shell;

#[derive(clap::Args)]
pub struct Log {
    #[command(flatten)]
    target: Target,
    /// How many of the newest entries to start with
    #[arg(short = 'n', long)]
    lines: Option<usize>,
    /// Go on printing entries until it ends; with --json, one on each line
    #[arg(short, long)]
    follow: bool,
}

fn text(lines: &[LogLine]) -> String {
    lines.iter().map(LogLine::to_string).collect()
}

impl Log {
    pub async fn execute(self, context: &Context) -> Result<()> {
        let request = agents::Log { id: self.target.id, lines: self.lines, ..agents::Log::default() };
        context
            .with_host(async |host| match self.follow {
                true => follow(host, request, context.json).await,
                false => context.show(&host.act(request).await?, |log| text(log.lines())),
            })
            .await
    }
}

async fn follow(host: &Host, mut request: agents::Log, json: bool) -> Result<()> {
    let mut directory = host.watch_directory().await?;
    loop {
        let log: LogView = host.act(request.clone()).await?;
        let lines = log.lines();
        let shown = if json { lines.iter().flat_map(|line| [&line.raw, "\n"]).collect() } else { text(lines) };
        if !shown.is_empty() {
            shell::print(&shown)?;
        }
        (request.after, request.lines) = (lines.last().map(|last| last.offset).or(request.after), None);
        match lines.is_empty() {
            true if log.has_ended() => return Ok(()),
            true => directory.changed().await?,
            false => {}
        }
    }
}
