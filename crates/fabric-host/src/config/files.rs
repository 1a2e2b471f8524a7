//! Reads `fabric.json` files and `-c` overrides into one [`Settings`].

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use fabric_api::generate::inline_schema;
use fabric_api::settings::Settings;
use fabric_api::text::suggest;
use fabric_api::{Result, bail, error};
use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde_json::{Value, json};

static SCHEMA: LazyLock<Value> = LazyLock::new(inline_schema::<Settings>);

/// pi-fabric's keys that mean nothing here.
const IGNORED: &str = "$schema configVersion components ui memory schema codePreview executor.runtime \
    mcp.disableOAuth mcp.cache mcp.advisory mcp.configPath agents.retainRuns agents.sessionExport \
    agents.sessionExportDir capture.enabled capture.advisory compaction.targetContextRatio compaction.thresholds \
    compaction.tokenThresholds retention.orphanedTempRunMs retention.oneShotRunMs retention.actorRunArchiveMs \
    mesh.actorPollMs";

/// Something wrong with the key at `path`.
struct Fault {
    path: String,
    message: String,
}

fn read_text(path: &Path) -> Result<String> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').into()),
        Err(fault) if fault.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        Err(fault) => bail!(Invalid, "{} cannot be read as UTF-8 text: {fault}", path.display()),
    }
}

fn parse<'a>(path: &Path, text: &'a str) -> Result<Option<ast::Value<'a>>> {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    parsed.map(|parsed| parsed.value).map_err(|fault| {
        error!(Invalid, "{}, line {}: {}; correct the file", path.display(), fault.line_display(), fault.kind())
    })
}

/// Reads JSON that may have comments, trailing commas and a BOM. An absent or empty file is null.
pub fn read_json(path: &Path) -> Result<Value> {
    Ok(parse(path, &read_text(path)?)?.into())
}

/// The settings in the text of one file.
pub(super) fn check(path: &Path, text: &str, warn: &dyn Fn(&str)) -> Result<Value> {
    let syntax = parse(path, text)?;
    if let Some(key) = syntax.as_ref().and_then(repeated_key) {
        let (name, line) = (key.name.as_str(), line_at(text, key.start()));
        bail!(Invalid, "{}, line {line}: `{name}` is given twice; merge the two", path.display());
    }
    let mut layer = Value::from(syntax.clone());
    let place = |fault: Fault| {
        let line = line_at(text, offset_of(syntax.as_ref(), &fault.path));
        format!("{}, line {line}: {}", path.display(), fault.message)
    };
    let unknown = validate(&mut layer).map_err(|fault| error!(Invalid, "{}", place(fault)))?;
    unknown.into_iter().for_each(|fault| warn(&place(fault)));
    Ok(layer)
}

pub(super) fn load(paths: &[PathBuf], overrides: &[Value], warn: &dyn Fn(&str)) -> Result<Settings> {
    let mut merged = json!({});
    for path in paths {
        merge(&mut merged, check(path, &read_text(path)?, warn)?);
    }
    overrides.iter().for_each(|layer| merge(&mut merged, layer.clone()));
    fabric_api::parse("settings", &merged)
}

/// What one layer of settings decides.
pub(crate) struct Origin {
    pub name: String,
    /// By dotted key. What a later layer overrides is left out.
    pub values: Vec<(String, Value)>,
    /// A message for each key that is no setting.
    pub unknown: Vec<String>,
}

pub(super) fn origins(paths: &[PathBuf], overrides: &[Value]) -> Vec<Origin> {
    let files = paths.iter().map(|path| (path.display().to_string(), read_json(path).unwrap_or_default()));
    let mut origins: Vec<Origin> = Vec::new();
    for (name, mut layer) in files.chain(overrides.iter().map(|layer| ("-c".into(), layer.clone()))) {
        let unknown = validate(&mut layer).unwrap_or_default();
        let unknown = unknown.into_iter().map(|fault| format!("{name}: {}", fault.message)).collect();
        let values = leaves(&layer, &SCHEMA, "");
        for earlier in &mut origins {
            earlier.values.retain(|(key, _)| values.iter().all(|(newer, _)| newer != key));
        }
        origins.push(Origin { name, values, unknown });
    }
    origins
}

fn leaves(value: &Value, schema: &Value, path: &str) -> Vec<(String, Value)> {
    let Some(fields) = value.as_object() else {
        return Vec::from_iter((!value.is_null()).then(|| (path.trim_start_matches('.').into(), value.clone())));
    };
    let below = |(key, field): (&String, &Value)| {
        let schema =
            schema["properties"].get(key).or(schema.get("additionalProperties").filter(|it| it.is_object()))?;
        Some(leaves(field, schema, &format!("{path}.{key}")))
    };
    fields.iter().filter_map(below).flatten().collect()
}

/// Reads `agents.maxConcurrent=8`. The value is JSON, or else text.
pub fn parse_override(assignment: &str) -> Result<Value> {
    let Some((path, text)) = assignment.split_once('=') else {
        bail!(Invalid, "`{assignment}` has no value; write SETTING=VALUE, such as agents.maxConcurrent=8");
    };
    let nest = |value| path.trim().rsplit('.').fold(value, |inner: Value, key| json!({ key: inner }));
    let is_text = path.split('.').fold(&*SCHEMA, |schema, key| &schema["properties"][key])["type"] == "string";
    let parsed = serde_json::from_str(text).ok().filter(|value: &Value| !is_text || value.is_string());
    let mut layer = nest(parsed.unwrap_or_else(|| text.into()));
    match validate(&mut layer).map(|unknown| unknown.into_iter().next()) {
        Ok(None) => Ok(layer),
        Ok(Some(fault)) | Err(fault) => bail!(Invalid, "{}", fault.message),
    }
}

/// Drops nulls, and gives the unknown keys of a layer that is otherwise sound.
fn validate(layer: &mut Value) -> Result<Vec<Fault>, Fault> {
    if layer.is_null() || *layer == json!({}) {
        return Ok(Vec::new());
    }
    if layer["schema"]["mode"] == "enforce" {
        let message = "schema.mode \"enforce\" asks for a guard that Fabric does not have; remove it to run without";
        return Err(Fault { path: "schema.mode".into(), message: message.into() });
    }
    let mut unknown = Vec::new();
    walk(layer, &SCHEMA, "", &mut unknown)?;
    match serde_path_to_error::deserialize::<_, Settings>(&*layer) {
        Ok(_) => Ok(unknown),
        Err(fault) => Err(Fault { path: fault.path().to_string(), message: fault.to_string() }),
    }
}

fn walk(value: &mut Value, schema: &Value, path: &str, unknown: &mut Vec<Fault>) -> Result<(), Fault> {
    let fault = |message| Err(Fault { path: path.into(), message });
    if let Some(number) = value.as_f64() {
        match (schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
            (Some(least), _) if number < least => return fault(format!("{path} must be at least {least}")),
            (_, Some(most)) if number > most => return fault(format!("{path} must be at most {most}")),
            _ => as_integer(value),
        }
    }
    let Some(known) = schema["properties"].as_object() else { return Ok(()) };
    let Some(fields) = value.as_object_mut() else {
        return fault(format!("{} must be an object", if path.is_empty() { "the whole file" } else { path }));
    };
    fields.retain(|_, field| !field.is_null());
    for (key, field) in fields {
        let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        if let Some(schema) = known.get(key) {
            walk(field, schema, &path, unknown)?;
        } else if !IGNORED.split(' ').any(|ignored| ignored == path) {
            let message = format!("there is no setting `{path}`; {}", suggest(key, known.keys().map(String::as_str)));
            unknown.push(Fault { path, message });
        }
    }
    Ok(())
}

/// JSON has one kind of number, so `8.0` and `3.6e6` are integers.
pub(crate) fn as_integer(value: &mut Value) {
    if let Some(number) = value.as_f64().filter(|number| value.is_f64() && *number as u64 as f64 == *number) {
        *value = (number as u64).into();
    }
}

fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(layer)) => {
            layer.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, layer) => *base = layer,
    }
}

/// Where the deepest key of `path` that `value` has starts.
fn offset_of(mut value: Option<&ast::Value>, path: &str) -> usize {
    let mut offset = 0;
    for key in path.split(['.', '[']) {
        let Some(property) = value.and_then(|value| value.as_object()?.get(key)) else { break };
        (value, offset) = (Some(&property.value), property.start());
    }
    offset
}

fn line_at(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

/// A parser keeps only the last, and the first may be a `deny`. Keys that stand for comments may repeat.
fn repeated_key<'a, 'text>(value: &'a ast::Value<'text>) -> Option<&'a ast::ObjectProp<'text>> {
    let mut seen = HashSet::new();
    let properties = value.as_object()?.properties.iter();
    let mut settings = properties.filter(|property| property.name.as_str().starts_with(char::is_alphabetic));
    settings.find_map(|key| if seen.insert(key.name.as_str()) { repeated_key(&key.value) } else { Some(key) })
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    fn load_texts(texts: &[&str], overrides: &[Value]) -> (Result<Settings>, Vec<String>) {
        let directory = tempfile::tempdir().unwrap();
        let write = |(index, text): (usize, &&str)| {
            let path = directory.path().join(format!("{index}.json"));
            std::fs::write(&path, text).unwrap();
            path
        };
        let paths: Vec<PathBuf> = texts.iter().enumerate().map(write).collect();
        let warnings = RefCell::new(Vec::new());
        (load(&paths, overrides, &|warning| warnings.borrow_mut().push(warning.into())), warnings.take())
    }

    #[test]
    fn later_layers_win_key_by_key() {
        let user = "\u{feff}{\r\n// mine\r\n\"agents\": { \"maxDepth\": 1, \"maxConcurrent\": 2, \"timeoutMs\": 7, },}";
        let project = r#"{ "agents": { "maxDepth": 5, "timeoutMs": null } }"#;
        let overrides = ["agents.maxConcurrent=9", "agents.model=42"].map(|text| parse_override(text).unwrap());
        let agents = load_texts(&[user, "", project], &overrides).0.unwrap().agents;
        assert_eq!((agents.max_depth, agents.max_concurrent, agents.timeout_ms), (5, 9, 7));
        assert_eq!(agents.model.as_deref(), Some("42"));
    }

    #[test]
    fn a_whole_number_is_an_integer_however_it_is_written() {
        let text = r#"{ "agents": { "maxConcurrent": 8.0, "timeoutMs": 3.6e6, "budgetUsd": 2.0 } }"#;
        let agents = load_texts(&[text], &[parse_override("agents.maxDepth=3.0").unwrap()]).0.unwrap().agents;
        assert_eq!((agents.max_concurrent, agents.timeout_ms, agents.max_depth), (8, 3_600_000, 3));
        assert_eq!(agents.budget_usd, 2.0);
        assert!(parse_override("agents.maxDepth=2.5").is_err());
    }

    #[test]
    fn a_broken_file_is_refused_with_its_line() {
        for (text, expected) in [
            ("{\n\n\"agents\": {]\n}", "0.json, line 3"),
            ("{\n\"approvals\": {\n\"write\": \"never\" } }", "line 3: approvals.write: unknown variant `never`"),
            ("{\n\"agents\": { \"maxConcurrent\": 0 } }", "line 2: agents.maxConcurrent must be at least 1"),
            ("{ \"approvals\": { \"execute\": \"deny\" },\n\"approvals\": {} }", "line 2: `approvals` is given twice"),
            ("{ \"agents\": { \"budgetUsd\": 1, \"budgetUsd\": 9 } }", "`budgetUsd` is given twice"),
            ("{ \"approvals\": [] }", "approvals must be an object"),
            ("{ \"schema\": { \"mode\": \"enforce\" } }", "guard"),
        ] {
            let message = load_texts(&[text], &[]).0.unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn only_keys_that_nobody_knows_are_warned_of() {
        let (settings, warnings) =
            load_texts(&["{ \"ui\": {},\n\"agents\": { \"modle\": 1, \"retainRuns\": 1 } }"], &[]);
        assert!(settings.is_ok());
        assert_eq!(warnings.len(), 1);
        assert!(warnings[0].ends_with("line 2: there is no setting `agents.modle`; did you mean `model`?"));
        assert!(parse_override("agents.modle=x").is_err());
    }
}
