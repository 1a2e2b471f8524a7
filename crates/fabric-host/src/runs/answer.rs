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
        let mut candidates = enforced.map_or_else(|| candidates(text), |value| vec![value]);
        if let Some(valid) = candidates.iter().position(|candidate| self.validator.is_valid(candidate)) {
            return Ok(candidates.swap_remove(valid));
        }
        let likeliest = candidates.first().ok_or("it holds no JSON")?;
        let faults = self.validator.iter_errors(likeliest).take(NAMED_FAULTS).map(|fault| {
            let (path, message) = (fault.instance_path().to_string(), fault.masked_with("the value").to_string());
            format!("at {}: {}", if path.is_empty() { "the top" } else { &path }, clip(&message, 300))
        });
        Err(faults.collect::<Vec<_>>().join("; "))
    }
}

/// The whole text if it is JSON; else what fences hold, then the objects and arrays in prose, each from the last.
fn candidates(text: &str) -> Vec<Value> {
    if let Ok(whole) = serde_json::from_str(text) {
        return vec![whole];
    }
    let fenced = text.split("```").skip(1).step_by(2).map(|block| block.strip_prefix("json").unwrap_or(block));
    let fenced: Vec<Value> = fenced.filter_map(|block| serde_json::from_str(block).ok()).collect();
    let mut found = Vec::new();
    let mut rest = text.as_bytes();
    // Reading goes on where a broken value broke, so a part of it is never taken for the whole.
    while let Some(start) = rest.iter().position(|byte| b"{[".contains(byte)) {
        rest = &rest[start..];
        found.extend(Value::deserialize(&mut serde_json::Deserializer::from_reader(&mut rest)).ok());
    }
    fenced.into_iter().rev().chain(found.into_iter().rev()).collect()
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
            "See [1] and {braces}. First {\"count\": 2}, but finally {\"count\": 3, \"note\": \"}\"}.",
        ] {
            assert_eq!(count(text).unwrap()["count"], 3, "{text}");
        }
    }

    #[test]
    fn names_the_fault_and_takes_no_part_of_a_cut_value() {
        assert_eq!(count("{\"count\": \"three\"}").unwrap_err(), "at /count: the value is not of type \"integer\"");
        assert_eq!(count("{\"parts\": [{\"count\": 1}, {\"cou").unwrap_err(), "it holds no JSON");
    }
}
