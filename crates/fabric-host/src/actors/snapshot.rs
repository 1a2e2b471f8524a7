//! A session's event as an actor may see it and the store may keep it: bounded, and without credentials or blobs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fabric_api::Image;
use fabric_api::text::clip;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::outcome::bounded;
use crate::redact::redact_value;

const BLOB_CHARS: usize = 1024;
/// What is left of each text and list in a payload that is too large as it is.
const SHORT_TEXT: usize = 2000;
const SHORT_LIST: usize = 14;

static ENCODED: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Za-z0-9+/_-]{64,}={0,2}").expect("it is valid"));

/// Moves images out, leaving numbered descriptors, and hides blobs.
fn strip(value: &mut Value, images: &mut Vec<Image>) {
    if value["type"] == "image"
        && let Ok(image) = serde_json::from_value::<Image>(value.clone())
    {
        let index = images.iter().position(|known| *known == image).unwrap_or(images.len());
        *value = descriptor(index, &image);
        images.extend((index == images.len()).then_some(image));
    }
    match value {
        Value::String(text) if text.len() >= BLOB_CHARS => {
            let hide = |found: &Captures| match found[0].len() {
                ..BLOB_CHARS => found[0].to_owned(),
                length => format!("[{length} encoded characters]"),
            };
            *text = ENCODED.replace_all(text, hide).into();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| strip(item, images)),
        Value::Object(fields) => fields.values_mut().for_each(|field| strip(field, images)),
        _ => {}
    }
}

fn descriptor(index: usize, image: &Image) -> Value {
    json!({ "type": "image", "mediaIndex": index, "mimeType": image.mime_type })
}

fn sanitize(value: &mut Value) -> Vec<Image> {
    let mut images = Vec::new();
    strip(value, &mut images);
    redact_value(value);
    images
}

fn shorten(value: &mut Value) {
    match value {
        Value::String(text) => *text = clip(text, SHORT_TEXT).into(),
        Value::Array(items) => {
            items.drain(..items.len().saturating_sub(SHORT_LIST));
            items.iter_mut().for_each(shorten);
        }
        Value::Object(fields) => fields.values_mut().for_each(shorten),
        _ => {}
    }
}

/// The `signal` of an event, in about `max_chars`, and the images that it describes.
pub(super) fn signal(mut payload: Value, idle: bool, max_chars: usize) -> (Value, Vec<Image>) {
    let images = sanitize(&mut payload);
    if payload.to_string().len() > max_chars {
        shorten(&mut payload);
        payload = bounded(&payload, max_chars);
    }
    let mut signal = json!({ "payload": payload, "idle": idle, "observedAt": fabric_api::now() });
    if !images.is_empty() {
        signal["media"] = images.iter().enumerate().map(|(index, image)| descriptor(index, image)).collect();
    }
    (signal, images)
}

fn blocks(message: &Value) -> &[Value] {
    message["content"].as_array().map_or(&[], Vec::as_slice)
}

fn text(message: &Value) -> String {
    let block = |block: &Value| match block["type"].as_str()? {
        "text" => block["text"].as_str().map(String::from),
        "toolCall" => Some(format!("[calls {} {}]", block["name"].as_str()?, block["arguments"])),
        "image" => Some("[image]".into()),
        _ => None,
    };
    let whole = message["content"].as_str().map(String::from);
    whole.unwrap_or_else(|| blocks(message).iter().filter_map(block).collect::<Vec<_>>().join("\n"))
}

/// The `digest` and the `transcript` of a session's recent messages, in about `max_chars`.
pub(super) fn recent(mut messages: Vec<Value>, max_chars: usize) -> (Value, Vec<String>) {
    messages.iter_mut().for_each(|message| drop(sanitize(message)));
    let share = max_chars / (messages.len() + 2);
    let last =
        |is_it: fn(&&Value) -> bool| messages.iter().rfind(is_it).map(|found| clip(&text(found), share).into_owned());
    let writes = messages.iter().flat_map(blocks).filter(|block| block["name"] == "edit" || block["name"] == "write");
    let digest = json!({
        "lastUserRequest": last(|message| message["role"] == "user"),
        "lastError": last(|message| message["isError"] == true),
        "filesTouched": writes.filter_map(|call| call["arguments"]["path"].as_str()).collect::<BTreeSet<_>>(),
    });
    let line = |message: &Value| {
        let role = message["toolName"].as_str().or(message["role"].as_str()).unwrap_or_default();
        let failed = if message["isError"] == true { " (failed)" } else { "" };
        format!("{role}{failed}: {}", clip(&text(message), share))
    };
    (digest, messages.iter().map(line).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_leave_descriptors_and_secrets_leave_nothing() {
        let (image, blob) = (json!({ "type": "image", "mimeType": "image/png", "data": "AAAA" }), "Ab+/".repeat(256));
        let payload =
            json!({ "images": [image, image], "note": format!("see {blob} here"), "apiKey": "k", "hash": blob[4..] });
        let (signal, images) = signal(payload, true, 10_000);
        let described = json!({ "type": "image", "mediaIndex": 0, "mimeType": "image/png" });
        let expected = json!({
            "images": [described, described],
            "note": "see [1024 encoded characters] here",
            "apiKey": "[redacted]",
            "hash": blob[4..],
        });
        assert_eq!((&signal["payload"], &signal["media"], images.len()), (&expected, &json!([described]), 1));
    }

    #[test]
    fn a_large_payload_keeps_its_shape_if_it_can_and_its_bound_always() {
        let payload = json!({ "toolName": "read", "lines": vec!["é ".repeat(5000); 100] });
        assert_eq!(signal(payload.clone(), true, 50_000).0["payload"]["toolName"], "read");
        let cut = signal(payload, true, 1000).0;
        assert!(cut["payload"]["fabricTruncated"] == true && cut.to_string().len() < 1000);
    }

    #[test]
    fn the_transcript_has_a_line_for_each_message() {
        let call = json!({ "type": "toolCall", "name": "edit", "arguments": { "path": "a.rs", "token": "t" } });
        let messages = vec![
            json!({ "role": "user", "content": "fix it" }),
            json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": "hm" }, call] }),
            json!({ "role": "toolResult", "toolName": "edit", "isError": true, "content": [{ "type": "text", "text": "no" }] }),
        ];
        let (digest, transcript) = recent(messages, 1000);
        assert_eq!(digest, json!({ "lastUserRequest": "fix it", "lastError": "no", "filesTouched": ["a.rs"] }));
        let edit = r#"assistant: [calls edit {"path":"a.rs","token":"[redacted]"}]"#;
        assert_eq!(transcript, ["user: fix it", edit, "edit (failed): no"]);
    }
}
