//! The schema of `fabric.json`, and `docs/settings-reference.md`.

use serde_json::{Value, json};

use super::typescript::fields;
use super::{NOTICE, description, inline_schema, table_row, type_of};
use crate::settings::Settings;

const INTRODUCTION: &str = "Every key of `fabric.json`. The file in Pi's agent directory applies everywhere; a trusted \
project's `.pi/fabric.json` overrides it key by key, and `fabric run -c KEY=VALUE` overrides both. For completion in \
an editor, use [the schema](../schema/fabric.schema.json).";
const TABLE_HEAD: &str = "| Key | Type | Default | Meaning |\n| --- | --- | --- | --- |\n";

/// The JSON Schema of `fabric.json`.
pub fn settings_schema() -> Value {
    let mut schema = inline_schema::<Settings>();
    drop_idle_defaults(&mut schema);
    schema["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    schema["title"] = json!("fabric.json");
    schema
}

/// A section's default repeats its keys' defaults, and null only means unset.
fn drop_idle_defaults(schema: &mut Value) {
    let idle = is_section(schema) || schema["default"].is_null();
    let Some(schema) = schema.as_object_mut() else { return };
    if idle {
        schema.shift_remove("default");
    }
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    properties.into_iter().flat_map(|properties| properties.values_mut()).for_each(drop_idle_defaults);
}

fn is_section(schema: &Value) -> bool {
    schema.get("properties").is_some()
}

/// The page that lists every setting.
pub fn settings_reference() -> String {
    let schema = settings_schema();
    let (sections, keys): (Vec<_>, Vec<_>) = fields(&schema).into_iter().partition(|field| is_section(field.schema));
    let mut page = format!("<!-- {NOTICE} -->\n\n# Settings reference\n\n{INTRODUCTION}\n\n{TABLE_HEAD}");
    page.extend(keys.iter().map(|field| rows(field.key, field.schema)));
    for section in sections {
        page += &format!("\n## {}\n\n{TABLE_HEAD}{}", section.key, rows(section.key, section.schema));
    }
    page
}

fn rows(path: &str, schema: &Value) -> String {
    if is_section(schema) {
        return fields(schema).iter().map(|field| rows(&format!("{path}.{}", field.key), field.schema)).collect();
    }
    let items = &schema["items"];
    let (kind, item_rows) = match is_section(items) {
        true => ("object[]".into(), rows(&format!("{path}[]"), items)),
        false => (type_of(schema), String::new()),
    };
    let range = match (schema["minimum"].as_f64().filter(|least| *least > 0.0), schema["maximum"].as_f64()) {
        (least, Some(most)) => format!(", {} to {most}", least.unwrap_or(0.0)),
        (Some(least), None) => format!(", at least {least}"),
        (None, None) => String::new(),
    };
    let default = schema.get("default").map(|value| format!("`{value}`")).unwrap_or_default();
    table_row(&[&format!("`{path}`"), &format!("`{kind}`{range}"), &default, description(schema)]) + &item_rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_key_is_listed_with_its_range_and_default() {
        let page = settings_reference();
        assert!(page.contains("| `agents.maxConcurrent` | `number`, 1 to 100000 | `4` |"), "{page}");
        assert!(page.contains("| `agents.claude.model` | `string` |  |"), "{page}");
    }
}
