//! Text that a person is typing.

use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;

use crate::paint::INVERSE;

#[derive(Default)]
pub(super) struct Editor {
    text: String,
    /// In bytes.
    cursor: usize,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn insert(&mut self, text: &str) {
        // A terminal pastes a line break as a carriage return.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.text.insert_str(self.cursor, &text);
        self.cursor += text.len();
    }

    pub fn key(&mut self, key: &str) {
        let (before, after) = self.text.split_at(self.cursor);
        let previous = self.cursor - before.graphemes(true).next_back().map_or(0, str::len);
        let next = self.cursor + after.graphemes(true).next().map_or(0, str::len);
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let line_end = self.cursor + after.find('\n').unwrap_or(after.len());
        let word_start = before.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len();
        let line_below = self.text.len().min(line_end + 1);
        let mut remove = |from: usize, to: usize| {
            self.text.replace_range(from..to, "");
            from
        };
        self.cursor = match key {
            "left" => previous,
            "right" => next,
            "up" => line_start.saturating_sub(1),
            "down" => line_below,
            "home" | "ctrl+a" => line_start,
            "end" | "ctrl+e" => line_end,
            "backspace" => remove(previous, self.cursor),
            "delete" => remove(self.cursor, next),
            "ctrl+w" | "alt+backspace" => remove(word_start, self.cursor),
            "ctrl+u" => remove(line_start, self.cursor),
            "ctrl+k" => remove(self.cursor, line_end),
            "ctrl+j" | "alt+enter" | "shift+enter" => return self.insert("\n"),
            _ if key.chars().count() == 1 => return self.insert(key),
            _ => self.cursor,
        };
    }

    /// The text, with the cursor as an inverse cell.
    pub fn spans(&self) -> [Span<'_>; 3] {
        let (before, after) = self.text.split_at(self.cursor);
        let under = after.graphemes(true).next().filter(|grapheme| *grapheme != "\n");
        [before.into(), Span::styled(under.unwrap_or(" "), INVERSE), after[under.map_or(0, str::len)..].into()]
    }
}
