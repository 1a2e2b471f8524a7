//! What derives from the declarations: schemas, TypeScript and reference pages.

mod api;
mod declarations;
mod reference;
mod settings;
mod typescript;

pub use declarations::{declarations, declarations_of};
pub use reference::api_reference;
pub use settings::{settings_reference, settings_schema};
pub use typescript::{type_of, typescript_of};

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

/// The first line of every generated file that can hold a comment.
pub const NOTICE: &str = "Generated from the Rust types by `cargo xtask generate`. Do not edit.";

/// A row of a Markdown table.
fn table_row(cells: &[&str]) -> String {
    let cells: Vec<String> = cells.iter().map(|cell| cell.replace('|', "\\|").replace('\n', " ")).collect();
    format!("| {} |\n", cells.join(" | "))
}

fn description(schema: &Value) -> &str {
    schema["description"].as_str().unwrap_or_default()
}

/// The schema of what `T` is read from, with no references, and with optional keys that do not mention null.
pub fn inline_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(simplify)).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// The values that a schema allows, as they are typed, if they can be listed.
pub fn choices_of(schema: &Value) -> Vec<String> {
    let variants = schema["oneOf"].as_array().or(schema["anyOf"].as_array());
    match (schema["enum"].as_array(), schema["const"].as_str(), variants) {
        (Some(values), ..) => values.iter().filter_map(Value::as_str).map(String::from).collect(),
        (_, Some(value), _) => vec![value.into()],
        (.., Some(variants)) => variants.iter().flat_map(choices_of).collect(),
        _ if schema["type"] == "boolean" => vec!["true".into(), "false".into()],
        _ => Vec::new(),
    }
}

fn simplify(schema: &mut schemars::Schema) {
    schema.remove("title");
    schema.remove("format");
    for key in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
        }
    }
    if let Some(kind) = schema.get_mut("type")
        && let Some([only]) = kind.as_array().map(Vec::as_slice)
    {
        *kind = only.clone();
    }
}
