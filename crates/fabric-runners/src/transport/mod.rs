//! Terminals in which a person watches an agent and types to it.
//!
//! - The host starts the agent. A pane runs only a viewer, so no task or environment passes through a terminal program.
//! - The viewer lives exactly as long as its socket, and the session as long as the viewer.
//! - A pane that nobody reads slows no agent.

mod backlog;
mod herdr;
mod session;
mod viewer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Result, Transport, bail, text};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::UnixListener;
use tokio::net::unix::OwnedReadHalf;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use backlog::Backlog;
use session::{Launch, Session};
pub use viewer::{TERMINAL_LINE_BYTES, view};

pub const PANE_SUBCOMMAND: &str = "__pane";

/// How long a terminal program may take over one step.
const PATIENCE: Duration = Duration::from_secs(20);

/// The transport to use: never `Auto`, and one that works here.
pub async fn choose(wanted: Transport) -> Result<Transport> {
    if wanted != Transport::Auto {
        return session::check(wanted).await.map(|()| wanted).map_err(|cause| cause.context(named(wanted)));
    }
    for transport in [Transport::Herdr, Transport::Localterm, Transport::Tmux, Transport::Screen] {
        if session::check(transport).await.is_ok() {
            return Ok(transport);
        }
    }
    Ok(Transport::Process)
}

fn named(transport: Transport) -> String {
    format!("transport \"{}\"", text::word(&transport))
}

pub struct Pane {
    session: Session,
    backlog: Arc<Backlog>,
    /// `None` once the viewer has gone.
    typed: Option<Lines<BufReader<OwnedReadHalf>>>,
    _sender: AbortOnDropHandle<()>,
}

impl Pane {
    /// Starts a session that runs `executable`'s viewer, and returns once that has connected.
    pub async fn open(transport: Transport, executable: &Path, run_id: &str, title: &str, cwd: &Path) -> Result<Pane> {
        Self::connect(transport, executable, run_id, title, cwd).await.map_err(|cause| cause.context(named(transport)))
    }

    async fn connect(transport: Transport, executable: &Path, run_id: &str, title: &str, cwd: &Path) -> Result<Pane> {
        // tmux and screen would report success.
        if !executable.is_file() {
            bail!(NotFound, "{} is gone; restart Fabric", executable.display());
        }
        let private = socket_directory()?;
        let socket = private.path().join("pane");
        let listener = UnixListener::bind(&socket)?;
        let id: String = run_id.chars().filter(char::is_ascii_alphanumeric).take(8).collect();
        let launch = Launch {
            // The random end keeps a resumed run apart from its old session.
            name: format!("fabric-{id}-{}", text::head(&fabric_api::new_id(), 4)),
            title: format!("fabric {}", text::clip(title, 40).replace(char::is_control, " ")),
            cwd: &cwd.to_string_lossy(),
            viewer: [&executable.to_string_lossy(), PANE_SUBCOMMAND, &socket.to_string_lossy()],
        };
        let session = Session::start(transport, &launch).await?;
        let Ok(accepted) = timeout(PATIENCE, listener.accept()).await else {
            session.end().await;
            bail!(Timeout, "its pane did not start {} within {PATIENCE:?}; try \"process\"", executable.display());
        };
        let (reader, writer) = accepted?.0.into_split();
        let backlog = Arc::new(Backlog::default());
        let _sender = AbortOnDropHandle::new(tokio::spawn(backlog.clone().send_to(writer)));
        Ok(Pane { session, backlog, typed: Some(BufReader::new(reader).lines()), _sender })
    }

    pub fn attach_command(&self) -> &str {
        &self.session.attach_command
    }

    /// Appends to the pane's screen, without waiting.
    pub fn show(&mut self, text: &str) {
        self.backlog.push(&text::printable(text));
    }

    /// The next line that a person typed, or `None` once the pane is closed. Cancel-safe.
    pub async fn typed(&mut self) -> Option<String> {
        let line = self.typed.as_mut()?.next_line().await.ok().flatten();
        if line.is_none() {
            self.typed = None;
        }
        line
    }

    /// Ends the session and waits for that. Dropping a pane ends it too, a moment later.
    pub async fn close(self) {
        if self.typed.is_some() {
            self.session.end().await;
        }
    }
}

/// A directory that only this user can enter, with room for a socket's path in the 104 bytes that macOS allows.
fn socket_directory() -> std::io::Result<tempfile::TempDir> {
    let parent = Some(std::env::temp_dir()).filter(|dir| dir.as_os_str().len() < 80).unwrap_or_else(|| "/tmp".into());
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix("fabric-").permissions(private).tempdir_in(parent)
}
