//! The result of grep, find and ls: lines that fit the size limit, then notices in brackets.

use crate::Toolbox;

impl Toolbox {
    pub(crate) fn listing(&self, lines: &[String], if_empty: &str, mut notices: Vec<String>) -> String {
        let is_whole = notices.is_empty() && lines.iter().map(|line| line.len() + 1).sum::<usize>() <= self.max_chars;
        let mut room = if is_whole { self.max_chars } else { self.room() };
        let fits = |line: &&String| room.checked_sub(line.chars().count() + 1).map(|left| room = left).is_some();
        let shown = lines.iter().take_while(fits).count();
        if shown < lines.len() {
            notices.push(format!("{} character limit reached. Narrow the path or pattern", self.max_chars));
        }
        let text = if lines.is_empty() { if_empty.into() } else { lines[..shown].join("\n") };
        if notices.is_empty() { text } else { format!("{text}\n\n[{}]", notices.join(". ")) }
    }
}

pub(crate) fn limit_notice(limit: usize, things: &str) -> String {
    format!("{limit} {things} limit reached. Use limit={} for more", limit.saturating_mul(2))
}
