//! A program's progress on standard error: live on a terminal, and plain lines elsewhere.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use fabric_api::Report;
use fabric_host::{Host, Program};
use fabric_ui::progress::{Narrator, live_lines, summary};

use crate::shell;

const FRAME: Duration = Duration::from_millis(100);
/// With very many agents, frames come less often, so that drawing takes this part of the time at most.
const DRAWING_SHARE: u32 = 200;

pub struct Progress<'a> {
    program: &'a Program,
    /// `None` on a terminal.
    narrator: Option<Narrator>,
}

impl<'a> Progress<'a> {
    pub fn new(program: &'a Program) -> Self {
        let live = std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { program, narrator: (!live).then(Narrator::default) }
    }

    pub async fn follow(&mut self, host: &Host) {
        let (mut changes, mut pause) = (host.changes(), FRAME);
        while changes.changed().await.is_ok() {
            tokio::time::sleep(pause).await;
            changes.mark_unchanged();
            let began = Instant::now();
            self.draw();
            pause = (began.elapsed() * DRAWING_SHARE).clamp(FRAME, 10 * FRAME);
        }
    }

    fn draw(&mut self) {
        let (activity, agents) = (self.program.activity(), self.program.agents());
        match &mut self.narrator {
            Some(narrator) => {
                let notable =
                    Vec::from_iter(agents.filter(|agent| agent.finished_at.is_some() || agent.waiting.is_some()));
                narrator.news(&activity, &notable).iter().for_each(|line| shell::say(line));
            }
            None => {
                let size = rustix::termios::tcgetwinsize(std::io::stderr()).ok().filter(|size| size.ws_col > 0);
                let (width, height) = size.map_or((80, 24), |size| (size.ws_col, size.ws_row));
                shell::show_live(live_lines(
                    &activity,
                    &Vec::from_iter(agents),
                    width.into(),
                    usize::from(height / 2).max(2),
                ));
            }
        }
    }

    pub fn close(mut self, report: &Report) {
        if self.narrator.is_some() {
            self.draw();
        }
        shell::show_live(Vec::new());
        if report.agents.total > 0 || report.usage.tokens() > 0 {
            shell::say(&summary(report, &Vec::from_iter(self.program.agents())));
        }
    }
}
