//! A row's look in columns, as many of them as the width allows.

use fabric_api::{Overview, Waiting};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::thing::{Clock, Look};
use crate::format::{dollars, duration, tokens_used};
use crate::paint::{BOLD, DIM, PLAIN, left, right};
use crate::progress::state;

/// The columns of time, tokens and cost.
const FIGURES: [usize; 3] = [7, 7, 8];
pub(super) const FIGURES_WIDTH: usize = FIGURES[0] + FIGURES[1] + FIGURES[2];

/// The stem, the glyph and the name, in exactly `width` columns.
pub(super) fn label(stem: &str, look: &Look, width: usize) -> Vec<Span<'static>> {
    if look.glyph.is_empty() {
        return vec![left(&look.name, width, BOLD)];
    }
    let stem = left(stem, stem.width().min(width / 2), DIM);
    let name = left(&look.name, width.saturating_sub(stem.width() + 3), PLAIN);
    vec![stem, Span::styled(format!("{} ", look.glyph), look.style), name, " ".into()]
}

fn figure_cells(texts: [&str; 3], style: Style) -> impl Iterator<Item = Span<'static>> {
    texts.into_iter().zip(FIGURES).map(move |(text, width)| right(text, width, style))
}

pub(super) fn figure_headings() -> impl Iterator<Item = Span<'static>> {
    figure_cells(["time", "tokens", "cost"], DIM)
}

pub(super) fn figures(look: &Look, clock: &Clock) -> Vec<Span<'static>> {
    let time = look.span.map(|(start, end)| duration(clock.or_now(end) - start)).unwrap_or_default();
    let (tokens, cost) = look.usage.map(|usage| (tokens_used(&usage), dollars(usage.cost))).unwrap_or_default();
    figure_cells([&time, &tokens, &cost], PLAIN).collect()
}

pub(super) struct Columns {
    name: usize,
    state: usize,
    model: usize,
}

impl Columns {
    pub fn new(width: usize, overview: &Overview) -> Self {
        // Only what an agent waits for and "its host is gone" are worth taking room from the names.
        let needed = overview.participants.iter().map(|who| match who.waiting {
            Some(Waiting::Place | Waiting::Worker) => state(who).width(),
            _ if who.stale => 19,
            _ => 0,
        });
        let free = width.saturating_sub(FIGURES_WIDTH);
        let state = needed.fold(14, usize::max).max(free / 4).min(free * 3 / 5);
        let model = if free >= 56 { free * 3 / 10 } else { 0 };
        Self { name: free - state - model, state, model }
    }

    pub fn headings(&self) -> Line<'static> {
        let texts = [left("  name", self.name, DIM), left("state", self.state, DIM), left(" model", self.model, DIM)];
        texts.into_iter().chain(figure_headings()).collect()
    }

    pub fn line(&self, stem: &str, look: &Look, clock: &Clock) -> Line<'static> {
        let mut spans = label(stem, look, self.name);
        if look.usage.is_none() {
            spans.push(left(&look.state, self.state + self.model + FIGURES_WIDTH, look.style));
        } else {
            spans.push(left(&look.state, self.state, look.style));
            spans.push(left(&format!(" {}", look.model), self.model, DIM));
            spans.extend(figures(look, clock));
        }
        spans.into()
    }
}

/// The name with the state at the right edge, for a narrow pane.
pub(super) fn brief(stem: &str, look: &Look, width: usize) -> Line<'static> {
    let state = right(&look.state, look.state.width().min(width / 2), DIM);
    label(stem, look, width - state.width()).into_iter().chain([state]).collect()
}
