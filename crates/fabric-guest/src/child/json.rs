//! Makes the output of `JSON.stringify` fit to send.

use super::link::Json;
use crate::limits::{MIB, VALUE_BYTES, VALUE_DEPTH};

/// Enforces the limits on a value, and replaces its lone surrogates, which UTF-8 cannot hold.
pub fn admit(mut json: String) -> Result<Json, String> {
    if json.len() > VALUE_BYTES {
        return Err(format!("it is larger than {} MiB as JSON; pass it in parts", VALUE_BYTES / MIB));
    }
    let (mut depth, mut in_string, mut at) = (0_usize, false, 0);
    let mut surrogates = Vec::new();
    let bytes = json.as_bytes();
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => {
                // `JSON.stringify` escapes a surrogate only if it is alone.
                if let [b'u', b'd', b'8'..=b'f', _, _, ..] = bytes[at + 1..] {
                    surrogates.push(at + 2);
                }
                at += 1;
            }
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > VALUE_DEPTH {
            return Err(format!("it is nested more than {VALUE_DEPTH} levels deep; flatten it"));
        }
        at += 1;
    }
    for digits in surrogates {
        json.replace_range(digits..digits + 4, "fffd");
    }
    serde_json::value::RawValue::from_string(json).map_err(|fault| fault.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_escapes_are_replaced() {
        let admitted = admit(r#"["\ud83d", "\\ud83d", "\udc00\u0001"]"#.into()).unwrap();
        assert_eq!(admitted.get(), r#"["\ufffd", "\\ud83d", "\ufffd\u0001"]"#);
    }

    #[test]
    fn brackets_in_strings_are_not_nesting() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(admit(nested(VALUE_DEPTH)).is_ok());
        assert!(admit(nested(VALUE_DEPTH + 1)).unwrap_err().contains("nested"));
        assert!(admit(format!(r#""\"{}""#, nested(500))).is_ok());
    }
}
