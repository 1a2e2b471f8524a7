//! Changes one key of a settings file. Its comments, its layout and its other keys stay as they are.

use std::io::Write;
use std::path::{Path, PathBuf};

use fabric_api::{Result, SettingsFile, SettingsScope, bail, error};
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;

use super::{Config, Trust, files, parse_override, read_json};
use crate::Host;
use crate::redact::{REDACTED, redact_value};

const BOM: &str = "\u{feff}";

impl Config {
    fn file(&self, scope: SettingsScope) -> (PathBuf, bool) {
        match scope {
            SettingsScope::Global => (self.project.user_settings_file(), false),
            SettingsScope::Project => {
                (self.project.settings_file(), self.trust().is_ok_and(|trust| trust != Trust::Granted))
            }
        }
    }

    /// Both files as they are now, without their credentials.
    pub(crate) fn files(&self) -> Result<Vec<SettingsFile>> {
        let read = |scope| {
            let (path, ignored) = self.file(scope);
            let mut values = read_json(&path)?;
            redact_value(&mut values);
            if let Some(url) = values.pointer_mut("/mesh/url").filter(|url| url.is_string()) {
                *url = REDACTED.into();
            }
            Ok(SettingsFile { scope, path: path.display().to_string(), values, ignored })
        };
        [SettingsScope::Global, SettingsScope::Project].map(read).into_iter().collect()
    }
}

impl Host {
    /// Sets `key` to `text`, read as `-c` reads it, or removes it. Gives whether this host heeds the file.
    pub async fn change_setting(&self, scope: SettingsScope, key: &str, text: Option<&str>) -> Result<bool> {
        let layer = text.map(|text| parse_override(&format!("{key}={text}"))).transpose()?;
        let value = layer.as_ref().map(|layer| key.split('.').fold(layer, |value, key| &value[key]));
        let (path, ignored) = self.config.file(scope);
        let old = match std::fs::read_to_string(&path) {
            Err(fault) if fault.kind() == std::io::ErrorKind::NotFound => String::new(),
            read => read.map_err(|fault| error!(Invalid, "{} cannot be read: {fault}", path.display()))?,
        };
        let new = edit(&path, &old, key, value)?;
        replace(&path, &new).map_err(|fault| error!(Failed, "{} cannot be written: {fault}", path.display()))?;
        self.reload().await?;
        Ok(!ignored)
    }
}

fn edit(path: &Path, old: &str, key: &str, value: Option<&Value>) -> Result<String> {
    let (bom, text) = old.strip_prefix(BOM).map_or(("", old), |text| (BOM, text));
    let Ok(root) = CstRootNode::parse(text, &Default::default()) else {
        files::check(path, text, &|_| ())?;
        bail!(Invalid, "{} is not JSON; correct the file", path.display());
    };
    let not_an_object = || error!(Invalid, "{} holds no object where {key} belongs; correct the file", path.display());
    let (sections, name) = key.rsplit_once('.').unwrap_or(("", key));
    let mut object = root.object_value_or_create().ok_or_else(not_an_object)?;
    for section in sections.split_terminator('.') {
        object = object.object_value_or_create(section).ok_or_else(not_an_object)?;
    }
    // Of a key that is there twice, the last one counts.
    let is_it = |property: &_| {
        jsonc_parser::cst::CstObjectProp::name(property)
            .is_some_and(|own| own.decoded_value().is_ok_and(|own| own == name))
    };
    let mut existing: Vec<_> = object.properties().into_iter().filter(is_it).collect();
    match value {
        Some(value) => match existing.pop() {
            Some(property) => property.set_value(input(value)),
            None => _ = object.append(name, input(value)),
        },
        None => existing.into_iter().for_each(|property| property.remove()),
    }
    let new = root.to_string();
    files::check(path, &new, &|_| ())?;
    Ok(format!("{bom}{new}"))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(truth) => CstInputValue::Bool(*truth),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

/// Replaces a file whole or not at all. A link stays a link, and the file keeps its permissions.
pub(super) fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let target = path.canonicalize().unwrap_or(path.into());
    let directory = target.parent().unwrap_or(&target);
    std::fs::create_dir_all(directory)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    draft.write_all(text.as_bytes())?;
    if let Ok(old) = target.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.persist(&target).map(drop).map_err(|failure| failure.error)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edited(old: &str, key: &str, value: Option<Value>) -> Result<String> {
        edit(Path::new("fabric.json"), old, key, value.as_ref())
    }

    #[test]
    fn only_the_key_changes() {
        let old = "\u{feff}{\r\n  // mine\r\n  \"ui\": { \"x\": 1 },\r\n  \"agents\": {\r\n    \"maxDepth\": 1, // low\r\n  },\r\n}\r\n";
        assert_eq!(edited(old, "agents.maxDepth", Some(json!(3))).unwrap(), old.replace(": 1, //", ": 3, //"));
        let added = edited(old, "agents.model", Some(json!("a/\"b"))).unwrap();
        assert_eq!(added, old.replace("// low\r\n", "// low\r\n    \"model\": \"a/\\\"b\",\r\n"));
        assert_eq!(edited(&added, "agents.model", None).unwrap(), old);
    }

    #[test]
    fn an_empty_file_gets_the_sections_that_it_needs() {
        let new = edited("", "agents.claude.model", Some(json!("opus"))).unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&new).unwrap(),
            json!({ "agents": { "claude": { "model": "opus" } } })
        );
    }

    #[test]
    fn a_file_that_would_stay_broken_is_not_written() {
        for (old, expected) in [
            ("{\n\"agents\": {]", "line 2"),
            ("{ \"agents\": [1] }", "holds no object"),
            ("{ \"agents\": { \"maxConcurrent\": 0 } }", "must be at least 1"),
        ] {
            let message = edited(old, "agents.maxDepth", Some(json!(1))).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
        assert!(edited("{ \"agents\": { \"maxConcurrent\": 0 } }", "agents.maxConcurrent", Some(json!(2))).is_ok());
    }
}
