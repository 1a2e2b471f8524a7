//! `bash`: one command in a process group of its own.
//!
//! - A timeout or a dropped call kills the group.
//! - The call ends when the shell does. Background jobs go on, and what they print later is discarded.

mod output;
#[cfg(test)]
mod tests;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use fabric_api::actions::pi::{self, Envelope};
use fabric_api::{Result, bail, error};
use rustix::process::Signal;
use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::time::sleep;

use self::output::Output;
use crate::Toolbox;
use crate::process::Group;

/// Linux refuses an argument over 128 KiB, so a longer command goes through a file.
const MAX_INLINE_BYTES: usize = 100_000;
/// How long output may trail the shell, as that of `> >(tee log)` does.
const LATE_OUTPUT: Duration = Duration::from_millis(100);
const CHUNK_BYTES: usize = 64 << 10;

impl Toolbox {
    pub async fn bash(&self, args: pi::Bash) -> Result<Envelope> {
        let timeout = args.timeout.unwrap_or(f64::INFINITY);
        if timeout.is_nan() || timeout <= 0.0 {
            bail!(Invalid, "`timeout` is {timeout}; give a positive number of seconds, or leave it out");
        }
        if args.command.contains('\0') {
            bail!(Invalid, "the command holds a NUL character, which a shell cannot take; write it as `\\0`");
        }
        let mut command = Command::new("bash");
        let _script = if args.command.len() > MAX_INLINE_BYTES {
            let script = NamedTempFile::with_prefix("fabric-command-")?;
            tokio::fs::write(&script, &args.command).await?;
            command.arg(script.path());
            Some(script)
        } else {
            command.args(["-c", "--", &args.command]);
            None
        };
        let (shell, pipe) = self
            .start(command)
            .map_err(|cause| error!(Failed, "cannot run bash in {}: {cause}", self.cwd.display()))?;
        let mut output = Output::new(self);
        let status =
            run(shell, pipe, Duration::try_from_secs_f64(timeout).unwrap_or(Duration::MAX), &mut output).await?;
        let (output, details) = output.finish().await;
        let after_output = |end: String| if output.is_empty() { end } else { format!("{output}\n\n{end}") };
        let Some(status) = status else {
            bail!(Timeout, "{}", after_output(format!("Command timed out after {timeout} seconds")));
        };
        let Some(code) = status.code() else {
            let signal = status.signal().unwrap_or_default();
            bail!(Failed, "{}", after_output(format!("Command terminated by signal {signal}")));
        };
        if code == 0 {
            return Ok(Envelope { ok: true, output, details, ..Envelope::default() });
        }
        let error = after_output(format!("Command exited with code {code}"));
        if args.settle != Some(true) {
            bail!(Failed, "{error}");
        }
        Ok(Envelope { output, exit_code: Some(code), error: Some(error), ..Envelope::default() })
    }

    /// Standard output and error share one pipe, which keeps their order.
    fn start(&self, mut command: Command) -> io::Result<(Group, pipe::Receiver)> {
        let (reader, writer) = io::pipe()?;
        command.current_dir(&self.cwd).envs(self.env.iter().cloned());
        for variable in fabric_api::git_env::wrong_in(&self.cwd) {
            command.env_remove(variable);
        }
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        Ok((Group::spawn(command)?, pipe::Receiver::from_owned_fd(reader.into())?))
    }
}

/// The shell's status, or `None` if it ran out of time.
async fn run(
    mut shell: Group,
    mut pipe: pipe::Receiver,
    timeout: Duration,
    output: &mut Output<'_>,
) -> io::Result<Option<ExitStatus>> {
    let mut deadline = std::pin::pin!(sleep(timeout));
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    let (mut status, mut is_open) = (None, true);
    while is_open || status.is_none() {
        chunk.clear();
        tokio::select! {
            biased;
            exit = shell.leader.wait(), if status.is_none() => {
                status = Some(exit?);
                deadline.set(sleep(LATE_OUTPUT));
            }
            () = &mut deadline => break,
            read = pipe.read_buf(&mut chunk), if is_open => {
                is_open = read? > 0;
                output.push(&chunk).await;
            }
        }
    }
    if status.is_some() {
        shell.release();
    } else {
        shell.signal(Signal::KILL);
    }
    if is_open {
        // On a busy runtime the deadline can pass with output still in the pipe.
        chunk.resize(rustix::io::ioctl_fionread(&pipe)? as usize, 0);
        pipe.read_exact(&mut chunk).await?;
        output.push(&chunk).await;
        // A closed pipe would kill a background job at its next write.
        tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
    }
    Ok(status)
}
