//! Markdown as styled lines.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::format::table;
use crate::paint::{ACCENT, BAD, BOLD, DIM, GOOD, Lines, PLAIN, indent, wrap};

/// Quotes and lists that nest deeper are not indented further.
const MAX_INDENTS: usize = 8;

pub fn markdown(text: &str, width: usize) -> Lines {
    let mut writer = Writer { width, ..Writer::default() };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(text, options).for_each(|event| writer.write(event));
    writer.flush();
    writer.lines
}

/// The colour of a line of a unified diff.
pub fn diff_style(line: &str) -> Style {
    match line.chars().next() {
        Some('+') => GOOD,
        Some('-') => BAD,
        Some('@') => ACCENT,
        _ => DIM,
    }
}

#[derive(Default)]
struct Writer {
    width: usize,
    lines: Lines,
    spans: Vec<Span<'static>>,
    /// One for each open tag.
    styles: Vec<Style>,
    /// What goes before a container's first line, and before its others.
    indents: Vec<(String, String)>,
    /// Each open list's next number.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    rows: Vec<Vec<String>>,
    in_diff: bool,
}

impl Writer {
    fn write(&mut self, event: Event) {
        let style = self.styles.last().copied().unwrap_or(PLAIN);
        match event {
            Event::Start(tag) => {
                let own = self.start(tag);
                self.styles.push(style.patch(own));
            }
            Event::End(tag) => {
                self.styles.pop();
                self.end(tag);
            }
            Event::Text(text) if self.in_diff => {
                text.split_inclusive('\n').for_each(|line| self.push(line, diff_style(line)));
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.push(&text, style),
            Event::Code(text) => self.push(&text, style.patch(ACCENT)),
            Event::SoftBreak | Event::HardBreak => self.push("\n", style),
            Event::TaskListMarker(done) => self.push(if done { "[x] " } else { "[ ] " }, DIM),
            Event::Rule => {
                self.begin_block();
                self.push(&"─".repeat(self.width.min(40)), DIM);
            }
            _ => {}
        }
    }

    fn push(&mut self, text: &str, style: Style) {
        self.spans.push(Span::styled(text.to_owned(), style));
    }

    fn start(&mut self, tag: Tag) -> Style {
        match tag {
            Tag::Strong => return BOLD,
            Tag::Emphasis => return PLAIN.add_modifier(Modifier::ITALIC),
            Tag::Strikethrough => return PLAIN.add_modifier(Modifier::CROSSED_OUT),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string());
                return PLAIN.add_modifier(Modifier::UNDERLINED);
            }
            Tag::Heading { .. } => {
                self.begin_block();
                return BOLD.patch(ACCENT);
            }
            Tag::TableHead | Tag::TableRow => self.rows.push(Vec::new()),
            Tag::TableCell => {}
            Tag::List(first) => {
                self.begin_block();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut).map(|n| std::mem::replace(n, *n + 1));
                let marker = number.map_or("• ".into(), |number| format!("{number}. "));
                self.indents.push((marker.clone(), " ".repeat(marker.width())));
            }
            Tag::BlockQuote(_) | Tag::CodeBlock(_) => {
                self.begin_block();
                self.in_diff = matches!(tag, Tag::CodeBlock(CodeBlockKind::Fenced(language)) if &*language == "diff");
                self.indents.push(("│ ".into(), "│ ".into()));
            }
            _ => self.begin_block(),
        }
        PLAIN
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Link | TagEnd::Image => {
                let target = self.links.pop().unwrap_or_default();
                if self.spans.last().is_none_or(|label| label.content != target) {
                    self.push(&format!(" ({target})"), DIM);
                }
            }
            TagEnd::TableCell => {
                let cell: String = self.spans.drain(..).map(|span| span.content).collect();
                self.rows.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => {
                for (index, row) in table(&std::mem::take(&mut self.rows)).split_inclusive('\n').enumerate() {
                    self.push(row, if index == 0 { BOLD } else { PLAIN });
                }
                self.flush();
            }
            TagEnd::List(_) => _ = self.lists.pop(),
            TagEnd::Item | TagEnd::BlockQuote(_) | TagEnd::CodeBlock => {
                self.flush();
                self.indents.pop();
                self.in_diff = false;
            }
            _ => {}
        }
    }

    fn begin_block(&mut self) {
        self.flush();
        if !self.lines.is_empty() && self.indents.is_empty() {
            self.lines.push(Line::default());
        }
    }

    fn flush(&mut self) {
        if self.spans.is_empty() {
            return;
        }
        let indents = self.indents.iter().take(MAX_INDENTS);
        let (first, rest): (String, String) = indents.map(|(first, rest)| (first.as_str(), rest.as_str())).unzip();
        let mut lines = wrap(&std::mem::take(&mut self.spans), self.width.saturating_sub(first.width()));
        lines.pop_if(|last| last.spans.is_empty());
        self.lines.extend(indent(lines, &first, &rest, DIM));
        self.indents.iter_mut().take(MAX_INDENTS).for_each(|(first, rest)| first.clone_from(rest));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_text_is_drawn_without_control_characters() {
        let pieces = "> ,- ,1. ,```,diff,\n,\n\n,\t,|,|-|,# ,*,`,[a](,),<b>,&#27;,&#7;,\x1b[2J,\r,word ,日本語,😀";
        let (pieces, mut random) = (pieces.split(',').collect::<Vec<_>>(), fastrand::Rng::with_seed(3));
        for _ in 0..2000 {
            let text: String = (0..30).map(|_| *random.choice(&pieces).unwrap()).collect();
            let drawn: String = super::markdown(&text, random.usize(..40)).iter().map(ToString::to_string).collect();
            assert!(!drawn.contains(char::is_control), "{text:?} gave {drawn:?}");
        }
    }
}
