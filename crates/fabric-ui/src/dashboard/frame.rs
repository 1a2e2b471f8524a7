//! Lays out a frame: the view in its panes, with a dialog below it.

use std::cell::Cell;

use fabric_api::{Millis, Overview, ParticipantKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Padding, Widget};

use super::cursor::Cursor;
use super::detail::{feed_line, setup, summary};
use super::rows::Row;
use super::settings::{self, Sheet};
use super::table::{Columns, brief};
use super::thing::{Clock, Look, Thing, joined, program_name, root_name};
use super::timeline::Timeline;
use super::{Dashboard, View, help};
use crate::format::fit;
use crate::paint::{ACCENT, BAD, BOLD, DIM, INVERSE, Lines, PLAIN, ansi, paragraph};

const SMALLEST: (u16, u16) = (40, 10);

pub struct Frame {
    /// With ANSI styles, each exactly as wide as the screen.
    pub lines: Vec<String>,
    /// Whether it shows a running time. If not, it stays true until the next overview or input.
    pub is_ticking: bool,
}

struct Canvas<'a> {
    buffer: Buffer,
    overview: &'a Overview,
    clock: &'a Clock,
}

/// What is written on a pane's border.
#[derive(Default)]
struct Pane<'a> {
    title: &'a str,
    note: &'a str,
    active: bool,
}

/// The room inside a pane.
fn room(area: Rect) -> (usize, usize) {
    (usize::from(area.width.saturating_sub(4)), usize::from(area.height.saturating_sub(2)))
}

/// Takes `height` rows off the bottom of `area`.
fn take_bottom(area: &mut Rect, height: usize) -> Rect {
    let height = height.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

impl Canvas<'_> {
    fn write(&mut self, area: Rect, lines: &[Line]) {
        lines.iter().zip(area.rows()).for_each(|(line, row)| line.render(row, &mut self.buffer));
    }

    fn pane(&mut self, area: Rect, Pane { title, note, active }: Pane, lines: &[Line]) {
        let caption = |text: &str, style: Style| match text {
            "" => Line::default(),
            _ => Line::styled(format!(" {} ", fit(text, room(area).0)), Style::reset().patch(style)),
        };
        let block = Block::bordered().border_type(BorderType::Rounded).padding(Padding::horizontal(1));
        let block = block.border_style(if active { ACCENT } else { DIM }).title(caption(title, BOLD));
        let block = block.title_bottom(caption(note, DIM).right_aligned());
        self.write(block.inner(area), lines);
        block.render(area, &mut self.buffer);
    }

    /// Formats the rows around the cursor, and no others. Also gives what the cursor is on, and how far down.
    fn list<'r>(
        &self,
        (rows, cursor): (&[Row<'r>], &mut Cursor),
        (width, height): (usize, usize),
        highlight: Style,
        line: impl Fn(&Row, &Look) -> Line<'static>,
    ) -> (Lines, Option<Thing<'r>>, String) {
        let (window, place) = cursor.window(rows, height);
        let shown = window.map(|index| {
            let mut line = line(&rows[index], &rows[index].thing.look(self.overview));
            if Some(index) == place {
                line.push_span(" ".repeat(width.saturating_sub(line.width())));
                // An inverse bar would read as its own opposite, so the bars keep their style.
                let text = line.spans.iter_mut().filter(|span| !span.content.contains(['█', '░']));
                text.for_each(|span| {
                    span.style = if highlight == INVERSE { INVERSE } else { span.style.patch(highlight) }
                });
            }
            line
        });
        let position = place.filter(|_| rows.len() > height).map(|place| format!("{}/{}", place + 1, rows.len()));
        (shown.collect(), place.map(|place| rows[place].thing), position.unwrap_or_default())
    }
}

impl Dashboard {
    pub fn frame(&mut self, now: Millis) -> Frame {
        let (overview, clock) = (self.overview.clone(), Clock { now, is_shown: Cell::new(false) });
        let mut canvas = Canvas { buffer: Buffer::empty(self.area), overview: &overview, clock: &clock };
        if self.area.width < SMALLEST.0 || self.area.height < SMALLEST.1 {
            let text = format!("The dashboard needs {}x{}. q closes it.", SMALLEST.0, SMALLEST.1);
            canvas.write(self.area, &paragraph(&text, PLAIN, self.area.width.into()));
        } else {
            self.draw(&mut canvas);
        }
        Frame { lines: ansi(&canvas.buffer, self.colour), is_ticking: clock.is_shown.get() }
    }

    fn draw(&mut self, canvas: &mut Canvas) {
        let (overview, width) = (canvas.overview, usize::from(self.area.width));
        let [tabs, mut body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(self.area);
        canvas.write(tabs, &[self.tabs(overview, width)]);
        for mut lines in [self.hints(overview, width), self.notice(overview, width)] {
            lines.truncate(3);
            canvas.write(take_bottom(&mut body, lines.len()), &lines);
        }
        if let Some(dialog) = &self.dialog {
            let lines = dialog.lines(room(body).0, room(body).1);
            let pane = Pane { title: &dialog.title, note: "", active: true };
            canvas.pane(take_bottom(&mut body, lines.len() + 2), pane, &lines);
        }
        let ((width, height), active) = (room(body), self.dialog.is_none());
        let opened = self.detail.as_ref().and_then(|detail| detail.mark.find(overview));
        match (&mut self.help, &mut self.detail, opened) {
            (Some(top), ..) => {
                let lines = help::lines(width);
                *top = (*top).min(lines.len().saturating_sub(height));
                canvas.pane(body, Pane { title: "Keys", note: "", active }, &lines[*top..]);
            }
            (_, Some(detail), Some(thing)) => {
                let lines = detail.lines(thing, overview, canvas.clock, width, height);
                let below = detail.transcript.as_ref().map_or(0, |transcript| transcript.below);
                let note = if below > 0 { format!("{below} lines below · G follows") } else { String::new() };
                let Look { glyph, name, .. } = thing.look(overview);
                canvas.pane(body, Pane { title: &format!("{glyph} {name}"), note: &note, active }, &lines);
            }
            _ => {
                self.detail = None;
                let body = if self.view == View::Activity { self.draw_sides(canvas, body) } else { body };
                self.draw_table(canvas, body);
            }
        }
    }

    /// Draws the programs and the feed, and gives what is left for the agents.
    fn draw_sides(&mut self, canvas: &mut Canvas, body: Rect) -> Rect {
        let (overview, side) = (canvas.overview, (body.width * 11 / 40).min(40));
        let [side, mut rest] = Layout::horizontal([Constraint::Length(side), Constraint::Fill(1)]).areas(body);
        let (rows, active) = (self.program_rows(overview), self.in_programs && self.dialog.is_none());
        let highlight = if active { INVERSE } else { BOLD.add_modifier(Modifier::UNDERLINED) };
        let line = |row: &Row, look: &Look| brief(&row.stem, look, room(side).0);
        let (lines, ..) = canvas.list((&rows, &mut self.programs), room(side), highlight, line);
        let note = if overview.programs.len() > 1 { "[ earlier" } else { "" };
        canvas.pane(side, Pane { title: "Programs", note, active }, &lines);

        if let Some(program) = self.program(overview) {
            let (width, height) = (room(rest).0, room(rest).1 / 3);
            let feed = &program.feed[program.feed.len().saturating_sub(height)..];
            let mut lines: Lines = feed.iter().flat_map(|line| feed_line(program, line, width)).collect();
            let ending = match (&program.error, program.finished_at) {
                (Some(error), _) => Some((error, BAD)),
                (None, None) => program.progress.as_ref().map(|progress| (progress, DIM)),
                (None, Some(_)) => None,
            };
            lines.extend(ending.into_iter().flat_map(|(text, style)| paragraph(text, style, width)).take(height));
            lines.drain(..lines.len().saturating_sub(height));
            if !lines.is_empty() {
                canvas.pane(take_bottom(&mut rest, lines.len() + 2), Pane { title: "Feed", ..Pane::default() }, &lines);
            }
        }
        rest
    }

    fn draw_table(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let (overview, clock, width) = (canvas.overview, canvas.clock, room(area).0);
        let (rows, program) = (self.rows(overview), self.program(overview));
        let (columns, sheet) = (Columns::new(width, overview), Sheet { overview, scope: self.scope, width });
        let timeline = (self.view == View::Timeline).then(|| Timeline::new(&rows, clock, width));
        let below = match (&timeline, self.selected(overview)) {
            (Some(timeline), Some(_)) => timeline.totals(width),
            (_, Some(Thing::Setting(setting))) => [setting.description(width), vec![Line::default(); 3]].concat(),
            _ => Vec::new(),
        };
        if !below.is_empty() && area.height > 9 {
            canvas.pane(take_bottom(&mut area, below.len().min(3) + 2), Pane::default(), &below);
        }
        let line = |row: &Row, look: &Look| match (&timeline, self.view) {
            (Some(timeline), _) => timeline.line(row, look),
            (_, View::Settings) => sheet.line(row, look),
            _ => columns.line(&row.stem, look, clock),
        };
        let (title, headings) = match (&timeline, self.view, program) {
            (_, View::Settings, _) => (self.settings_title(overview, width), sheet.headings()),
            (_, View::Topology, _) => ("Sessions, agents, actors and the mesh".into(), columns.headings()),
            (timeline, _, program) => {
                let title = program.map_or("All live work".into(), |program| {
                    joined([fit(&program_name(program), width / 3), summary(Thing::Program(program), overview, clock)])
                });
                (title, timeline.as_ref().map_or_else(|| columns.headings(), Timeline::headings))
            }
        };
        let has_keys = !(self.view == View::Activity && self.in_programs);
        let (list, size) =
            ((&rows[..], &mut self.cursors[self.view as usize]), (width, room(area).1.saturating_sub(1)));
        let (mut lines, selected, position) = canvas.list(list, size, if has_keys { INVERSE } else { PLAIN }, line);
        match selected {
            Some(_) => lines.insert(0, headings),
            None => lines = paragraph(self.why_empty(overview), DIM, width),
        }
        let about = match selected {
            Some(Thing::Participant(who)) if who.kind == ParticipantKind::Root => who.cwd.clone().unwrap_or_default(),
            Some(Thing::Participant(who)) => joined([setup(who), root_name(&who.root_id, overview)]),
            _ => String::new(),
        };
        let note = joined([fit(&about, width.saturating_sub(position.len() + 3)), position]);
        canvas.pane(area, Pane { title: &title, note: &note, active: has_keys && self.dialog.is_none() }, &lines);
    }

    fn settings_title(&self, overview: &Overview, width: usize) -> String {
        let Some(file) = settings::file(overview, self.scope) else { return String::new() };
        let ignored = if file.ignored { " (ignored until `fabric trust`)" } else { "" };
        format!("{}{ignored}", fabric_api::text::tail(&file.path, width.saturating_sub(ignored.len())))
    }

    fn why_empty(&self, overview: &Overview) -> &'static str {
        match (self.view, self.program(overview)) {
            _ if !self.filter.text().is_empty() => "Nothing matches the filter; esc clears it.",
            (View::Topology, _) => "No session is open in this project.",
            (_, Some(_)) => "No agents here.",
            _ if overview.programs.is_empty() => {
                "Nothing has run yet. Agents appear here as soon as a program starts them."
            }
            (View::Timeline, _) => "Press [ to choose a program.",
            _ => "Nothing is running. Press [ for earlier programs.",
        }
    }
}
