//! The lines above and below every view: the tabs, a message, and the keys that apply.

use fabric_api::{Overview, ParticipantKind};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::thing::end_of;
use super::{Dashboard, VIEWS, View};
use crate::paint::{ACCENT, BAD, BOLD, DIM, GOOD, INVERSE, Lines, PLAIN, WARN, indent, paragraph, wrap};

impl Dashboard {
    pub(super) fn tabs(&self, overview: &Overview, width: usize) -> Line<'static> {
        let mut line = Line::from(Span::styled(" Fabric ", BOLD));
        for (view, number) in VIEWS.into_iter().zip(1..) {
            let is_open = view == self.view;
            let text = if is_open || width >= 60 { format!(" {number} {view:?} ") } else { format!(" {number} ") };
            line.push_span(Span::styled(text, if is_open { INVERSE.patch(BOLD) } else { DIM }));
        }
        let live = overview
            .participants
            .iter()
            .filter(|who| who.kind == ParticipantKind::Agent && who.transport != "host" && end_of(who).is_none());
        let (queued, running): (Vec<_>, Vec<_>) = live.partition(|who| who.status == "queued");
        let counts = [
            (overview.questions.len(), "to answer", WARN),
            (running.len(), "running", ACCENT),
            (queued.len(), "queued", DIM),
        ];
        let mut tail = Line::default();
        for (count, what, style) in counts.into_iter().filter(|(count, ..)| *count > 0) {
            let span = Span::styled(format!(" {count} {what} "), style);
            if line.width() + tail.width() + span.width() <= width {
                tail.push_span(span);
            }
        }
        line.push_span(" ".repeat(width.saturating_sub(line.width() + tail.width())));
        line.extend(tail);
        line
    }

    pub(super) fn notice(&self, overview: &Overview, width: usize) -> Lines {
        let (text, style) = match (&self.message, &overview.problem) {
            (Some(Ok(text)), _) => (text, GOOD),
            (Some(Err(error)), _) => (&error.message, BAD),
            _ if self.filtering => {
                return wrap(&[&[Span::styled(" / ", ACCENT)], &self.filter.spans()[..]].concat(), width);
            }
            (None, Some(problem)) => (problem, BAD),
            _ if self.filter.text().is_empty() || self.detail.is_some() => return Vec::new(),
            _ => return paragraph(&format!(" / {}", self.filter.text()), ACCENT, width),
        };
        indent(paragraph(text, style, width - 1), " ", " ", PLAIN)
    }

    /// The keys that apply, in one line, or in two if the selection's own need them. The way to help and the way out are always among them.
    pub(super) fn hints(&self, overview: &Overview, width: usize) -> Lines {
        let mut hints: Vec<(&str, &str)> = Vec::new();
        let mut commands = 0;
        let mut last = &[("?", "help"), ("esc", if self.detail.is_some() { "back" } else { "close" })][..];
        match &self.dialog {
            Some(dialog) => last = dialog.hints(),
            None if self.help.is_some() => last = &[("esc", "back")],
            None if self.filtering => last = &[("enter", "keep the filter"), ("esc", "clear it")],
            None => {
                hints.extend(self.commands(overview).iter().map(|command| (command.key, command.label)));
                hints.dedup_by_key(|(_, label)| *label);
                commands = hints.len();
                hints.extend(match (&self.detail, self.view) {
                    (Some(detail), _) if detail.transcript.is_some() => &[("v", "in full")][..],
                    (Some(_), _) => &[],
                    (_, View::Activity) if self.in_programs => &[("→", "agents")],
                    (_, View::Activity) => &[("←", "programs"), ("/", "filter")],
                    (_, View::Timeline) => &[("[ ]", "program")],
                    (_, View::Topology) => &[("/", "filter")],
                    (_, View::Settings) => &[("←→", "file"), ("/", "filter")],
                });
            }
        }
        loop {
            let mut lines = vec![Line::default()];
            for (key, label) in hints.iter().chain(last) {
                if lines[lines.len() - 1].width() + key.width() + label.width() + 2 > width {
                    lines.push(Line::default());
                }
                let spans =
                    [Span::styled(format!(" {key} "), BOLD.patch(ACCENT)), Span::styled(format!("{label} "), DIM)];
                lines.last_mut().into_iter().for_each(|line| line.extend(spans.clone()));
            }
            if lines.len() <= if hints.len() > commands { 1 } else { 2 } || hints.pop().is_none() {
                return lines;
            }
        }
    }
}
