//! The fields of a request that differ by API and model: output limit, thinking and constrained decoding.

use fabric_api::Thinking;
use fabric_api::text::word;
use serde_json::{Value, json};

use super::Question;
use crate::models::{Api, Definition};

/// Anthropic's least thinking budget, and what a budget leaves for the answer.
const LEAST_TOKENS: u64 = 1024;

/// Lays `over` on `base`: objects key by key, anything else whole.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

/// The output limit, unless the fields carry it or the endpoint refuses one, and the fields.
pub fn fields(model: &Definition, question: &Question) -> (Option<u64>, Value) {
    // Some servers refuse a limit that the window has no room for, and count the input higher than we do.
    let room = model.context_window.saturating_sub(question.tokens + question.tokens / 8);
    let limit = model.max_tokens.min(room.max(model.reserve()));
    let level = model.clamp(question.thinking);
    let mut fields = level.map_or_else(|| json!({}), |level| thinking(model, level, limit));
    if let Some(schema) = question.schema.filter(|_| model.structured_output != Some(false)) {
        merge(&mut fields, constraint(model, schema));
    }
    let mut max_tokens = (model.compat.supports_max_output_tokens != Some(false)).then_some(limit);
    match model.api {
        Api::Anthropic | Api::Gemini => return (max_tokens, fields),
        // The provider keeps nothing, so reasoning comes back encrypted and is replayed.
        Api::Responses => fields["store"] = false.into(),
        Api::Completions => {
            if let Some(field) = &model.compat.max_tokens_field {
                fields[field] = max_tokens.take().into();
            }
            if let Some(routing) = &model.compat.open_router_routing {
                fields["provider"] = routing.clone();
            }
            if model.provider == "openrouter" && model.id.starts_with("anthropic/") {
                fields["cache_control"] = json!({ "type": "ephemeral" });
            }
        }
    }
    let for_level = model.sampling_params_by_thinking_level.get(&level.unwrap_or(Thinking::Off));
    for (key, value) in model.sampling_params.iter().chain(for_level.into_iter().flatten()) {
        fields[key] = value.clone();
    }
    (max_tokens, fields)
}

fn thinking(model: &Definition, level: Thinking, limit: u64) -> Value {
    let on = level != Thinking::Off;
    let mapped = model.thinking_level_map.get(&level).cloned().flatten();
    let effort = mapped.clone().or_else(|| on.then(|| word(&level)));
    let budget = match level {
        Thinking::Off => 0,
        Thinking::Minimal => LEAST_TOKENS,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High | Thinking::Xhigh | Thinking::Max => 16_384,
    };
    let budget = budget.min(limit.saturating_sub(LEAST_TOKENS));
    match (model.api, effort) {
        (Api::Anthropic, Some(effort)) if on && model.compat.force_adaptive_thinking => {
            let effort = if effort == "minimal" { "low" } else { &effort };
            let mut fields = json!({ "thinking": { "type": "adaptive" }, "output_config": { "effort": effort } });
            if model.compat.supports_mid_convo_effort {
                fields["thinking"]["block_binding"] = json!({ "prefix_mismatch_behavior": "drop_block" });
            }
            fields
        }
        (Api::Anthropic, _) if budget >= LEAST_TOKENS => {
            json!({ "thinking": { "type": "enabled", "budget_tokens": budget } })
        }
        (Api::Anthropic, _) => {
            json!({ "thinking": { "type": mapped.filter(|_| !on).as_deref().unwrap_or("disabled") } })
        }
        (Api::Responses, Some(effort)) if on => json!({ "reasoning": { "effort": effort, "summary": "auto" } }),
        (Api::Responses, Some(effort)) => json!({ "reasoning": { "effort": effort } }),
        (Api::Responses, None) => json!({}),
        (Api::Gemini, _) => {
            // Gemini 3 and later take a level, and earlier models a budget.
            let config = match mapped {
                Some(level) => json!({ "thinkingLevel": level.to_uppercase(), "includeThoughts": on }),
                None => json!({ "thinkingBudget": budget, "includeThoughts": budget > 0 }),
            };
            json!({ "generationConfig": { "thinkingConfig": config } })
        }
        (Api::Completions, effort) => completions_thinking(model, on, effort),
    }
}

fn completions_thinking(model: &Definition, on: bool, effort: Option<String>) -> Value {
    let mut fields = match model.compat.thinking_format.as_str() {
        "openrouter" => return json!({ "reasoning": { "effort": effort.as_deref().unwrap_or("none") } }),
        "qwen-chat-template" => return json!({ "chat_template_kwargs": { "enable_thinking": on } }),
        "qwen" => json!({ "enable_thinking": on }),
        "deepseek" | "zai" => json!({ "thinking": { "type": if on { "enabled" } else { "disabled" } } }),
        "together" => json!({ "reasoning": { "enabled": on } }),
        _ => json!({}),
    };
    if let Some(effort) = effort.filter(|_| model.compat.supports_reasoning_effort != Some(false)) {
        fields["reasoning_effort"] = effort.into();
    }
    fields
}

/// The schema goes as it was written: closing it to suit a provider would change which answers are possible.
fn constraint(model: &Definition, schema: &Value) -> Value {
    let strict = is_closed(schema);
    match model.api {
        Api::Completions => json!({
            "response_format": { "type": "json_schema", "json_schema": { "name": "answer", "schema": schema, "strict": strict } },
        }),
        Api::Responses => {
            json!({ "text": { "format": { "type": "json_schema", "name": "answer", "schema": schema, "strict": strict } } })
        }
        Api::Gemini => {
            json!({ "generationConfig": { "responseMimeType": "application/json", "responseJsonSchema": schema } })
        }
        Api::Anthropic if strict && model.structured_output == Some(true) => {
            json!({ "output_config": { "format": { "type": "json_schema", "schema": schema } } })
        }
        Api::Anthropic => json!({}),
    }
}

/// Whether every object requires all its properties and allows no others, as strict modes demand.
fn is_closed(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().all(is_closed),
        Value::Object(keywords) => {
            let declared = schema["properties"].as_object().map_or(0, |properties| properties.len());
            let required = schema["required"].as_array().map_or(0, Vec::len);
            let closed = schema["additionalProperties"] == false && declared == required;
            (closed || schema["type"] != "object" && declared == 0) && keywords.values().all(is_closed)
        }
        _ => true,
    }
}
