//! A place in a list whose rows come, go and move.

use std::ops::Range;

use super::rows::Row;
use super::thing::{Mark, Thing};

/// How far a key moves, if it does.
pub(super) fn distance(key: &str, page: usize) -> Option<isize> {
    Some(match key {
        "up" | "k" => -1,
        "down" | "j" => 1,
        "pageUp" | "ctrl+u" => -page.cast_signed(),
        "pageDown" | "ctrl+d" | " " => page.cast_signed(),
        "home" | "g" => -isize::MAX,
        "end" | "G" => isize::MAX,
        _ => return None,
    })
}

#[derive(Default)]
pub(super) struct Cursor {
    /// What it stays on. Without one it is on the first row.
    pub mark: Option<Mark>,
    /// Where it falls back to once that has gone.
    index: usize,
    top: usize,
}

/// The nearest row that is no heading, looking first in the direction of travel.
fn landing(rows: &[Row], index: usize, upwards: bool) -> Option<usize> {
    let index = index.min(rows.len().checked_sub(1)?);
    let holds = |index: &usize| !matches!(rows[*index].thing, Thing::Heading(_));
    let (above, below) = ((0..=index).rfind(holds), (index..rows.len()).find(holds));
    if upwards { above.or(below) } else { below.or(above) }
}

impl Cursor {
    pub fn place(&self, rows: &[Row]) -> Option<usize> {
        let marked = self.mark.as_ref().and_then(|mark| rows.iter().position(|row| mark.names(row.thing)));
        marked.or_else(|| landing(rows, self.index, false))
    }

    pub fn travel(&mut self, rows: &[Row], by: isize) {
        if let Some(index) = self.place(rows).and_then(|from| landing(rows, from.saturating_add_signed(by), by < 0)) {
            (self.index, self.mark) = (index, Some(rows[index].thing.mark()));
        }
    }

    /// Scrolls to the cursor. Gives the rows that `height` lines show, and the cursor's.
    pub fn window(&mut self, rows: &[Row], height: usize) -> (Range<usize>, Option<usize>) {
        let place = self.place(rows);
        let at = place.unwrap_or(0);
        self.top = self.top.min(at.saturating_sub(1)).max((at + 1).saturating_sub(height));
        self.top = self.top.min(rows.len().saturating_sub(height));
        (self.top..rows.len().min(self.top + height), place)
    }
}
