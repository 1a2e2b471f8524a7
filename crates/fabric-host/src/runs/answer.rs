//! Finds the value in an agent's text, and holds it to the request's schema.

use fabric_api::text::clip;
use fabric_api::{Result, error};
use serde::Deserialize;
use serde_json::Value;

const NAMED_FAULTS: usize = 5;

pub(crate) struct Shape {
    pub schema: Value,
    validator: jsonschema::Validator,
}

impl Shape {
    pub fn new(schema: Value) -> Result<Self> {
        let validator = jsonschema::validator_for(&schema)
            .map_err(|fault| error!(Invalid, "`schema` is not a valid JSON Schema: {fault}"))?;
        Ok(Self { schema, validator })
    }

    pub fn instruction(&self) -> String {
        format!(
            "Your final answer must be one JSON value, with no text around it, that matches this schema:\n{}",
            self.schema
        )
    }

    /// The answer, or what is wrong with it. `enforced` is a value that the runner got by its own means.
    pub fn value(&self, enforced: Option<Value>, text: &str) -> Result<Value, String> {
        let tiers = enforced.map_or_else(|| candidates(text), |value| vec![vec![value]]);
        for tier in &tiers {
            let mut valid = tier.iter().filter(|candidate| self.validator.is_valid(candidate));
            match valid.next() {
                Some(first) if valid.all(|other| other == first) => return Ok(first.clone()),
                Some(_) => return Err("it holds several values that could be the answer".into()),
                None => {}
            }
        }
        let likeliest = tiers.iter().find_map(|tier| tier.last()).ok_or("it holds no valid JSON")?;
        let faults = self.validator.iter_errors(likeliest).take(NAMED_FAULTS).map(|fault| {
            let (path, message) = (fault.instance_path().to_string(), fault.masked_with("the value").to_string());
            format!("at {}: {}", if path.is_empty() { "the top" } else { &path }, clip(&message, 300))
        });
        Err(faults.collect::<Vec<_>>().join("; "))
    }
}

/// The whole text if it is JSON; else what fences hold, then the objects and arrays in prose.
fn candidates(text: &str) -> Vec<Vec<Value>> {
    if let Ok(whole) = serde_json::from_str(text) {
        return vec![vec![whole]];
    }
    let fenced = text.split("```").skip(1).step_by(2).map(|block| block.strip_prefix("json").unwrap_or(block));
    vec![fenced.filter_map(|block| serde_json::from_str(block).ok()).collect(), in_prose(text.as_bytes())]
}

fn in_prose(text: &[u8]) -> Vec<Value> {
    let (mut found, mut end) = (Vec::new(), 0);
    while let Some(offset) = text[end..].iter().position(|byte| b"{[".contains(byte)) {
        let start = end + offset;
        let mut rest = &text[start..];
        let value = Value::deserialize(&mut serde_json::Deserializer::from_reader(&mut rest));
        end = text.len() - rest.len();
        let Ok(value) = value else {
            let next = text[start + 1..].trim_ascii_start().first().copied().unwrap_or_default();
            // It may have been the final answer, and what came before only a draft.
            if b"\"'{[".contains(&next) {
                found.clear();
            }
            // No part of it may be taken for the whole. Other brackets are prose, as in [0, n).
            if b"\"'{[/".contains(&next) || text[start] == b'{' && next.is_ascii_alphabetic() {
                end = end.max(start + bracketed_length(&text[start..]));
            }
            continue;
        };
        let follows_a_name =
            text[..start].last().is_some_and(|byte| byte.is_ascii_alphanumeric() || b"_)]".contains(byte));
        let is_subscript = value.is_array() && follows_a_name;
        // An empty pair is a checkbox or a piece of code, unless it is the last word.
        let is_empty = text[start + 1..end - 1].trim_ascii().is_empty();
        let is_last_word = || end - start == 2 && !rest.iter().any(u8::is_ascii_alphanumeric);
        if !is_subscript && (!is_empty || is_last_word()) {
            found.push(value);
        }
    }
    found
}

/// Up to the bracket that closes the first one, or else all.
fn bracketed_length(text: &[u8]) -> usize {
    let mut depth = 0;
    let closes = |byte: &u8| {
        depth += i64::from(b"{[".contains(byte)) - i64::from(b"}]".contains(byte));
        depth == 0
    };
    text.iter().position(closes).map_or(text.len(), |at| at + 1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn count(text: &str) -> Result<Value, String> {
        let schema =
            json!({ "type": "object", "properties": { "count": { "type": "integer" } }, "required": ["count"] });
        Shape::new(schema).unwrap().value(None, text)
    }

    #[test]
    fn finds_the_value_alone_in_a_fence_or_in_prose() {
        for text in [
            " {\"count\": 3}\n",
            "Here:\n```json\n{\"count\": 3}\n```\nas in {\"count\": 1}",
            "<think>Counting.</think><answer>{\"count\": 3}</answer>",
            "The `{` is never closed, for indexes in [0, n).\n{\"count\": 3}",
            "See [1] and {braces}. Not {\"sum\": 2}, but {\"count\": 3, \"note\": \"}\"}.",
        ] {
            assert_eq!(count(text).unwrap()["count"], 3, "{text}");
        }
    }

    #[test]
    fn names_the_fault_and_takes_no_part_of_a_cut_value() {
        assert_eq!(count("{\"count\": \"three\"}").unwrap_err(), "at /count: the value is not of type \"integer\"");
        assert_eq!(count("{\"parts\": [{\"count\": 1}, {\"cou").unwrap_err(), "it holds no valid JSON");
    }

    #[test]
    fn a_stray_piece_of_the_text_is_never_the_answer() {
        let list = |text| Shape::new(json!({ "type": "array" })).unwrap().value(None, text).ok();
        assert_eq!(list("[\"a\"]\nNote that rows[0] is a string[], not [] or null."), Some(json!(["a"])));
        assert_eq!(list("No bugs: `[]`."), Some(json!([])));
        for text in ["Findings:\n- [ ] an injection\n- [ ]", "[{\"file\": \"a\", // worst\n\"deps\": [1]}]"] {
            assert_eq!(list(text), None, "{text}");
        }
        assert!(count("{\"count\": 3, \"why\": \"a\nb\", \"later\": {\"count\": 0}}").is_err());
        assert!(count("{\"count\": 3}\nWith tests it would be {\"count\": 0}").unwrap_err().contains("several"));
        assert!(count("Draft: {\"count\": 2}. One more in [0, n), so {\"count\": 3}").is_err());
        assert!(count("Draft: {\"count\": 2}. Final: {\"count\": 3,}").is_err());
    }
}
