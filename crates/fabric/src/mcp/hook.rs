//! The process that Claude Code starts for a hook. It hands its input to that session's server and prints the reply.
//!
//! The two find each other by Claude Code's process id, since `/clear` changes the session's id and keeps the server.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const HOOK_SUBCOMMAND: &str = "__hook";
/// With this status, an `asyncRewake` hook starts a turn with what it wrote to standard error.
const WAKE: u8 = 2;
/// SessionStart fires before the server has started.
const START_ATTEMPTS: usize = 50;
const START_PAUSE: Duration = Duration::from_millis(200);

#[derive(Deserialize, Serialize)]
pub struct Report {
    /// What Claude Code gave the hook.
    pub input: serde_json::Value,
    /// Whether the hook may stay until there is mail.
    pub may_wait: bool,
}

#[derive(Deserialize, Serialize)]
pub enum Reply {
    /// JSON for Claude Code.
    Output(serde_json::Value),
    Wake(String),
}

/// Where the server of the Claude Code with this process id listens. macOS allows a socket's path 104 bytes.
pub fn socket_path(claude: u32) -> PathBuf {
    let temporary = Some(std::env::temp_dir()).filter(|dir| dir.as_os_str().len() < 64).unwrap_or("/tmp".into());
    temporary.join(format!("fabric-{}/claude-{claude}", rustix::process::getuid().as_raw()))
}

/// Refuses a socket whose directory another user could have made or can enter.
pub fn require_private(socket: &std::path::Path) -> io::Result<()> {
    let directory = socket.parent().unwrap_or(socket);
    let found = directory.symlink_metadata()?;
    if found.uid() != rustix::process::getuid().as_raw() || found.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!("{} is not private; remove it", directory.display())));
    }
    Ok(())
}

/// Whatever goes wrong here, the session goes on undisturbed.
pub fn hook() -> ExitCode {
    ExitCode::from(relay().unwrap_or_default())
}

/// `claude -p` and the SDKs do not exit while a hook waits.
fn may_wait() -> bool {
    let is_headless = std::env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|entry| entry.starts_with("sdk-"));
    !is_headless || std::env::var_os("FABRIC_WAKE").is_some_and(|wake| wake == "1")
}

fn relay() -> io::Result<u8> {
    let text = io::read_to_string(io::stdin())?;
    let input = fabric_runners::parse_javascript_json(text.as_bytes()).map_err(|_| io::ErrorKind::InvalidData)?;
    let report = Report { input, may_wait: may_wait() };
    let path = socket_path(parent_id());
    let connect = || require_private(&path).and_then(|()| UnixStream::connect(&path));
    let is_early = report.may_wait && report.input["hook_event_name"] == "SessionStart";
    let mut connected = connect();
    for _ in 0..if is_early { START_ATTEMPTS } else { 0 } {
        connected = connected.or_else(|_| {
            std::thread::sleep(START_PAUSE);
            connect()
        });
    }
    let mut server = connected?;
    server.write_all((serde_json::to_string(&report)? + "\n").as_bytes())?;
    let mut reply = String::new();
    BufReader::new(&server).read_line(&mut reply)?;
    let status = match serde_json::from_str(&reply)? {
        Reply::Output(output) => writeln!(io::stdout(), "{output}").map(|()| 0)?,
        Reply::Wake(text) => io::stderr().write_all(text.as_bytes()).map(|()| WAKE)?,
    };
    // The receipt.
    _ = server.write_all(b"\n");
    Ok(status)
}
