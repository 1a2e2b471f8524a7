//! The user's `agents.worktreeSetup` command.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Stdio;

use fabric_api::{Result, bail, git_env};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

const REPORTED_BYTES: u64 = 2000;

/// Runs `command` in `worktree`. Dropping the future ends the command and what it started.
pub async fn run(command: &str, worktree: &Path, source: &Path, env: &[(String, String)]) -> Result<()> {
    // A file, since a server that the command leaves running would hold a pipe open.
    let mut output = tempfile::tempfile()?;
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(command).current_dir(worktree).process_group(0);
    shell.envs(env.iter().cloned()).env("FABRIC_SOURCE_CHECKOUT", source);
    for variable in git_env::LOCATIONS {
        shell.env_remove(variable);
    }
    shell.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
    let status = Group(shell.spawn()?).0.wait().await?;
    if status.success() {
        return Ok(());
    }
    let mut tail = Vec::new();
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(REPORTED_BYTES)))?;
    output.take(REPORTED_BYTES).read_to_end(&mut tail)?;
    bail!(Failed, "the command in agents.worktreeSetup failed ({status}): {}", String::from_utf8_lossy(&tail).trim())
}

struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
