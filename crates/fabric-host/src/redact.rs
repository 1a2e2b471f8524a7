//! Keeps credentials out of logs and traces.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Match, Regex, bytes};
use serde_json::Value;

pub(crate) const REDACTED: &str = "[redacted]";
pub(crate) const MASK: u8 = b'*';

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
        r"(?-u:\b)(?i-u:bearer) [A-Za-z0-9._~+/-]{8,}=*",
        r"(?-u:\b)(?:sk-|gh[pousr]_|github_pat_|xox[abprs]-|AIza)[A-Za-z0-9_-]{20,}",
        // Up to its end, whatever a tool has put before each line. Without an end, as far as it looks like a key.
        r#"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:-{0,4}[^"-])*-{5,}END [A-Z ]*-----|[A-Za-z0-9+/=\\ \t\r\n]*)"#,
    ];
    let values = std::env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (name.to_str()?, value.to_str()?);
        let secret = is_secret_name(name) || name == "FABRIC_STORE_URL";
        (secret && (8..=4096).contains(&value.len())).then(|| regex::escape(value))
    });
    let mut patterns: Vec<String> = values.collect();
    // One value may be the start of another.
    patterns.sort_by_key(|value| std::cmp::Reverse(value.len()));
    patterns.extend(shapes.map(String::from));
    Regex::new(&patterns.join("|")).expect("every part is escaped")
});

pub(crate) fn redact(text: &str) -> Cow<'_, str> {
    let is_secret = |found: &Match| !is_prose(text.as_bytes(), found.range());
    if !SECRETS.find_iter(text).any(|found| is_secret(&found)) {
        return text.into();
    }
    let hide = |found: Match| if is_secret(&found) { REDACTED } else { &text[found.range()] };
    SECRETS.replace_all(text, |found: &Captures| hide(found.get_match()))
}

/// Whether a match is talk of the scheme, such as "bearer authentication", and no header.
fn is_prose(text: &[u8], found: Range<usize>) -> bool {
    static TALK: LazyLock<bytes::Regex> = LazyLock::new(|| {
        let talk =
            r"(?i-u)^(\\[nrt])?bearer (auth|token|credential|scheme|securit|header|middleware|support)[a-z./-]{0,16}$";
        bytes::Regex::new(talk).expect("it is valid")
    });
    let before = text[..found.start].iter().rev().find(|byte| !b" \"'\\".contains(byte));
    TALK.is_match(&text[found]) && !matches!(before, Some(b':' | b'='))
}

/// Overwrites credentials in JSON text with [`MASK`], so that it keeps its length and its meaning otherwise.
pub(crate) fn mask_json(json: &mut [u8]) {
    static BYTES: LazyLock<bytes::Regex> = LazyLock::new(|| {
        // A word also starts after an escaped line break or tab.
        bytes::Regex::new(&SECRETS.as_str().replace(r"(?-u:\b)", r"(?:\\[nrt]|(?-u:\b))")).expect("it is valid")
    });
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    // A token's shape turns up by chance in images and signatures.
    let is_in_blob = |start: usize| json[..start].last_chunk::<64>().is_some_and(|before| before.iter().all(is_base64));
    let secrets: Vec<_> = BYTES
        .find_iter(json)
        .map(|found| found.range())
        .filter(|at| !is_in_blob(at.start) && !is_prose(json, at.clone()))
        .collect();
    for at in secrets.into_iter().flatten() {
        let before = &json[at.saturating_sub(5)..at];
        let is_in_escape = before.ends_with(b"\\") || before.array_windows().any(|pair| pair == b"\\u");
        if json[at].is_ascii_alphanumeric() && !is_in_escape {
            json[at] = MASK;
        }
    }
}

fn is_secret_field(name: &str, field: &Value) -> bool {
    let is_cursor = ["nextPageToken", "next_page_token", "NextToken", "nextToken"].contains(&name);
    is_secret_name(name) && !(is_cursor || field.is_null() || field.is_boolean() || field == "")
}

/// Redacts every string, and every field that holds a secret by its name.
pub(crate) fn redact_value(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(redacted) = redact(text) {
                *text = redacted;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(redact_value),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| match is_secret_field(name, field) {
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
    fn masked_json_keeps_its_length_its_escapes_and_its_blobs() {
        let blob = format!("{0}/AIza{0}", "QUJD".repeat(20));
        let text = json!(["a\nBearer abc.def-123", "-----BEGIN PRIVATE KEY-----\nAb+1\"", blob]).to_string();
        let mut masked = text.clone().into_bytes();
        super::mask_json(&mut masked);
        let expected = json!(["a\n****** ***.***-***", "-----***** ******* ***-----\n**+*\"", blob]);
        assert_eq!((masked.len(), serde_json::from_slice(&masked).ok()), (text.len(), Some(expected)));
    }

    #[test]
    fn a_private_key_is_hidden_whatever_starts_its_lines() {
        for (lead, kind) in
            [("id-2- ", "OPENSSH PRIVATE KEY"), ("  3\t", "RSA PRIVATE KEY"), ("\x1b[m", "PGP PRIVATE KEY BLOCK")]
        {
            let text =
                format!("a -----BEGIN {kind}-----\n{lead}Proc-Type: 4\n{lead}QUJD\n{lead}-----END {kind}----- z");
            assert_eq!(super::redact(&text), "a [redacted] z");
            let mut json = serde_json::to_vec(&text).unwrap();
            super::mask_json(&mut json);
            assert!(!serde_json::from_slice::<String>(&json).unwrap().contains("QUJD"));
        }
    }

    #[test]
    fn talk_of_tokens_cursors_and_empty_fields_stay() {
        let text = "Add bearer authentication.\nBearer credentials expire";
        let kept = json!({ "log": text, "nextPageToken": "Cg4", "token": null, "hasPassword": true, "secret": "" });
        let (mut value, mut json) = (kept.clone(), kept.to_string().into_bytes());
        super::redact_value(&mut value);
        super::mask_json(&mut json);
        assert_eq!([value, serde_json::from_slice(&json).unwrap()], [kept.clone(), kept]);
        assert!(matches!(super::redact(text), std::borrow::Cow::Borrowed(_)));
        let mixed = "bearer tokenizer, bearer swordfish, bearer token123456, Authorization: Bearer tokenvalue";
        assert_eq!(super::redact(mixed), "bearer tokenizer, [redacted], [redacted], Authorization: [redacted]");
    }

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
