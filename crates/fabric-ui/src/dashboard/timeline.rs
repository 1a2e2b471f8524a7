//! Where a program's time and money went.

use std::collections::BTreeMap;

use fabric_api::{Millis, Participant};
use ratatui::text::{Line, Span};

use super::rows::Row;
use super::table::{FIGURES_WIDTH, figure_headings, figures, label};
use super::thing::{Clock, Look, Thing, end_of, joined};
use crate::format::{dollars, duration, fit};
use crate::paint::{DIM, Lines, left, right};

pub(super) struct Timeline<'a> {
    agents: Vec<&'a Participant>,
    clock: &'a Clock,
    start: Millis,
    length: Millis,
    name_width: usize,
    bar_width: usize,
}

impl<'a> Timeline<'a> {
    pub fn new(rows: &[Row<'a>], clock: &'a Clock, width: usize) -> Self {
        let agent = |row: &Row<'a>| if let Thing::Participant(who) = row.thing { Some(who) } else { None };
        let agents: Vec<&Participant> = rows.iter().filter_map(agent).collect();
        let start = agents.iter().map(|who| who.started_at).min().unwrap_or(0);
        let end = agents.iter().map(|who| clock.or_now(end_of(who))).max().unwrap_or(0);
        let free = width.saturating_sub(FIGURES_WIDTH);
        let name_width = (free * 2 / 5).min(36);
        Self { agents, clock, start, length: (end - start).max(1), name_width, bar_width: free - name_width }
    }

    /// When it stopped waiting for a place, and when it ended.
    fn turning_points(&self, who: &Participant) -> (Millis, Millis) {
        let end = self.clock.or_now(end_of(who));
        (who.running_at.unwrap_or(end), end)
    }

    pub fn headings(&self) -> Line<'static> {
        let half = self.bar_width / 2;
        let axis = [left("0s", half, DIM), right(&duration(self.length), self.bar_width - half, DIM)];
        [left("  name", self.name_width, DIM)].into_iter().chain(axis).chain(figure_headings()).collect()
    }

    pub fn line(&self, row: &Row, look: &Look) -> Line<'static> {
        let column = |at: Millis| (at - self.start).clamp(0, self.length) * self.bar_width as i64 / self.length;
        let (start, end) = look.span.map_or((0, 0), |(start, end)| (start, self.clock.or_now(end)));
        let (running, filler) = match row.thing {
            Thing::Participant(who) => (self.turning_points(who).0, "█"),
            _ => (start, "─"),
        };
        // However short it was, it has one cell.
        let last = self.bar_width.saturating_sub(1);
        let (from, busy) = ((column(start) as usize).min(last), (column(running) as usize).min(last));
        let to = (column(end) as usize).max(busy + 1);
        let busy = if running == end && filler == "█" { to } else { busy.max(from) };
        let mut spans = label(&row.stem, look, self.name_width);
        spans.extend([" ".repeat(from).into(), Span::styled("░".repeat(busy.saturating_sub(from)), DIM)]);
        spans.push(left(&filler.repeat(to.saturating_sub(busy)), self.bar_width.saturating_sub(busy), look.style));
        spans.extend(figures(look, self.clock));
        spans.into()
    }

    pub fn totals(&self, width: usize) -> Lines {
        let (mut working, mut waiting, mut by_model) = (0, 0, BTreeMap::new());
        for who in &self.agents {
            let (running, end) = self.turning_points(who);
            (working, waiting) = (working + end - running, waiting + running - who.started_at);
            *by_model.entry(who.model.as_ref().unwrap_or(&who.runner)).or_insert(0.0) +=
                who.usage.unwrap_or_default().cost;
        }
        let mut by_model = Vec::from_iter(by_model);
        by_model.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (elapsed, working, waiting) = (duration(self.length), duration(working), duration(waiting));
        let time = format!("{elapsed} elapsed · █ {working} working · ░ {waiting} waiting to start");
        let money = joined(by_model.iter().map(|(model, cost)| format!("{} on {model}", dollars(*cost))));
        [time, money].iter().map(|text| fit(text, width).into()).collect()
    }
}
