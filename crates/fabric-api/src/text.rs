//! Text helpers that messages and screens share.

use std::borrow::Cow;

use serde::Serialize;

/// Stands for the middle of a text that a compaction has shortened.
pub const GAP: &str = " [… cut …] ";

/// The candidate that `typed` is most likely a misspelling of.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let tolerance = (typed.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Ends a message about an unknown name: the likely one, else the known ones.
pub fn suggest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match nearest(typed, candidates.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if candidates.is_empty() => "there are none".into(),
        None => format!("use one of: {}", clip(&candidates.join(", "), 600)),
    }
}

/// The first `max` characters, with an ellipsis in place of the last if there were more.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        None => text.into(),
        Some(_) => format!("{}…", head(text, max.saturating_sub(1))).into(),
    }
}

/// The first `chars` characters.
pub fn head(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end])
}

/// The last `chars` characters.
pub fn tail(text: &str, chars: usize) -> &str {
    text.char_indices().rev().take(chars).last().map_or("", |(start, _)| &text[start..])
}

/// Text that a terminal cannot take for commands: control characters other than newline and tab become visible.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_command = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_command) {
        return text.into();
    }
    let picture = |c: char| char::from_u32(0x2400 + c as u32).filter(|_| c < ' ').unwrap_or('\u{fffd}');
    text.replace("\r\n", "\n").chars().map(|c| if is_command(c) { picture(c) } else { c }).collect()
}

/// How a program spells a unit variant, such as `timed_out`.
pub fn word(variant: &impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_a_near_name_or_lists_them() {
        assert_eq!(suggest("modle", ["model", "task"]), "did you mean `model`?");
        assert_eq!(suggest("colour", ["model", "task"]), "use one of: model, task");
    }

    #[test]
    fn cuts_by_characters() {
        assert_eq!((clip("añoño", 3), clip("año", 3)), ("añ…".into(), "año".into()));
        assert_eq!((head("añoño", 2), tail("añoño", 2), tail("a", 0)), ("añ", "ño", ""));
    }

    #[test]
    fn escape_sequences_become_text() {
        assert_eq!(printable("a\x1b[2J\r\nb\u{9b}\t"), "a␛[2J\nb\u{fffd}\t");
    }
}
