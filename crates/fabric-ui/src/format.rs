//! Figures and text as every screen writes them.

use fabric_api::text::printable;
use fabric_api::{Millis, Usage};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.01 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

pub fn tokens(count: u64) -> String {
    match count {
        0..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

pub fn tokens_used(usage: &Usage) -> String {
    tokens(usage.tokens() + usage.cache_read + usage.cache_write)
}

pub fn usage(usage: &Usage) -> String {
    format!("{} tokens, {}", tokens_used(usage), dollars(usage.cost))
}

pub fn duration(millis: Millis) -> String {
    match millis.max(0) / 1000 {
        ..10 => format!("{:.1}s", millis.max(0) as f64 / 1000.0),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// One printable line of at most `width` columns.
pub fn fit(text: &str, width: usize) -> String {
    let line = printable(text).replace(['\n', '\t'], " ");
    if line.width() <= width {
        return line;
    }
    let mut used = 1;
    let kept = line.chars().take_while(|c| {
        used += c.width().unwrap_or(0);
        used <= width
    });
    kept.chain((width > 0).then_some('…')).collect()
}

/// Rows in aligned columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> =
        rows.iter().map(|row| row.iter().map(|cell| fit(cell, usize::MAX)).collect()).collect();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns)
        .map(|column| rows.iter().filter_map(|row| Some(row.get(column)?.width())).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width() + 2)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_count_twice() {
        assert_eq!(fit("日本語\nx", 6), "日本…");
        assert_eq!(table(&[vec!["日本".into(), "a".into()], vec!["x".into(), "b".into()]]), "日本  a\nx     b");
    }
}
