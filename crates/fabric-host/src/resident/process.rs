//! The resident host's process: it reads its inheritance from standard input, and answers with its id.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fabric_api::{Notice, Result, error};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::Assignment;
use crate::config::Project;
use crate::{FrontEnd, Host, HostOptions, Inheritance, Role, runs};

/// The first argument with which the executable must call [`serve_as_resident`].
pub const RESIDENT_SUBCOMMAND: &str = "__resident";
const START_LIMIT: Duration = Duration::from_secs(30);

/// Gives the new host's id, once it takes commands.
pub(super) async fn start(host: &Host, inheritance: Inheritance, program: Option<Assignment>) -> Result<String> {
    let log = host.config.project().state_dir().join("resident.log");
    let mut command = std::process::Command::new(&host.executable);
    fabric_runners::unmark(&mut command);
    command.arg(RESIDENT_SUBCOMMAND).current_dir(&host.config.project().root);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Project::append_private(&log)?);
    let handshake = async {
        let mut child = tokio::process::Command::from(command).spawn()?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        input.write_all(&serde_json::to_vec(&(inheritance, program))?).await?;
        drop(input);
        let answer = BufReader::new(output).lines().next_line().await?;
        serde_json::from_str(&answer.ok_or_else(|| error!(Failed, "it exited; see {}", log.display()))?)?
    };
    let started = tokio::time::timeout(START_LIMIT, handshake).await.unwrap_or(Err(error!(Timeout, "it is silent")));
    started.map_err(|fault| fault.context("the resident host did not start"))
}

/// Serves until there is nothing left to do, the store has given this host up, or `interrupted` resolves.
pub async fn serve_as_resident(
    extension: fn(&Path) -> Result<PathBuf>,
    interrupted: impl Future<Output = ()>,
) -> Result<()> {
    // In a session of its own, the starter's terminal can neither signal it nor hang it up.
    rustix::process::setsid().map_err(std::io::Error::from)?;
    let (inheritance, program): (_, Option<Assignment>) = serde_json::from_reader(std::io::stdin().lock())?;
    let role = Role::Resident(inheritance);
    let host =
        Host::new(HostOptions { role, front: Arc::new(Nobody), executable: std::env::current_exe()?, extension });
    let joined = match program {
        Some(program) => runs::start_detached(&host, program).await,
        None => host.join().await,
    };
    let joined = joined.map(|()| &host.id);
    // The starter may have died meanwhile, and the work that this host has taken on does not need it.
    _ = writeln!(std::io::stdout(), "{}", serde_json::to_string(&joined)?);
    tokio::select! {
        () = host.idle() => {}
        () = host.store().await?.died(&host.id) => {}
        () = interrupted => {}
    }
    host.shut_down().await;
    Ok(())
}

struct Nobody;

#[async_trait]
impl FrontEnd for Nobody {
    /// Only a root's own host reads its inbox.
    async fn deliver(&self, _: &Host, _: Vec<Notice>) {}

    async fn choose(&self, _: &str, _: &[String]) -> Option<String> {
        None
    }

    fn warn(&self, text: &str) {
        eprintln!("{} {text}", jiff::Timestamp::now());
    }
}
