//! The commands for several machines: `fabric worker` and `fabric copy-store`.

use std::pin::pin;

use fabric_api::{Result, bail};
use fabric_host::Host;
use serde_json::json;

use super::Context;
use crate::shell;

#[derive(clap::Args)]
pub struct Worker {
    /// Also take the runs that were requested with this label as `on`
    #[arg(short, long = "label", value_name = "LABEL")]
    labels: Vec<String>,
}

impl Worker {
    pub async fn execute(self, context: &Context) -> Result<()> {
        let host = context.settings.host(false)?;
        let served = self.serve(&host, context).await;
        _ = tokio::time::timeout(shell::LAST_STEPS, host.shut_down()).await;
        served
    }

    async fn serve(self, host: &Host, context: &Context) -> Result<()> {
        let worker = fabric_host::Worker::join(host, self.labels, shell::say).await?;
        let (interrupted, mut serving) = (shell::interruption()?, pin!(worker.serve()));
        let (name, labels, places) = (&worker.name, &worker.labels, worker.places());
        let ready = json!({ "worker": name, "labels": labels, "places": places });
        context.show(&ready, |_| format!("{name} takes runs on {}, {places} at a time.", labels.join(", ")))?;
        tokio::select! {
            served = &mut serving => return served,
            () = interrupted => worker.drain(),
        }
        let interrupted_again = shell::interruption()?;
        shell::say("Finishing the runs under way. Interrupt again to leave them to another worker.");
        tokio::select! {
            served = serving => served,
            () = interrupted_again => bail!(Cancelled, "interrupted"),
        }
    }
}

pub async fn copy_store(context: &Context) -> Result<()> {
    context
        .with_host(async |host| {
            let rows = host.copy_store().await?;
            context.show(&json!({ "rows": rows }), |_| format!("Copied {rows} rows. The SQLite store is unchanged."))
        })
        .await
}
