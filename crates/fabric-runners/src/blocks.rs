//! Message content, which Pi and Claude Code both give as a string or a list of typed blocks.

use serde_json::Value;

pub fn of_type<'a>(content: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    content.as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}

pub fn text(content: &Value) -> String {
    content.as_str().map_or_else(|| joined(content, "text"), str::to_owned)
}

pub fn thinking(content: &Value) -> Option<String> {
    Some(joined(content, "thinking")).filter(|thinking| !thinking.is_empty())
}

fn joined(content: &Value, kind: &str) -> String {
    of_type(content, kind).filter_map(|block| block[kind].as_str()).collect()
}

/// Keeps text from being taken for a slash command.
pub fn literal(text: String) -> String {
    if text.starts_with('/') { format!(" {text}") } else { text }
}
