//! The front end of a command in a shell: Main is standard error, and the person is at the terminal, if there is one.

use std::io::{IsTerminal, Write};
use std::sync::Arc;

use async_trait::async_trait;
use fabric_api::text::printable;
use fabric_api::{Notice, Result, error};
use fabric_host::config::{Project, Sources, parse_override};
use fabric_host::{FrontEnd, Host, HostOptions, Role, Root};
use fabric_runners::transport::TERMINAL_LINE_BYTES;
use parking_lot::Mutex;
use rustix::process::{Signal, getpid, kill_process};
use rustix::termios::{QueueSelector, tcflush};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::signal::unix::{SignalKind, signal};

/// The flags that every command has for finding its settings.
#[derive(clap::Args, Clone, Default)]
pub struct SettingFlags {
    /// From `-c`, at every level of the command.
    #[arg(skip)]
    pub overrides: Vec<String>,
    /// Trust this project's settings, programs and MCP servers for this command
    #[arg(long, global = true)]
    pub trust: bool,
}

impl SettingFlags {
    /// The root that a process started in the working directory is. `program` is what it is a session of.
    pub fn root(&self, program: &str) -> Result<Root> {
        let cwd = std::env::current_dir().map_err(|fault| error!(Invalid, "the working directory is gone: {fault}"))?;
        let overrides = self.overrides.iter().map(|assignment| parse_override(assignment)).collect::<Result<_>>()?;
        let sources = Sources { project: Project::locate(&cwd)?, trust: self.trust.then_some(true), overrides };
        Ok(Root { sources, cwd, program: program.into(), session_id: None, listed: true, strict: false })
    }

    /// The host of a command. One that only looks or steers is not `listed` as a participant.
    pub fn host(&self, listed: bool) -> Result<Arc<Host>> {
        suspend_between_writes()?;
        new_host(Role::Root(Root { listed, ..self.root("shell")? }), Arc::new(Shell::default()))
    }
}

pub fn new_host(role: Role, front: Arc<dyn FrontEnd>) -> Result<Arc<Host>> {
    Ok(Host::new(HostOptions {
        role,
        front,
        executable: std::env::current_exe()?,
        extension: crate::embedded::extension,
    }))
}

/// Ctrl-Z takes effect from the event loop, where this process holds no lock that other hosts wait for.
fn suspend_between_writes() -> Result<()> {
    let mut requests = signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?;
    tokio::spawn(async move {
        while requests.recv().await.is_some() {
            _ = kill_process(getpid(), Signal::STOP);
        }
    });
    Ok(())
}

/// As `nohup` arranges.
fn ignores_hang_ups() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Resolves at Ctrl-C, a hang-up or SIGTERM. They are caught from this call on.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hang_up = (!ignores_hang_ups()).then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            Some(()) = async { hang_up.as_mut()?.recv().await } => {}
        }
    })
}

/// How long a process that was told to go may wait for a store that is away. The reaper ends what it leaves behind.
pub const LAST_STEPS: std::time::Duration = std::time::Duration::from_secs(3);

/// Has one more interruption end the process, whatever it still waits for.
pub fn exit_if_interrupted_again(status: u8) -> Result<()> {
    let interrupted = interruption()?;
    tokio::spawn(async move {
        interrupted.await;
        tokio::time::sleep(LAST_STEPS).await;
        std::process::exit(status.into())
    });
    Ok(())
}

/// Standard error, with live lines kept below whatever else is written.
struct Screen {
    live: Vec<String>,
    /// Live lines would overwrite what a person is typing.
    asking: bool,
}

static SCREEN: Mutex<Screen> = Mutex::new(Screen { live: Vec::new(), asking: false });

impl Screen {
    fn draw(&mut self, above: &str, live: Vec<String>) {
        let erase = if self.live.is_empty() { String::new() } else { format!("\x1b[{}F\x1b[J", self.live.len()) };
        self.live = if self.asking { Vec::new() } else { live };
        let below: String = self.live.iter().flat_map(|line| [line, "\n"]).collect();
        _ = std::io::stderr().write_all(format!("{erase}{above}{below}").as_bytes());
    }
}

/// Writes a line to standard error.
pub fn say(text: &str) {
    let mut screen = SCREEN.lock();
    let live = screen.live.clone();
    screen.draw(&format!("{}\n", printable(text)), live);
}

/// Replaces the live lines, each of which must fit the terminal's width.
pub fn show_live(lines: Vec<String>) {
    let mut screen = SCREEN.lock();
    if screen.live != lines {
        screen.draw("", lines);
    }
}

/// Writes a result to standard output: as it is into a pipe, and with control characters made visible on a terminal.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    let text = if stdout.is_terminal() { printable(text) } else { text.into() };
    let end = if text.ends_with('\n') { "" } else { "\n" };
    write!(stdout, "{text}{end}").and_then(|()| stdout.flush()).map_err(|fault| match fault.kind() {
        std::io::ErrorKind::BrokenPipe => error!(Cancelled, "standard output was closed"),
        _ => fault.into(),
    })
}

#[derive(Default)]
pub struct Shell {
    keyboard: tokio::sync::Mutex<()>,
}

/// One line with its end. Unlike a read of tokio's standard input, it takes nothing once it has been dropped.
async fn typed_line() -> std::io::Result<String> {
    let (mut line, mut piece) = (Vec::new(), vec![0; TERMINAL_LINE_BYTES + 1]);
    while !line.contains(&b'\n') {
        // SAFETY: nothing closes or replaces standard input.
        let terminal = unsafe { AsyncFd::register_with_interest(std::io::stdin(), Interest::READABLE) }?;
        _ = terminal.readable().await?;
        match rustix::io::read(terminal.get_ref(), &mut piece)? {
            0 => break,
            length => line.extend(&piece[..length]),
        }
    }
    Ok(String::from_utf8_lossy_owned(line))
}

struct Asking;

impl Asking {
    fn begin() -> Self {
        SCREEN.lock().asking = true;
        Self
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        SCREEN.lock().asking = false;
    }
}

#[async_trait]
impl FrontEnd for Shell {
    async fn deliver(&self, host: &Host, notices: Vec<Notice>) {
        notices.iter().for_each(|notice| say(&notice.render()));
        let ids: Vec<String> = notices.into_iter().map(|notice| notice.id).collect();
        if let Err(fault) = host.confirm_delivery(&ids).await {
            self.warn(&fault.message);
        }
    }

    async fn choose(&self, question: &str, choices: &[String]) -> Option<String> {
        if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
            return None;
        }
        let (_keyboard, _asking) = (self.keyboard.lock().await, Asking::begin());
        // What was typed for an earlier question must not answer this one.
        _ = tcflush(std::io::stdin(), QueueSelector::IFlush);
        say(question);
        let is_a_place =
            |choice: &String| choice.parse::<usize>().is_ok_and(|number| (1..=choices.len()).contains(&number));
        let is_numbered = !choices.is_empty() && !choices.iter().any(is_a_place);
        for (choice, number) in choices.iter().zip(1..) {
            say(&if is_numbered { format!("  {number}. {choice}") } else { format!("  - {choice}") });
        }
        loop {
            say(&format!("Type {}, or nothing to decline:", if is_numbered { "a number" } else { "an answer" }));
            let typed = typed_line().await.ok()?;
            if typed.len() > TERMINAL_LINE_BYTES {
                say("The terminal has cut that line. Type less, or use `fabric answer` in another shell.");
                continue;
            }
            let typed = Some(typed.trim()).filter(|typed| !typed.is_empty())?;
            if choices.is_empty() {
                return Some(typed.into());
            }
            let by_number = || choices.get(typed.parse::<usize>().ok()?.checked_sub(1)?);
            if let Some(choice) = choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(typed))
                .or_else(|| by_number().filter(|_| is_numbered))
            {
                return Some(choice.clone());
            }
        }
    }

    fn warn(&self, text: &str) {
        say(&format!("warning: {text}"));
    }
}
