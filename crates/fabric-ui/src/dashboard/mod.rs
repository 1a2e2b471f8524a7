//! The dashboard: an overview and a key give a request, and an overview gives a frame. It does no I/O.

mod bars;
mod commands;
mod cursor;
mod detail;
mod dialog;
mod editor;
mod frame;
mod help;
mod rows;
mod settings;
mod table;
#[cfg(test)]
mod tests;
mod thing;
mod timeline;
mod transcript;

use std::sync::Arc;

use fabric_api::actions::agents;
use fabric_api::{Activity, Focus, LogView, Overview, ParticipantKind, Result, ScreenInput, SettingsScope};
use ratatui::layout::Rect;

pub use self::commands::Intent;
use self::commands::Step;
use self::cursor::{Cursor, distance};
use self::detail::Detail;
use self::dialog::{Dialog, Verdict};
use self::editor::Editor;
pub use self::frame::Frame;
use self::thing::{Kind, Thing};
use self::transcript::Transcript;

/// How many more programs each step into the past lists.
const PROGRAM_PAGE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Activity,
    Topology,
    Timeline,
    Settings,
}

const VIEWS: [View; 4] = [View::Activity, View::Topology, View::Timeline, View::Settings];

/// Something for the host to do. It comes back in [`Dashboard::finish`], so that a failure loses no typed text.
pub struct Request {
    pub intent: Intent,
    dialog: Option<Dialog>,
}

pub enum Reply {
    Done(String),
    /// For the dialog that is open.
    Choices(Vec<String>),
}

pub struct Dashboard {
    overview: Arc<Overview>,
    area: Rect,
    colour: bool,
    view: View,
    /// One for each view's table.
    cursors: [Cursor; 4],
    programs: Cursor,
    in_programs: bool,
    listed_programs: usize,
    /// Until the first key, the newest work chooses itself.
    touched: bool,
    filter: Editor,
    filtering: bool,
    scope: SettingsScope,
    detail: Option<Detail>,
    dialog: Option<Dialog>,
    /// How far the help is scrolled, while it is open.
    help: Option<usize>,
    message: Option<Result<String>>,
}

impl Dashboard {
    pub fn new(view: View, colour: bool) -> Self {
        Self {
            overview: Arc::default(),
            area: Rect::ZERO,
            colour,
            view,
            cursors: Default::default(),
            programs: Cursor::default(),
            in_programs: false,
            listed_programs: PROGRAM_PAGE,
            touched: false,
            filter: Editor::default(),
            filtering: false,
            scope: SettingsScope::Global,
            detail: None,
            dialog: None,
            help: None,
            message: None,
        }
    }

    /// What the next overview has to hold.
    pub fn focus(&self) -> Focus {
        let opened = |kind| self.detail.as_ref().filter(|open| open.mark.kind == kind).map(|open| open.mark.id.clone());
        Focus {
            programs: self.listed_programs,
            program: self.program(&self.overview).map(|program| program.id.clone()),
            topology: self.view == View::Topology,
            topic: opened(Kind::Topic),
            participant: opened(Kind::Participant),
            settings: self.view == View::Settings,
        }
    }

    pub fn update(&mut self, overview: Overview) {
        if !self.touched {
            self.choose_newest_work(&overview);
        }
        if let Some(transcript) = self.transcript() {
            transcript.may_have_grown();
        }
        self.overview = Arc::new(overview);
    }

    fn choose_newest_work(&mut self, overview: &Overview) {
        let running = || overview.programs.iter().rev().filter(|program| program.finished_at.is_none());
        let own = running().find(|program| Some(&program.root_id) == overview.session.as_ref());
        let is_quiet = overview.questions.is_empty()
            && overview.participants.iter().all(|who| who.kind == ParticipantKind::Root || who.finished_at.is_some());
        let newest = overview.programs.first().filter(|_| is_quiet);
        let current = self.program(overview);
        let choice = current.filter(|program| program.finished_at.is_none()).or(own).or(running().next());
        if let Some(program) = choice.or(current).or(newest) {
            self.programs.mark = Some(Thing::Program(program).mark());
        }
    }

    /// The chosen program; `None` stands for everything that is live.
    fn program<'a>(&self, overview: &'a Overview) -> Option<&'a Activity> {
        let mark = self.programs.mark.as_ref().filter(|mark| matches!(mark.kind, Kind::Program | Kind::Phase))?;
        overview.programs.iter().find(|program| program.id == mark.id)
    }

    fn transcript(&mut self) -> Option<&mut Transcript> {
        self.detail.as_mut()?.transcript.as_mut()
    }

    /// The page of a log that is wanted now, if one is. Its answer belongs in [`Self::add_page`].
    pub fn next_page(&mut self) -> Option<agents::Log> {
        self.transcript()?.next_page()
    }

    pub fn add_page(&mut self, request: &agents::Log, page: Result<LogView>) {
        if let Some(transcript) = self.transcript() {
            transcript.add_page(request, page);
        }
    }

    pub fn finish(&mut self, request: Request, result: Result<Reply>) {
        match result {
            Ok(Reply::Choices(choices)) => self.dialog.iter_mut().for_each(|dialog| dialog.offer(&choices)),
            Ok(Reply::Done(text)) => self.message = Some(Ok(text)),
            Err(error) => {
                self.dialog = self.dialog.take().or(request.dialog.filter(Dialog::holds_text));
                self.message = Some(Err(error));
            }
        }
    }

    pub fn input(&mut self, input: ScreenInput) -> Option<Request> {
        match input {
            ScreenInput::Resize { width, height } => self.area = Rect::new(0, 0, width.min(1000), height.min(500)),
            ScreenInput::Paste { text } => match &mut self.dialog {
                Some(dialog) => dialog.paste(&text),
                None if self.filtering => self.filter.insert(&text),
                None => {}
            },
            ScreenInput::Key { name } => {
                (self.touched, self.message) = (true, None);
                return self.key(&name);
            }
        }
        None
    }

    fn key(&mut self, key: &str) -> Option<Request> {
        let page = usize::from(self.area.height).saturating_sub(8).max(1);
        if let Some(mut dialog) = self.dialog.take() {
            match dialog.key(key) {
                Verdict::Open => self.dialog = Some(dialog),
                Verdict::Cancelled => {}
                Verdict::Given(Ok(intent)) => return Some(Request { intent, dialog: Some(dialog) }),
                Verdict::Given(Err(error)) => (self.dialog, self.message) = (Some(dialog), Some(Err(error))),
            }
        } else if key == "ctrl+c" {
            return Some(Request { intent: Intent::Close, dialog: None });
        } else if let Some(top) = self.help {
            self.help = distance(key, page).map(|by| top.saturating_add_signed(by));
        } else if self.filtering && !matches!(key, "up" | "down") {
            self.filtering = !matches!(key, "enter" | "escape");
            if key == "escape" {
                self.filter = Editor::default();
            }
            self.filter.key(key);
        } else if let Some(by) = distance(key, page) {
            self.travel(by);
        } else {
            return self.command(key).map(|intent| Request { intent, dialog: None });
        }
        None
    }

    fn travel(&mut self, by: isize) {
        let overview = self.overview.clone();
        if let Some(detail) = &mut self.detail {
            detail.scroll(by);
        } else if self.view == View::Activity && self.in_programs {
            self.programs.travel(&self.program_rows(&overview), by);
            self.program_changed(&overview);
        } else {
            let rows = self.rows(&overview);
            self.cursors[self.view as usize].travel(&rows, by);
        }
    }

    fn step_program(&mut self, by: isize) {
        let overview = self.overview.clone();
        let mut rows = self.program_rows(&overview);
        rows.retain(|row| !matches!(row.thing, Thing::Phase(..)));
        self.programs.mark = Some(self.program(&overview).map_or(Thing::Live, Thing::Program).mark());
        self.programs.travel(&rows, by);
        self.program_changed(&overview);
    }

    fn program_changed(&mut self, overview: &Overview) {
        self.cursors[View::Activity as usize] = Cursor::default();
        self.cursors[View::Timeline as usize] = Cursor::default();
        let ids = (self.program(overview).map(|chosen| &chosen.id), overview.programs.last().map(|last| &last.id));
        if overview.has_earlier && ids.0 == ids.1 {
            self.listed_programs = overview.programs.len() + PROGRAM_PAGE;
        }
    }

    fn show(&mut self, view: usize) {
        (self.view, self.detail, self.filter) = (VIEWS[view % VIEWS.len()], None, Editor::default());
    }

    fn command(&mut self, key: &str) -> Option<Intent> {
        let overview = self.overview.clone();
        if let Some(command) = self.commands(&overview).into_iter().find(|command| command.key == key) {
            match (command.step)() {
                Step::Do(intent) => return Some(intent),
                Step::Open(detail) => self.detail = Some(*detail),
                Step::Ask(dialog, intent) => {
                    self.dialog = Some(dialog);
                    return intent;
                }
            }
            return None;
        }
        match key {
            "1" | "2" | "3" | "4" => self.show(usize::from(key.as_bytes()[0] - b'1')),
            "tab" => self.show(self.view as usize + 1),
            "shift+tab" => self.show(self.view as usize + VIEWS.len() - 1),
            "?" => self.help = Some(0),
            "escape" | "left" | "h" | "q" if self.detail.is_some() => self.detail = None,
            "v" => self.transcript()?.toggle_detail(),
            _ if self.detail.is_some() => {}
            "escape" if !self.filter.text().is_empty() => self.filter = Editor::default(),
            "escape" | "q" => return Some(Intent::Close),
            "/" => (self.filtering, self.in_programs) = (true, false),
            "left" | "h" if self.view == View::Settings => self.scope = SettingsScope::Global,
            "right" | "l" if self.view == View::Settings => self.scope = SettingsScope::Project,
            "left" | "h" => self.in_programs = true,
            "right" | "l" | "enter" => self.in_programs = false,
            "[" => self.step_program(1),
            "]" => self.step_program(-1),
            _ => {}
        }
        None
    }

    /// What the keys act on.
    fn selected<'a>(&self, overview: &'a Overview) -> Option<Thing<'a>> {
        if let Some(detail) = &self.detail {
            return detail.mark.find(overview);
        }
        let (rows, cursor) = match self.view {
            View::Activity if self.in_programs => (self.program_rows(overview), &self.programs),
            view => (self.rows(overview), &self.cursors[view as usize]),
        };
        cursor.place(&rows).map(|place| rows[place].thing)
    }
}
