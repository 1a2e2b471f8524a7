//! From what a program passed to an action's canonical arguments.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::action::camel_case;
use crate::text::suggest;
use crate::{Result, Spec, bail, error};

impl Spec {
    /// Folds a call's positional and object arguments into one object with canonical keys.
    /// Null options are dropped, numeric strings become numbers, and an unknown key is refused.
    pub fn normalize(&self, passed: Vec<Value>) -> Result<Value> {
        let mut arguments = self.gather(passed)?;
        let properties = &self.input_schema()["properties"];
        arguments.retain(|key, value| !value.is_null() || self.requires_any_value(key));
        let is_snake_case = |key: &&String| key.contains('_') && self.accepts(&camel_case(key));
        for key in Vec::from_iter(arguments.keys().filter(is_snake_case).cloned()) {
            let value = arguments.shift_remove(&key).unwrap_or_default();
            arguments.entry(camel_case(&key)).or_insert(value);
        }
        (self.adapt)(&mut arguments);
        let strangers: Vec<String> = arguments.keys().filter(|key| properties.get(key).is_none()).cloned().collect();
        for key in strangers {
            let Some(canonical) = self.canonical(&key) else {
                bail!(Invalid, "{}: unknown option `{key}`; {}", self.name, suggest(&key, self.keys()));
            };
            let value = arguments.shift_remove(&key).unwrap_or_default();
            // Dropping one would lose part of what the agent is told.
            if canonical == "task" && arguments.get(canonical).is_some_and(|task| *task != value) {
                bail!(Invalid, "{}: `{key}` is another name for `task`; put all of the text in `task`", self.name);
            }
            arguments.entry(canonical).or_insert(value);
        }
        for (key, value) in &mut arguments {
            if let Some(text) = value.as_str().filter(|_| is_numeric(&properties[key]))
                && let Ok(number) = text.trim().parse()
            {
                *value = Value::Number(number);
            }
            // A computed duration, such as `60_000 * 1.1`, is rarely whole.
            if let Some(millis) = value.as_f64().filter(|millis| key == "timeoutMs" && *millis >= 0.0) {
                *value = (millis.round() as u64).into();
            }
        }
        Ok(Value::Object(arguments))
    }

    fn gather(&self, passed: Vec<Value>) -> Result<Map<String, Value>> {
        let mut arguments = Map::new();
        for (position, value) in passed.into_iter().enumerate() {
            match (value, self.positional.get(position)) {
                (Value::Null, _) => {}
                (Value::Object(options), _) if arguments.is_empty() => arguments = options,
                (Value::Object(options), _) => {
                    options.into_iter().for_each(|(key, value)| _ = arguments.entry(key).or_insert(value));
                }
                (value, Some(key)) => _ = arguments.insert((*key).into(), value),
                (_, None) => {
                    let keys = self.keys().collect::<Vec<_>>().join(", ");
                    bail!(Invalid, "{}: argument {} must be an object: {{ {keys} }}", self.name, position + 1);
                }
            }
        }
        Ok(arguments)
    }

    /// A required key without a type, such as the `value` of `mesh.put`, may hold null.
    fn requires_any_value(&self, key: &str) -> bool {
        let schema = self.input_schema();
        schema["properties"][key].get("type").is_none()
            && schema["required"].as_array().is_some_and(|keys| keys.iter().any(|required| required == key))
    }
}

fn is_numeric(property: &Value) -> bool {
    matches!(property["type"].as_str(), Some("integer" | "number"))
}

/// Reads `value` as a `T`. An error starts with `what` and names the key at fault.
pub fn parse<T: DeserializeOwned>(what: &str, value: &Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|fault| match fault.path().to_string().as_str() {
        "." => error!(Invalid, "{what}: {}", fault.inner()),
        path => error!(Invalid, "{what}: `{path}`: {}", fault.inner()),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catalog;

    fn normalize(name: &str, passed: Value) -> Result<Value> {
        catalog::find(name).unwrap().normalize(serde_json::from_value(passed).unwrap())
    }

    #[test]
    fn every_form_of_a_call_gives_the_same_arguments() {
        for passed in [
            json!([{ "path": "a", "offset": 2 }]),
            json!(["a", { "start": "2", "limit": null }]),
            json!([{ "file": "ignored", "path": "a", "offset": 2 }, null]),
        ] {
            assert_eq!(normalize("pi.read", passed).unwrap(), json!({ "path": "a", "offset": 2 }));
        }
    }

    #[test]
    fn milliseconds_become_seconds_and_nested_edits_take_aliases() {
        let bash = normalize("pi.bash", json!([{ "cmd": "ls", "timeoutMs": "1500" }])).unwrap();
        assert_eq!(bash, json!({ "command": "ls", "timeout": 1.5 }));
        let edit = normalize("pi.edit", json!([{ "path": "a", "edits": [{ "old": "x", "to": "y" }] }])).unwrap();
        assert_eq!(edit["edits"], json!([{ "oldText": "x", "newText": "y" }]));
    }

    #[test]
    fn snake_case_and_common_synonyms_are_understood() {
        let run = normalize("agents.run", json!([{ "prompt": "t", "timeout_ms": 5 }])).unwrap();
        assert_eq!(run, json!({ "task": "t", "timeoutMs": 5 }));
        let cleanup = normalize("agents.cleanup", json!([{ "agent_id": "a", "delete_branch": true }])).unwrap();
        assert_eq!(cleanup, json!({ "id": "a", "deleteBranch": true }));
        assert_eq!(normalize("pi.bash", json!(["ls", { "timeout_ms": 300 }])).unwrap()["timeout"], 0.3);
        assert!(normalize("agents.run", json!([{ "prompt": "a", "instructions": "b" }])).is_err());
        assert!(normalize("mesh.get", json!([{ "key": "k", "max": 1 }])).is_err());
    }

    #[test]
    fn a_timeout_is_rounded_to_whole_milliseconds() {
        let run = normalize("agents.run", json!([{ "task": "t", "timeoutMs": 66000.00000000001 }])).unwrap();
        assert_eq!(run, json!({ "task": "t", "timeoutMs": 66000 }));
    }

    #[test]
    fn a_null_value_can_be_stored() {
        let put = normalize("mesh.put", json!([{ "key": "k", "value": null, "ifVersion": null }])).unwrap();
        assert_eq!(put, json!({ "key": "k", "value": null }));
    }

    #[test]
    fn faults_name_the_key() {
        let unknown = normalize("agents.run", json!([{ "task": "t", "modle": "m" }])).unwrap_err();
        assert_eq!(unknown.message, "agents.run: unknown option `modle`; did you mean `model`?");
        let mistyped = parse::<crate::actions::agents::Run>("agents.run", &json!({ "task": "t", "tools": [1] }));
        assert!(mistyped.unwrap_err().message.starts_with("agents.run: `tools[0]`: invalid type"));
    }
}
