//! Keeps credentials out of logs and traces.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

pub(crate) const REDACTED: &str = "[redacted]";

/// Whether a field or variable of this name holds a credential. Case and punctuation are ignored.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    ["password", "secret", "token", "authorization", "cookie", "credential", "credentials", "apikey", "privatekey"]
        .iter()
        .chain(&["accesskey", "secretkey"])
        .any(|ending| name.ends_with(ending))
}

/// The values of this process's secret variables, and the shapes of well-known tokens.
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"(?i-u:\bbearer) [A-Za-z0-9._~+/-]{8,}=*",
        r"(?-u:\b)(?:sk-|gh[pousr]_|github_pat_|xox[abprs]-|AIza)[A-Za-z0-9_-]{20,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\\ \r\n]*",
    ];
    let values = std::env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (name.to_str()?, value.to_str()?);
        let secret = is_secret_name(name) || name == "FABRIC_STORE_URL";
        (secret && (8..=4096).contains(&value.len())).then(|| regex::escape(value))
    });
    Regex::new(&values.chain(shapes.map(String::from)).collect::<Vec<_>>().join("|")).expect("every part is escaped")
});

pub(crate) fn redact(text: &str) -> Cow<'_, str> {
    SECRETS.replace_all(text, REDACTED)
}

/// Redacts every string, and every string field with a secret's name.
pub(crate) fn redact_value(value: &mut serde_json::Value) {
    use serde_json::Value;
    match value {
        Value::String(text) => {
            if let Cow::Owned(redacted) = redact(text) {
                *text = redacted;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(redact_value),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| match is_secret_name(name) {
            true => *field = REDACTED.into(),
            false => redact_value(field),
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn hides_tokens_by_shape_and_fields_by_name() {
        let mut value = json!({ "X-Api-Key": "k", "maxTokens": 5, "run": ["curl -H 'Bearer abc.def-123' task-one"] });
        super::redact_value(&mut value);
        assert_eq!(
            value,
            json!({ "X-Api-Key": "[redacted]", "maxTokens": 5, "run": ["curl -H '[redacted]' task-one"] })
        );
    }
}
