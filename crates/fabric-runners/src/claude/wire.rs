//! Claude Code's stream-JSON protocol, as far as it matters here.

use fabric_api::{CLAUDE_PREFIX, Model, Thinking, Usage, new_id};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Content, blocks};

/// Deltas. Each block also comes whole.
pub const IGNORED: &[&str] = &[r#"{"type":"stream_event","event":{"type":"content_block_"#];

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    System(Value),
    /// Only these tell where a model's message ends, and how long it was.
    StreamEvent {
        event: Value,
    },
    /// One block of a model's message.
    Assistant {
        message: Value,
    },
    User {
        message: Value,
        #[serde(default, rename = "isSynthetic")]
        is_synthetic: bool,
    },
    CommandLifecycle {
        state: String,
    },
    RateLimitEvent {
        rate_limit_info: Value,
    },
    ControlRequest {
        request_id: Value,
        request: Value,
    },
    ControlResponse {
        response: Value,
    },
    Result(Value),
    #[serde(other)]
    Other,
}

pub fn control(id: &str, request: Value) -> Value {
    json!({"type": "control_request", "request_id": id, "request": request})
}

/// Asks what the session has cost so far, without holding up what follows.
pub fn usage_request() -> Value {
    json!({"subtype": "get_usage", "skip_behaviors": true, "detached": true})
}

pub fn user_message(content: Content) -> Value {
    // This keeps `/command` and `@file` as text, but also turns off Claude's own reminders for the turn.
    let is_verbatim = content.text.trim_start().starts_with('/') || content.text.contains('@');
    let mut blocks: Vec<Value> = Vec::new();
    for image in content.images {
        let source = json!({"type": "base64", "media_type": image.mime_type, "data": image.data});
        blocks.push(json!({"type": "image", "source": source}));
    }
    blocks.push(json!({"type": "text", "text": blocks::literal(content.text)}));
    let id = new_id();
    let uuid = format!("{}-{}-4{}-8{}-{}", &id[..8], &id[8..12], &id[13..16], &id[17..20], &id[20..]);
    json!({"type": "user", "uuid": uuid, "client_composed": is_verbatim, "message": {"role": "user", "content": blocks}})
}

pub fn effort(thinking: Thinking) -> String {
    fabric_api::text::word(&thinking.max(Thinking::Low))
}

/// Takes over the counts that a streamed message has reported.
pub fn update_usage(usage: &mut Usage, reported: &Value) {
    for (count, name) in [
        (&mut usage.input, "input_tokens"),
        (&mut usage.output, "output_tokens"),
        (&mut usage.cache_read, "cache_read_input_tokens"),
        (&mut usage.cache_write, "cache_creation_input_tokens"),
    ] {
        *count = reported[name].as_u64().unwrap_or_default().max(*count);
    }
}

/// What the whole session has used, earlier launches included.
pub fn totals(by_model: &Value, cost: &Value) -> Usage {
    let models = || by_model.as_object().into_iter().flat_map(|models| models.values());
    let sum = |name: &str| models().filter_map(|model| model[name].as_u64()).sum();
    Usage {
        input: sum("inputTokens"),
        output: sum("outputTokens"),
        cache_read: sum("cacheReadInputTokens"),
        cache_write: sum("cacheCreationInputTokens"),
        cost: cost.as_f64().unwrap_or_default(),
    }
}

/// The totals in the answer to a [`usage_request`].
pub fn session_totals(answer: &Value) -> Usage {
    totals(&answer["session"]["model_usage"], &answer["session"]["total_cost_usd"])
}

pub fn model(listed: &Value) -> Option<Model> {
    let text = |name: &str| listed[name].as_str().map(str::to_owned);
    let id = text("value")?;
    Some(Model {
        provider: "claude".into(),
        key: format!("{CLAUDE_PREFIX}{id}"),
        name: text("displayName").unwrap_or_else(|| id.clone()),
        id,
        description: text("description"),
        resolved_model: text("resolvedModel"),
        supported_effort_levels: Vec::deserialize(&listed["supportedEffortLevels"]).ok(),
        priced: Some(true),
    })
}
