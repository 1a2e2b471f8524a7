//! One model, in the words of Pi's `models.json` and with Pi's defaults.

use std::collections::BTreeMap;

use fabric_api::{Thinking, Usage};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Copy, Deserialize, PartialEq)]
pub enum Api {
    #[serde(rename = "anthropic-messages")]
    Anthropic,
    #[serde(rename = "openai-completions")]
    Completions,
    #[serde(rename = "openai-responses")]
    Responses,
    #[serde(rename = "google-generative-ai")]
    Gemini,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    #[serde(skip)]
    pub provider: String,
    #[serde(skip)]
    pub id: String,
    /// Whether the user gave the price, which then outranks what the provider reports.
    #[serde(skip)]
    pub own_price: bool,
    pub name: Option<String>,
    pub api: Api,
    pub base_url: String,
    pub api_key: Option<String>,
    #[serde(default)]
    pub auth_header: bool,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub input: Vec<String>,
    pub cost: Option<Price>,
    #[serde(default)]
    pub reasoning: bool,
    /// The provider's word for a level; null where the model lacks it.
    #[serde(default)]
    pub thinking_level_map: BTreeMap<Thinking, Option<String>>,
    #[serde(default = "tokens::<128_000>")]
    pub context_window: u64,
    #[serde(default = "tokens::<16_384>")]
    pub max_tokens: u64,
    #[serde(default)]
    pub sampling_params: Map<String, Value>,
    #[serde(default)]
    pub sampling_params_by_thinking_level: BTreeMap<Thinking, Map<String, Value>>,
    /// Whether it has constrained decoding, where that is known.
    pub structured_output: Option<bool>,
    #[serde(default)]
    pub compat: Compat,
}

fn tokens<const COUNT: u64>() -> u64 {
    COUNT
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Compat {
    pub supports_reasoning_effort: Option<bool>,
    pub supports_usage_in_streaming: Option<bool>,
    pub supports_finish_reason: Option<bool>,
    pub supports_max_output_tokens: Option<bool>,
    pub supports_eager_tool_input_streaming: Option<bool>,
    pub max_tokens_field: Option<String>,
    pub thinking_format: String,
    pub open_router_routing: Option<Value>,
    pub requires_reasoning_content_on_assistant_messages: bool,
    pub force_adaptive_thinking: bool,
    /// Such a model refuses signed thinking once what came before it has changed, unless told to drop it.
    pub supports_mid_convo_effort: bool,
    pub allow_empty_signature: bool,
}

/// Dollars for a million tokens. Cached tokens without a price of their own cost as much as other input.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    #[serde(default)]
    input_tokens_above: u64,
    /// The highest tier that a request's input passes prices all of that request.
    #[serde(default)]
    tiers: Vec<Price>,
}

impl Price {
    pub fn of(&self, usage: &Usage) -> f64 {
        let input = usage.input + usage.cache_read + usage.cache_write;
        let passed = self.tiers.iter().filter(|tier| input > tier.input_tokens_above);
        let rate = passed.max_by_key(|tier| tier.input_tokens_above).unwrap_or(self);
        let parts = [
            (usage.input, rate.input),
            (usage.output, rate.output),
            (usage.cache_read, rate.cache_read.unwrap_or(rate.input)),
            (usage.cache_write, rate.cache_write.unwrap_or(rate.input)),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6
    }
}

impl Definition {
    pub fn key(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    pub fn sees_images(&self) -> bool {
        self.input.iter().any(|kind| kind == "image")
    }

    /// The part of the window that is kept free for the reply.
    pub fn reserve(&self) -> u64 {
        (self.context_window / 4).min(16_384)
    }

    /// The thinking levels that it has, lowest first. `xhigh` and `max` count only where they are mapped.
    pub fn levels(&self) -> Vec<Thinking> {
        use Thinking::*;
        let has = |level: &Thinking| self.thinking_level_map.get(level).map_or(*level <= High, Option::is_some);
        [Off, Minimal, Low, Medium, High, Xhigh, Max].into_iter().filter(|level| self.reasoning && has(level)).collect()
    }

    /// The next level up that it has, else its highest.
    pub fn clamp(&self, wanted: Thinking) -> Option<Thinking> {
        let levels = self.levels();
        levels.iter().find(|level| **level >= wanted).or(levels.last()).copied()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_highest_tier_passed_prices_the_whole_request() {
        let tier = |above: u64, rate: u64| json!({ "inputTokensAbove": above, "input": rate, "output": rate });
        let price =
            json!({ "input": 1, "output": 2, "cacheRead": 0.5, "tiers": [tier(9_000_000, 20), tier(3_000_000, 10)] });
        let price: Price = serde_json::from_value(price).unwrap();
        let usage = |input| Usage { input, output: 1_000_000, cache_read: 2_000_000, ..Usage::default() };
        assert_eq!([1_000_000, 2_000_000, 8_000_000].map(|input| price.of(&usage(input))), [4.0, 50.0, 220.0]);
    }
}
