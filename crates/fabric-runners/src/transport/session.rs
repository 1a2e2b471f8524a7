//! How each terminal program is found, and how it starts and ends a detached session.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use fabric_api::{Result, Transport, bail, error, text};
use serde::Deserialize;
use tokio::time::timeout;

use super::{PATIENCE, herdr};

pub struct Launch<'a> {
    /// Letters, digits and hyphens, and of one length, since tmux and screen match a target by its start.
    pub name: String,
    pub title: String,
    pub cwd: &'a str,
    pub viewer: [&'a str; 3],
}

pub struct Session {
    transport: Transport,
    /// What the terminal program calls it.
    id: String,
    pub attach_command: String,
}

/// Whether a session could start now.
pub async fn check(transport: Transport) -> Result<()> {
    if matches!(transport, Transport::Auto | Transport::Process) {
        return Ok(());
    }
    if transport == Transport::Herdr {
        return herdr::check().await;
    }
    let program = text::word(&transport);
    if !crate::is_installed(&program) {
        bail!(Refused, "{program} is not on PATH; install it, or use transport \"auto\"");
    }
    if transport == Transport::Localterm {
        let listed = run(&["localterm", "session", "ls", "--json"], "/").await;
        listed.map_err(|cause| error!(Refused, "its daemon does not answer; run `localterm start` ({cause})"))?;
    }
    Ok(())
}

impl Session {
    pub async fn start(transport: Transport, launch: &Launch<'_>) -> Result<Session> {
        let name = launch.name.clone();
        let (attach_command, id) = match transport {
            Transport::Tmux => start_tmux(launch).await.map(|()| (format!("tmux attach-session -t {name}"), name))?,
            Transport::Screen => start_screen(launch).await.map(|()| (format!("screen -r {name}"), name))?,
            Transport::Localterm => {
                let id = start_localterm(launch).await?;
                (shell_line(&["localterm", "session", "attach", &id])?, id)
            }
            Transport::Herdr => {
                let (pane, terminal) = herdr::open_tab(launch).await?;
                (shell_line(&["herdr", "terminal", "attach", &terminal])?, pane)
            }
            Transport::Auto | Transport::Process => bail!(Invalid, "it has no pane"),
        };
        Ok(Session { transport, id, attach_command })
    }

    /// A failure means that the session has ended, or will when its viewer loses the socket.
    pub async fn end(&self) {
        let id = self.id.as_str();
        match self.transport {
            Transport::Tmux => drop(run(&["tmux", "kill-session", "-t", &format!("={id}")], "/").await),
            Transport::Screen => drop(run(&["screen", "-S", id, "-X", "quit"], "/").await),
            Transport::Localterm => drop(run(&["localterm", "session", "kill", id], "/").await),
            Transport::Herdr => drop(herdr::close_pane(id).await),
            Transport::Auto | Transport::Process => {}
        }
    }
}

async fn start_tmux(launch: &Launch<'_>) -> Result<()> {
    // tmux takes a final `;` for the end of a command, and runs `#(...)` in a title or directory.
    let literal = |arg: &str| arg.strip_suffix(';').map_or_else(|| arg.to_owned(), |rest| format!("{rest}\\;"));
    let [title, cwd] = [&launch.title, launch.cwd].map(|arg| literal(&arg.replace('#', "##")));
    let viewer = launch.viewer.map(literal);
    let target = format!("={}:", launch.name);
    let mut command = vec!["tmux", "new-session", "-d", "-s", &launch.name, "-n", &title, "-c", &cwd, "--"];
    command.extend(viewer.iter().map(String::as_str));
    // A user's settings could end the session at once, or keep it for ever.
    for option in ["destroy-unattached", "remain-on-exit"] {
        command.extend([";", "set-option", "-t", &target, option, "off"]);
    }
    let mut retries = 0..3;
    loop {
        match run(&command, "/").await {
            // A server that has just lost its last session drops new clients, and says so only in words.
            Err(cause) if cause.message.contains("server exited") && retries.next().is_some() => {}
            started => return started.map(drop),
        }
    }
}

async fn start_screen(launch: &Launch<'_>) -> Result<()> {
    // A user's `.screenrc` could open more windows or keep dead ones, and the session would outlive its agent.
    let command = ["screen", "-c", "/dev/null", "-U", "-t", &launch.title, "-dmS", &launch.name];
    run(&[&command[..], &launch.viewer].concat(), launch.cwd).await.map(drop)
}

async fn start_localterm(launch: &Launch<'_>) -> Result<String> {
    #[derive(Deserialize)]
    struct Created {
        id: String,
    }
    // Without `exec` the shell would outlive the viewer.
    let code = format!("exec {}", shell_line(&launch.viewer)?);
    let new = ["localterm", "session", "new", "--cwd", launch.cwd, "--cmd", &code, "--name", &launch.title, "--json"];
    let printed = run(&new, "/").await?;
    let created = serde_json::from_str::<Created>(&printed);
    Ok(created.map_err(|_| error!(Failed, "localterm printed no session: {}", text::clip(&printed, 300)))?.id)
}

fn shell_line(words: &[&str]) -> Result<String> {
    shlex::try_join(words.iter().copied()).map_err(|cause| error!(Invalid, "{cause}"))
}

async fn run(argv: &[&str], cwd: &str) -> Result<String> {
    let program = argv[0];
    let mut command = std::process::Command::new(program);
    command.args(&argv[1..]).current_dir(cwd).stdin(Stdio::null()).process_group(0);
    // This may start a server that goes on to hold the user's own sessions.
    crate::unmark(&mut command);
    let output = timeout(PATIENCE, tokio::process::Command::from(command).kill_on_drop(true).output())
        .await
        .map_err(|_| error!(Timeout, "{program} did not answer within {PATIENCE:?}"))?
        .map_err(|cause| error!(Failed, "cannot run {program}: {cause}"))?;
    let printed = String::from_utf8_lossy_owned(output.stdout);
    if !output.status.success() {
        // screen and LocalTerm print their errors on standard output.
        let said = printed + &String::from_utf8_lossy(&output.stderr);
        bail!(Failed, "{program} failed: {}", text::clip(said.trim(), 600));
    }
    Ok(printed)
}
