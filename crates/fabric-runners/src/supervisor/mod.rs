//! Ends what children leave behind, wherever it has moved in the process tree.
//!
//! - A child's environment carries a marker, which everything that it starts inherits.
//! - Each host has a variable of its own, so the descendants of a recursive child carry both hosts' markers.
//! - Once anything is marked, a reaper process outlives the host just long enough to end it all.

mod process_table;
mod sweep;

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::sync::{Arc, mpsc};

use fabric_api::{Result, error};
use parking_lot::Mutex;
use rustix::process::Pid;
pub(crate) use sweep::GRACE;
use sweep::{Sweep, Target};
use tokio::sync::oneshot;

/// The hidden subcommand that runs [`reap`].
pub const REAPER_SUBCOMMAND: &str = "__reaper";

/// `leaf` in a child that may not use Fabric, which makes an installed Fabric inert there.
pub const CHILD_VARIABLE: &str = "FABRIC_CHILD";

const MARKER_PREFIX: &str = "FABRIC_MARK_";

/// Hands out one host's markers.
#[derive(Clone)]
pub struct Supervisor(Arc<Shared>);

struct Shared {
    executable: PathBuf,
    variable: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    marks: u64,
    /// Holds the pipe whose closing tells the reaper that the host is gone.
    reaper: Option<process::Child>,
    sweeper: Option<mpsc::Sender<Sweep>>,
}

impl Supervisor {
    /// `executable` is Fabric itself. Nothing starts until the first [`Self::mark`].
    pub fn new(executable: PathBuf, host_id: &str) -> Self {
        // Shells drop variables with other characters. The pid keeps a dead host's reaper off its successor.
        let host: String = host_id.chars().filter(char::is_ascii_alphanumeric).collect();
        let variable = format!("{MARKER_PREFIX}{host}_{}", process::id());
        Self(Arc::new(Shared { executable, variable, state: Mutex::default() }))
    }

    pub fn mark(&self) -> Result<Marker> {
        let mut state = self.0.state.lock();
        if !state.reaper.as_mut().is_some_and(|reaper| matches!(reaper.try_wait(), Ok(None))) {
            state.reaper = Some(self.start_reaper()?);
        }
        let sweeper = match &state.sweeper {
            Some(sweeper) => sweeper.clone(),
            None => state.sweeper.insert(self.start_sweeper()?).clone(),
        };
        state.marks += 1;
        Ok(Marker { supervisor: self.clone(), sweeper, number: state.marks, swept: false })
    }

    /// Ends every marked process.
    pub async fn shut_down(&self) {
        let (sweeper, reaper) = {
            let mut state = self.0.state.lock();
            (state.sweeper.clone(), state.reaper.take())
        };
        let (Some(sweeper), Some(mut reaper)) = (sweeper, reaper) else { return };
        let _ = request(&sweeper, Target::All).await;
        let _ = tokio::task::spawn_blocking(move || reaper.kill().and_then(|()| reaper.wait())).await;
    }

    fn start_reaper(&self) -> Result<process::Child> {
        let Shared { executable, variable, .. } = &*self.0;
        Command::new(executable)
            .args([REAPER_SUBCOMMAND, variable])
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|cause| error!(Failed, "cannot start {} to watch over children: {cause}", executable.display()))
    }

    fn start_sweeper(&self) -> io::Result<mpsc::Sender<Sweep>> {
        let (sweeper, requests) = mpsc::channel();
        let variable = self.0.variable.clone();
        std::thread::Builder::new().name("sweeper".into()).spawn(move || sweep::serve(&variable, &requests))?;
        Ok(sweeper)
    }
}

fn request(sweeper: &mpsc::Sender<Sweep>, target: Target) -> oneshot::Receiver<()> {
    let (sweep, done) = Sweep::new(target);
    let _ = sweeper.send(sweep);
    done
}

/// Stands for one child and all that it starts. Dropping it ends them too, without waiting.
pub struct Marker {
    supervisor: Supervisor,
    sweeper: mpsc::Sender<Sweep>,
    number: u64,
    swept: bool,
}

impl Marker {
    /// What to add to the child's environment.
    pub fn env(&self) -> Vec<(String, String)> {
        vec![(self.supervisor.0.variable.clone(), self.number.to_string())]
    }

    /// Returns once no process carries this marker.
    pub async fn sweep(mut self) {
        self.swept = true;
        let _ = request(&self.sweeper, Target::Marked { number: self.number, spared_group: None }).await;
    }

    /// Ends the marked processes outside one process group.
    pub async fn sweep_around(&self, group: Pid) {
        let _ = request(&self.sweeper, Target::Marked { number: self.number, spared_group: Some(group) }).await;
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        if !self.swept {
            request(&self.sweeper, Target::Marked { number: self.number, spared_group: None });
        }
    }
}

/// Frees a process that must outlive this one from the hosts above it.
pub fn unmark(command: &mut Command) {
    command.env_remove(CHILD_VARIABLE);
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(MARKER_PREFIX.as_bytes()) {
            command.env_remove(name);
        }
    }
}

/// The reaper: waits for its input to close, then ends the host's marked processes.
///
/// `args` ends with the host's variable.
pub fn reap(args: Vec<String>) -> ! {
    let Some(variable) = args.last().filter(|variable| variable.starts_with(MARKER_PREFIX)) else {
        eprintln!("{REAPER_SUBCOMMAND} is for Fabric's own use");
        process::exit(2)
    };
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGTSTP] {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    let (sweeper, requests) = mpsc::channel();
    request(&sweeper, Target::All);
    drop(sweeper);
    sweep::serve(variable, &requests);
    process::exit(0)
}

#[cfg(test)]
pub(crate) mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
    use tokio::process::{ChildStdout, Command};

    use super::*;

    /// A supervisor whose reaper does nothing.
    pub fn supervisor() -> Supervisor {
        Supervisor::new("true".into(), &fabric_api::new_id())
    }

    /// Runs a script until it prints a line. Its output closes when the last process that it started has ended.
    async fn start(script: &str, markers: &[&Marker]) -> (tokio::process::Child, BufReader<ChildStdout>) {
        let mut command = Command::new("sh");
        command.args(["-c", script]).envs(markers.iter().flat_map(|marker| marker.env())).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        output.read_line(&mut String::new()).await.unwrap();
        (child, output)
    }

    async fn rest(mut output: BufReader<ChildStdout>) -> String {
        let mut rest = String::new();
        output.read_to_string(&mut rest).await.unwrap();
        rest
    }

    #[tokio::test]
    async fn a_sweep_ends_stubborn_orphans_and_leaves_other_markers_alone() {
        let supervisor = supervisor();
        let (swept, kept) = (supervisor.mark().unwrap(), supervisor.mark().unwrap());
        let (_, orphan) = start("(trap '' TERM; echo; sleep 60; echo survived) &", &[&swept]).await;
        let (mut bystander, answer) = start("echo; read _; echo alive", &[&kept]).await;
        swept.sweep().await;
        drop(bystander.stdin.take());
        assert_eq!((rest(orphan).await, rest(answer).await), (String::new(), "alive\n".into()));
    }

    #[tokio::test]
    async fn an_outer_host_reaches_what_an_inner_one_marked() {
        let (outer, inner) = (supervisor(), supervisor());
        let markers = [&outer.mark().unwrap(), &inner.mark().unwrap()];
        let (_, output) = start("echo; sleep 60 && echo survived", &markers).await;
        outer.shut_down().await;
        assert_eq!(rest(output).await, "");
    }

    #[tokio::test]
    async fn dropping_a_marker_also_ends_group_members_that_cleared_their_environment() {
        let marker = supervisor().mark().unwrap();
        let (_, output) = start("env -i sh -c 'echo; sleep 60; echo survived'; true", &[&marker]).await;
        drop(marker);
        assert_eq!(rest(output).await, "");
    }
}
