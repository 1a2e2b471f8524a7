//! `fabric trust`: saves a decision about the project in Pi's `trust.json`.

use fabric_api::Result;
use serde_json::json;

use super::Context;

#[derive(clap::Args)]
pub struct Trust {
    /// Refuse trust instead, which also rules out actors and durable work here
    #[arg(long, conflicts_with = "forget")]
    deny: bool,
    /// Remove the saved decision
    #[arg(long)]
    forget: bool,
}

impl Trust {
    pub fn execute(self, context: &Context) -> Result<()> {
        let project = context.settings.root("shell")?.sources.project;
        let (decision, directory) = ((!self.forget).then_some(!self.deny), project.config_dir.display());
        project.save_trust(decision)?;
        context.show(&json!({ "directory": project.config_dir, "trusted": decision }), |_| match decision {
            Some(true) => format!("{directory} is now trusted, in Fabric and in Pi."),
            Some(false) => format!("{directory} is now untrusted, in Fabric and in Pi."),
            None => format!("{directory} now has no decision of its own."),
        })
    }
}
