//! Styled text. Only the terminal's own sixteen colours are used, so light and dark themes both work.

use fabric_api::text::printable;
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::format::fit;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub const DIM: Style = Style::new().add_modifier(Modifier::DIM);
pub const INVERSE: Style = Style::new().add_modifier(Modifier::REVERSED);
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const WARN: Style = Style::new().fg(Color::Yellow);
pub const BAD: Style = Style::new().fg(Color::Red);

pub type Lines = Vec<Line<'static>>;

/// Exactly `width` columns, with the text on the left.
pub fn left(text: &str, width: usize, style: Style) -> Span<'static> {
    let text = fit(text, width);
    Span::styled(format!("{text}{}", " ".repeat(width.saturating_sub(text.width()))), style)
}

pub fn right(text: &str, width: usize, style: Style) -> Span<'static> {
    let text = fit(text, width);
    Span::styled(format!("{}{text}", " ".repeat(width.saturating_sub(text.width()))), style)
}

pub fn paragraph(text: &str, style: Style, width: usize) -> Lines {
    wrap(&[Span::styled(text, style)], width)
}

/// Printable lines of at most `width` columns, broken between words where that is possible.
pub fn wrap(spans: &[Span], width: usize) -> Lines {
    let (mut lines, mut line, mut used) = (Vec::new(), Line::default(), 0);
    for span in spans {
        for word in printable(&span.content).replace('\t', "    ").split_inclusive([' ', '\n']) {
            let length = word.trim_end().width();
            let mut breaks = used + length > width && length <= width;
            for grapheme in word.graphemes(true) {
                let columns = if grapheme == "\n" { 0 } else { grapheme.width() };
                let overflows = used > 0 && used + columns > width;
                if overflows && grapheme == " " && span.style != INVERSE {
                    continue;
                }
                if std::mem::take(&mut breaks) || overflows || grapheme == "\n" {
                    lines.push(std::mem::take(&mut line));
                    used = 0;
                }
                used += columns;
                match line.spans.last_mut() {
                    _ if grapheme == "\n" => {}
                    Some(last) if last.style == span.style => last.content.to_mut().push_str(grapheme),
                    _ => line.spans.push(Span::styled(grapheme.to_owned(), span.style)),
                }
            }
        }
    }
    lines.push(line);
    lines
}

/// Puts `first` before the first line, and `rest` before the others.
pub fn indent(mut lines: Lines, first: &str, rest: &str, style: Style) -> Lines {
    for (index, line) in lines.iter_mut().enumerate() {
        line.spans.insert(0, Span::styled(if index == 0 { first } else { rest }.to_owned(), style));
    }
    lines
}

/// One string for each row, as wide as the buffer.
pub fn ansi(buffer: &Buffer, colour: bool) -> Vec<String> {
    let row = |cells: &[ratatui::buffer::Cell]| {
        let (mut text, mut current, mut covered) = (String::new(), (Color::Reset, Modifier::empty()), 0);
        for cell in cells {
            if covered > 0 {
                covered -= 1;
                continue;
            }
            let style = (if colour { cell.fg } else { Color::Reset }, cell.modifier);
            if std::mem::replace(&mut current, style) != style {
                text += &sgr(style);
            }
            text += cell.symbol();
            covered = cell.symbol().width().saturating_sub(1);
        }
        text + "\x1b[0m"
    };
    buffer.content.chunks(usize::from(buffer.area.width).max(1)).map(row).collect()
}

fn sgr((colour, modifier): (Color, Modifier)) -> String {
    let modifiers = [
        (Modifier::BOLD, ";1"),
        (Modifier::DIM, ";2"),
        (Modifier::ITALIC, ";3"),
        (Modifier::UNDERLINED, ";4"),
        (Modifier::REVERSED, ";7"),
        (Modifier::CROSSED_OUT, ";9"),
    ];
    let colours = [(Color::Red, ";31"), (Color::Green, ";32"), (Color::Yellow, ";33"), (Color::Cyan, ";36")];
    let modifiers = modifiers.iter().filter(|(each, _)| modifier.contains(*each)).map(|(_, code)| *code);
    let colours = colours.iter().filter(|(each, _)| *each == colour).map(|(_, code)| *code);
    format!("\x1b[0{}m", modifiers.chain(colours).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wraps_between_words_and_within_long_ones() {
        let lines = paragraph("one two three\n\n日本語日本語 \x1b[2J", PLAIN, 7);
        let texts: Vec<String> = lines.iter().map(Line::to_string).collect();
        assert_eq!(texts, ["one two", "three", "", "日本語", "日本語 ", "␛[2J"]);
    }

    #[test]
    fn without_colour_only_weight_is_left() {
        let buffer = Buffer::with_lines([Line::styled("日a", BAD.patch(BOLD))]);
        assert_eq!(ansi(&buffer, true), ["\x1b[0;1;31m日a\x1b[0m"]);
        assert_eq!(ansi(&buffer, false), ["\x1b[0;1m日a\x1b[0m"]);
    }
}
