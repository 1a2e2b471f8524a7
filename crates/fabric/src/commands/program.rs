//! Where a command's program comes from, and `fabric check`.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use fabric_api::{Result, bail, error};
use fabric_host::Host;
use serde_json::json;

use super::Context;

/// Far above what the guest takes, so that its own message names the limit, while an endless input still ends.
const MAX_READ: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Source {
    /// A file, the name of a saved program, or - for standard input
    #[arg(value_name = "FILE | NAME | -", conflicts_with = "eval")]
    program: Option<PathBuf>,
    /// The program itself
    #[arg(short, long, value_name = "CODE", allow_hyphen_values = true)]
    eval: Option<String>,
}

impl Source {
    /// The file's name without its ending, for progress displays.
    pub fn name(&self) -> Option<String> {
        Some(self.program.as_ref()?.file_stem()?.to_str().filter(|name| *name != "-")?.into())
    }

    pub fn is_given(&self) -> bool {
        self.program.is_some() || self.eval.is_some()
    }

    pub async fn read(&self, host: &Host) -> Result<String> {
        match (&self.eval, self.program.as_deref()) {
            (Some(code), _) => Ok(code.clone()),
            (None, None) if std::io::stdin().is_terminal() => {
                bail!(Invalid, "there is no program; give a file, a saved program's name, - or -e CODE")
            }
            (None, None) => read_text("standard input", std::io::stdin()),
            (None, Some(path)) if path == Path::new("-") => read_text("standard input", std::io::stdin()),
            (None, Some(path)) => {
                let name = path.to_str().filter(|name| !name.contains('/') && (!path.exists() || path.is_dir()));
                let file = match name {
                    Some(name) => host.config.settle_trust().await.and_then(|()| host.config.saved_program(name))?,
                    None => path.into(),
                };
                let opened =
                    std::fs::File::open(&file).map_err(|fault| error!(Invalid, "{}: {fault}", file.display()))?;
                read_text(&file.display().to_string(), opened)
            }
        }
    }
}

fn read_text(name: &str, input: impl Read) -> Result<String> {
    let text = std::io::read_to_string(input.take(MAX_READ))
        .map_err(|fault| error!(Invalid, "{name} cannot be read as UTF-8 text: {fault}"))?;
    if text.trim().is_empty() {
        bail!(Invalid, "{name} is empty; give a program in a file, on standard input or with -e CODE");
    }
    Ok(text)
}

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    source: Source,
}

impl Check {
    pub async fn execute(self, context: &Context) -> Result<()> {
        context
            .with_host(async |host| {
                host.settings()?;
                host.check(&self.source.read(host).await?).await?;
                context.show(&json!({ "ok": true }), |_| "ok".into())
            })
            .await
    }
}
