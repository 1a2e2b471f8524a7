//! A window on a log. It starts at the end, and pages in what is scrolled to.

use std::time::Duration;

use fabric_api::actions::agents::Log;
use fabric_api::text::{clip, word};
use fabric_api::{LogEntry, LogEvent, LogView, Result, RunRecord, RunStatus};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use serde_json::Value;
use similar::TextDiff;

use crate::format::fit;
use crate::markdown::{diff_style, markdown};
use crate::paint::{ACCENT, BAD, BOLD, DIM, GOOD, Lines, PLAIN, WARN, indent, paragraph};

const PAGE: usize = 60;
/// While the end is followed, entries past this many are let go.
const KEPT: usize = 10 * PAGE;
const BRIEF_LINES: usize = 6;
const SHOWN_CHARS: usize = 100_000;
/// The arguments that best say what a tool call is about.
const SUBJECTS: [&str; 6] = ["command", "pattern", "path", "file_path", "url", "query"];

#[derive(Default)]
pub(super) struct Transcript {
    id: String,
    pub record: Option<RunRecord>,
    fault: Option<String>,
    /// Each entry's offset in the file, and its lines at this width once they have been needed.
    entries: Vec<(u64, LogEvent, Option<Lines>)>,
    width: usize,
    in_full: bool,
    /// How many lines are below the screen; none while the end is followed.
    pub below: usize,
    wants_newer: bool,
    wants_older: bool,
    loading: bool,
}

impl Transcript {
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), wants_newer: true, ..Self::default() }
    }

    pub fn may_have_grown(&mut self) {
        self.wants_newer = true;
    }

    pub fn toggle_detail(&mut self) {
        self.in_full = !self.in_full;
        (self.width, self.below) = (0, 0);
    }

    fn ends(&self) -> (Option<u64>, Option<u64>) {
        (self.entries.first().map(|entry| entry.0), self.entries.last().map(|entry| entry.0))
    }

    pub fn next_page(&mut self) -> Option<Log> {
        let (before, after) = match self.ends() {
            _ if self.loading => return None,
            (first, _) if std::mem::take(&mut self.wants_older) => (first, None),
            (_, last) if std::mem::take(&mut self.wants_newer) => (None, last),
            _ => return None,
        };
        self.loading = true;
        Some(Log { id: self.id.clone(), lines: Some(PAGE), before, after, ..Log::default() })
    }

    pub fn add_page(&mut self, request: &Log, page: Result<LogView>) {
        let (first, last) = self.ends();
        // The answer to an earlier window's request may not join this one's entries.
        if request.id != self.id || request.before.map_or(request.after != last, |before| Some(before) != first) {
            return;
        }
        (self.loading, self.fault) = (false, page.as_ref().err().map(|fault| fault.message.clone()));
        let Ok(page) = page else { return };
        let event = |raw: &str| match serde_json::from_str::<LogEntry>(raw) {
            Ok(entry) => entry.event,
            Err(_) => LogEvent::Notice { text: raw.into() },
        };
        let mut entries: Vec<_> = page.lines().iter().map(|line| (line.offset, event(&line.raw), None)).collect();
        if let LogView::Run(log) = page {
            self.record = Some(log.status);
        }
        if request.before.is_some() {
            self.entries.splice(..0, entries);
            return;
        }
        self.wants_newer |= !entries.is_empty();
        if self.below > 0 {
            let (width, in_full) = (self.width, self.in_full);
            let heights = entries.iter_mut().map(|entry| entry.2.insert(render(&entry.1, width, in_full)).len());
            self.below = self.below.saturating_add(heights.sum());
        }
        self.entries.extend(entries);
        if self.below == 0 {
            self.entries.drain(..self.entries.len().saturating_sub(KEPT));
        }
    }

    pub fn lines(&mut self, width: usize, height: usize) -> Lines {
        if std::mem::replace(&mut self.width, width) != width {
            self.entries.iter_mut().for_each(|entry| entry.2 = None);
        }
        let (wanted, mut newest_first) = (self.below.saturating_add(height), Vec::new());
        for (_, event, lines) in self.entries.iter_mut().rev() {
            if newest_first.len() >= wanted {
                break;
            }
            newest_first.extend(lines.get_or_insert_with(|| render(event, width, self.in_full)).iter().rev());
        }
        let is_short = newest_first.len() < wanted;
        self.below = self.below.min(newest_first.len().saturating_sub(height));
        let mut lines: Lines = newest_first.into_iter().skip(self.below).take(height).rev().cloned().collect();
        self.wants_older |= is_short && self.fault.is_none() && self.ends().0.is_some_and(|offset| offset > 0);
        match &self.fault {
            Some(fault) => lines.splice(..0, paragraph(fault, BAD, width)).for_each(drop),
            None if lines.is_empty() && !self.loading => lines.push(Line::styled("Nothing is logged yet.", DIM)),
            None => {}
        }
        lines
    }
}

fn render(event: &LogEvent, width: usize, in_full: bool) -> Lines {
    let inner = width.saturating_sub(2);
    let prose = |text: &str, style| paragraph(&clip(text.trim_end(), SHOWN_CHARS), style, inner);
    let block = |lines: Lines| [vec![Line::default()], lines].concat();
    match event {
        LogEvent::User { text } => block(indent(prose(text, BOLD), "▌ ", "▌ ", ACCENT)),
        LogEvent::Assistant { text, thinking, .. } => {
            let thinking = thinking
                .as_deref()
                .filter(|thinking| !thinking.trim().is_empty())
                .map(|thinking| excerpt(thinking, |_| DIM.add_modifier(Modifier::ITALIC), inner, in_full));
            let parts = [thinking.unwrap_or_default(), markdown(&clip(text, SHOWN_CHARS), inner)];
            let parts = parts.into_iter().filter(|part| !part.is_empty());
            parts.flat_map(|part| block(indent(part, "  ", "  ", PLAIN))).collect()
        }
        LogEvent::ToolCall { name, args, .. } => block(tool_call(name, args, inner, in_full)),
        LogEvent::ToolResult { output, is_error, .. } => {
            let is_diff = output.starts_with("diff --git") || output.starts_with("--- ");
            let style = |line: &str| if *is_error { BAD } else { diff_style(if is_diff { line } else { "" }) };
            let mark = if *is_error { "  ✗ " } else { "  └ " };
            indent(excerpt(output, style, inner.saturating_sub(2), in_full), mark, "    ", style(""))
        }
        LogEvent::Notice { text } => block(indent(prose(text, WARN), "! ", "  ", WARN)),
        LogEvent::End { status, error } => {
            let (mark, style) = if *status == RunStatus::Completed { ("✓ ", GOOD) } else { ("✗ ", BAD) };
            let cause = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            block(indent(prose(&format!("{}{cause}", word(status).replace('_', " ")), style), mark, "  ", style))
        }
    }
}

/// All of a text, or its first lines, each cut to the width.
fn excerpt(text: &str, style: impl Fn(&str) -> Style, width: usize, in_full: bool) -> Lines {
    let text = clip(text.trim_end(), SHOWN_CHARS);
    if in_full {
        return text.lines().flat_map(|line| paragraph(line, style(line), width)).collect();
    }
    let mut all = text.lines();
    let brief = all.by_ref().take(BRIEF_LINES);
    let mut lines: Lines = brief.map(|line| Span::styled(fit(line, width), style(line)).into()).collect();
    match all.count() {
        0 => {}
        more => lines.push(Span::styled(format!("… {more} more lines (v)"), DIM).into()),
    }
    lines
}

fn tool_call(name: &str, args: &Value, width: usize, in_full: bool) -> Lines {
    let subject = SUBJECTS.iter().find_map(|key| args[key].as_str());
    let (code, changes) = (args["code"].as_str(), changes(args));
    let heading = subject.map(String::from).or(code.map(|_| String::new())).unwrap_or_else(|| args.to_string());
    let name = Span::styled(fit(name, width / 2), BOLD.patch(ACCENT));
    let rest = fit(&heading, width.saturating_sub(name.width() + 1));
    let body = match code {
        _ if !changes.is_empty() => excerpt(&changes, diff_style, width, in_full),
        Some(code) => excerpt(code, |_| DIM, width, in_full),
        None if in_full => excerpt(&format!("{args:#}"), |_| DIM, width, true),
        None => Vec::new(),
    };
    indent([vec![Line::from(vec![name, " ".into(), rest.into()])], body].concat(), "→ ", "  ", ACCENT)
}

/// What an edit or a write does, as a diff. Each runner has its own names for the two texts.
fn changes(args: &Value) -> String {
    let edits = args["edits"].as_array().map_or(std::slice::from_ref(args), Vec::as_slice);
    let diff = |edit: &Value| {
        let text = |keys: &[&str]| keys.iter().find_map(|key| edit[key].as_str()).map(|text| clip(text, SHOWN_CHARS));
        let new = text(&["newText", "new_string", "content"])?;
        let old = text(&["oldText", "old_string"]).unwrap_or_default();
        let (old, new): (Vec<&str>, Vec<&str>) = (old.lines().collect(), new.lines().collect());
        let diff = TextDiff::configure().timeout(Duration::from_millis(5)).diff_slices(&old, &new);
        Some(diff.iter_all_changes().map(|change| format!("{} {}\n", change.tag(), change.value())).collect::<String>())
    };
    edits.iter().filter_map(diff).collect()
}
