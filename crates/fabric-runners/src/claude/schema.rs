//! Claude takes a schema as a tool's parameters, so any root but a plain object is wrapped in one.

use serde_json::{Value, json};

/// The property that holds a wrapped answer.
pub const WRAPPER: &str = "value";

pub fn needs_wrapping(schema: &Value) -> bool {
    schema["type"] != "object" || ["anyOf", "oneOf", "allOf"].iter().any(|key| schema.get(key).is_some())
}

pub fn for_claude(mut schema: Value) -> Value {
    if let Some(root) = schema.as_object_mut() {
        // Claude's validator knows only one draft by name.
        root.retain(|key, _| key != "$schema" && key != "$id");
    }
    if !needs_wrapping(&schema) {
        return schema;
    }
    move_references(&mut schema);
    json!({"type": "object", "properties": {WRAPPER: schema}, "required": [WRAPPER], "additionalProperties": false})
}

fn move_references(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(move_references),
        Value::Object(members) => {
            if let Some(Value::String(target)) = members.get_mut("$ref")
                && (target == "#" || target.starts_with("#/"))
            {
                target.insert_str(1, &format!("/properties/{WRAPPER}"));
            }
            members.values_mut().for_each(move_references);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapped_schema_keeps_its_references() {
        let wrapped = for_claude(json!({"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {}}}));
        let target = wrapped["properties"]["value"]["items"]["$ref"].as_str().unwrap();
        assert_eq!(wrapped.pointer(&target[1..]), Some(&json!({})));
        assert_eq!(for_claude(json!({"$schema": "x", "type": "object"})), json!({"type": "object"}));
    }
}
