//! `fabric dashboard`: the dashboard on a terminal's alternate screen.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write, stdin, stdout};
use std::sync::Arc;

use async_trait::async_trait;
use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, Event, EventStream, KeyCode, KeyEvent, KeyModifiers,
};
use crossterm::terminal::{self, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use fabric_api::{Notice, Result, ScreenInput, bail, error};
use fabric_host::{FrontEnd, Host, Role, Root};
use fabric_ui::dashboard::View;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::Pending;
use crate::shell::{self, SettingFlags};

/// Gives the terminal back as it was, also after a panic or a signal.
struct Takeover;

impl Takeover {
    fn begin() -> Result<Self> {
        terminal::enable_raw_mode()?;
        let takeover = Self;
        execute!(stdout(), EnterAlternateScreen, DisableLineWrap, EnableBracketedPaste, cursor::Hide)?;
        Ok(takeover)
    }
}

impl Drop for Takeover {
    fn drop(&mut self) {
        _ = execute!(stdout(), cursor::Show, DisableBracketedPaste, EnableLineWrap, LeaveAlternateScreen);
        _ = terminal::disable_raw_mode();
    }
}

/// Keeps off the terminal while the dashboard has it. Its warnings are printed afterwards.
#[derive(Default)]
struct Backstage(Mutex<BTreeSet<String>>);

#[async_trait]
impl FrontEnd for Backstage {
    /// Nobody can address a command that is not listed.
    async fn deliver(&self, _: &Host, _: Vec<Notice>) {}

    async fn choose(&self, question: &str, choices: &[String]) -> Option<String> {
        let is_taken = terminal::is_raw_mode_enabled().unwrap_or(true);
        if is_taken { None } else { shell::Shell::default().choose(question, choices).await }
    }

    fn warn(&self, text: &str) {
        self.0.lock().insert(text.into());
    }
}

pub async fn show(flags: &SettingFlags) -> Result<()> {
    if !(stdin().is_terminal() && stdout().is_terminal()) {
        bail!(Invalid, "the dashboard needs a terminal; `fabric ps` and `fabric log` print to anything");
    }
    let front = Arc::new(Backstage::default());
    let host = shell::new_host(Role::Root(Root { listed: false, ..flags.root("shell")? }), front.clone())?;
    let result = tokio::select! {
        result = async { host.config.settle_trust().await?; take_over(&host).await?.finish().await } => result,
        () = shell::interruption()? => Err(error!(Cancelled, "interrupted")),
    };
    host.shut_down().await;
    front.0.lock().iter().for_each(|warning| shell::say(&format!("warning: {warning}")));
    result
}

async fn take_over(host: &Arc<Host>) -> Result<Pending> {
    let _takeover = Takeover::begin()?;
    let ((inputs, received), (width, height)) = (mpsc::unbounded_channel(), terminal::size()?);
    _ = inputs.send(ScreenInput::Resize { width, height });
    let on_screen = Mutex::new(Vec::new());
    let read = async {
        let (mut events, inputs) = (EventStream::new(), inputs);
        while let Some(Ok(event)) = events.next().await {
            _ = inputs.send(match event {
                Event::Key(key) => ScreenInput::Key { name: name_of(key) },
                Event::Paste(text) => ScreenInput::Paste { text },
                Event::Resize(width, height) => {
                    on_screen.lock().clear();
                    ScreenInput::Resize { width, height }
                }
                _ => continue,
            });
        }
        drop(inputs);
        std::future::pending().await
    };
    tokio::select! {
        pending = super::run(host, View::Activity, received, |lines| draw(&mut on_screen.lock(), lines)) => Ok(pending),
        result = read => result,
    }
}

/// Writes the lines that differ, all in one update.
fn draw(on_screen: &mut Vec<String>, lines: &[String]) {
    let changed = lines.iter().enumerate().filter(|(row, line)| on_screen.get(*row) != Some(line));
    let text: String = changed.map(|(row, line)| format!("\x1b[{};1H{line}", row + 1)).collect();
    *on_screen = lines.to_vec();
    _ = stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush());
}

/// A key's name as Pi spells it.
fn name_of(KeyEvent { code, modifiers, .. }: KeyEvent) -> String {
    let name = match code {
        KeyCode::Char(character) => character.to_string(),
        KeyCode::Esc => "escape".into(),
        KeyCode::BackTab => "shift+tab".into(),
        KeyCode::PageUp => "pageUp".into(),
        KeyCode::PageDown => "pageDown".into(),
        other => format!("{other:?}").to_lowercase(),
    };
    let held = [(KeyModifiers::CONTROL, "ctrl+"), (KeyModifiers::ALT, "alt+")];
    held.iter().filter(|(modifier, _)| modifiers.contains(*modifier)).map(|(_, prefix)| *prefix).collect::<String>()
        + &name
}
