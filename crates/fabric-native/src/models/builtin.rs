//! The providers that a key variable alone makes usable, and what is known of their models.
//! Both are given in the shape of `models.json`, so that the user's file is simply laid over them.

use rig_core::catalog::{self, ChatTools, ModelFacts, ModelSpec, Pricing};
use rig_core::providers::registry::ProviderId;
use serde_json::{Map, Value, json};

use super::catalog::Catalog;
use super::secret::variable;

/// Models allow far longer replies than work needs, and gateways reserve credit for the whole allowance.
const MOST_OUTPUT_TOKENS: u64 = 64_000;

pub struct Builtin {
    pub name: &'static str,
    pub key_variable: &'static str,
    pub default_model: &'static str,
    /// The library's name for it.
    vendor: &'static str,
    api: &'static str,
    url: &'static str,
    url_variable: Option<&'static str>,
}

/// In the order in which they are tried for a default.
pub const BUILTINS: [Builtin; 4] = [
    Builtin {
        name: "anthropic",
        key_variable: "ANTHROPIC_API_KEY",
        default_model: "claude-sonnet-5-5",
        vendor: "anthropic",
        api: "anthropic-messages",
        url: "https://api.anthropic.com",
        url_variable: Some("ANTHROPIC_BASE_URL"),
    },
    Builtin {
        name: "openai",
        key_variable: "OPENAI_API_KEY",
        default_model: "gpt-6.1-sol",
        vendor: "openai",
        api: "openai-responses",
        url: "https://api.openai.com/v1",
        url_variable: Some("OPENAI_BASE_URL"),
    },
    Builtin {
        name: "google",
        key_variable: "GEMINI_API_KEY",
        default_model: "gemini-3.8-flash",
        vendor: "gcp.gemini",
        api: "google-generative-ai",
        url: "https://generativelanguage.googleapis.com/v1beta",
        url_variable: None,
    },
    Builtin {
        name: "openrouter",
        key_variable: "OPENROUTER_API_KEY",
        default_model: "moonshotai/kimi-k2.7-code",
        vendor: "openrouter",
        api: "openai-completions",
        url: "https://openrouter.ai/api/v1",
        url_variable: None,
    },
];

impl Builtin {
    pub fn named(name: &str) -> Option<&'static Self> {
        BUILTINS.iter().find(|builtin| builtin.name == name)
    }

    /// Whether `OPENAI_BASE_URL` points at another server, which may need no key and serve any model.
    pub fn is_compatible_server(&self) -> bool {
        self.name == "openai" && !self.base_url().starts_with("https://api.openai.com")
    }

    fn base_url(&self) -> String {
        self.url_variable.and_then(variable).unwrap_or_else(|| self.url.into())
    }

    pub fn as_provider(&self) -> Value {
        let mut provider = json!({ "api": self.api, "baseUrl": self.base_url() });
        if !self.is_compatible_server() || variable(self.key_variable).is_some() {
            provider["apiKey"] = format!("${}", self.key_variable).into();
        }
        if self.name == "openrouter" {
            provider["compat"] = json!({ "thinkingFormat": "openrouter" });
        }
        provider
    }
}

/// What is known of exactly this id: Pi's facts over the library's, which are older but cover more providers.
pub fn facts(catalog: &Catalog, provider: &str, api: &str, id: &str) -> Value {
    let vendor = vendor(provider, api);
    let mut model = spec(vendor, id).map_or_else(|| json!({}), as_model);
    let builtin = BUILTINS.iter().find(|builtin| Some(builtin.vendor) == vendor);
    if let Some(Value::Object(row)) = builtin.and_then(|builtin| catalog.get(builtin.name, id)) {
        row.into_iter().for_each(|(key, value)| model[key] = value);
    }
    if let Some(tokens) = model["maxTokens"].as_u64() {
        model["maxTokens"] = tokens.min(MOST_OUTPUT_TOKENS).into();
    }
    model
}

/// OpenAI's newest models, which the library may not have yet, use tools only over responses.
pub fn needs_responses(catalog: &Catalog, id: &str) -> bool {
    let limits_tools = |spec: &ModelSpec| spec.compat.chat_tools.is_some_and(|tools| tools != ChatTools::Any);
    spec(Some("openai"), id).map_or_else(|| catalog.get("openai", id).is_some(), limits_tools)
}

/// The provider if the library has it, else the API's maker.
fn vendor<'a>(provider: &'a str, api: &str) -> Option<&'a str> {
    let maker = BUILTINS.iter().find(|builtin| builtin.api == api.replace("completions", "responses"));
    let named = Builtin::named(provider).map_or(provider, |builtin| builtin.vendor);
    // The library's `ollama` prices are those of a hosted service; a provider of that name is a local one.
    if named != "ollama" && ProviderId::catalog(named).is_some() { Some(named) } else { Some(maker?.vendor) }
}

fn spec(vendor: Option<&str>, id: &str) -> Option<&'static ModelSpec> {
    let vendor = ProviderId::catalog(vendor.filter(|vendor| may_be_listed(vendor, id))?)?;
    catalog::Catalog::builtin().get_exact(vendor, id)
}

/// What the library is to know of a model on one of OpenAI's APIs.
pub fn library_facts(provider: &str, id: &str) -> ModelFacts {
    match vendor(provider, "openai-responses") {
        Some(vendor) if may_be_listed(vendor, id) => ModelFacts::default(),
        _ => ModelFacts::default().with_catalog(&Default::default()),
    }
}

/// Loading the library's list takes 17 ms and 7 MB, and most servers with OpenAI's API have none of OpenAI's models.
fn may_be_listed(vendor: &str, id: &str) -> bool {
    let name = id.rsplit('/').next().unwrap_or(id);
    vendor != "openai" || name.contains("gpt") || matches!(name.as_bytes(), [b'o', b'0'..=b'9', ..])
}

fn as_model(spec: &ModelSpec) -> Value {
    let reasoning = &spec.reasoning;
    let (efforts, mut levels) = (reasoning.levels().unwrap_or_default(), Map::new());
    if reasoning.can_disable() != Some(true) {
        levels.insert("off".into(), Value::Null);
    } else if !efforts.is_empty() && spec.provider.vendor() == "openai" {
        levels.insert("off".into(), "none".into());
    } else if let Some(word) = &spec.compat.thinking_off {
        levels.insert("off".into(), word.as_str().into());
    }
    if !efforts.is_empty() {
        for level in ["minimal", "low", "medium", "high", "xhigh", "max"] {
            let offered = efforts.iter().any(|effort| effort.as_str() == level);
            levels.insert(level.into(), offered.then_some(level).into());
        }
    }
    let mut model = json!({
        "name": spec.display_name,
        "reasoning": !efforts.is_empty() || reasoning.budget().is_some(),
        "thinkingLevelMap": levels,
        "input": if spec.input.image { &["text", "image"][..] } else { &["text"] },
        "structuredOutput": spec.structured_output,
        "compat": { "forceAdaptiveThinking": spec.compat.adaptive_thinking },
    });
    if let Some(window) = spec.context_window.filter(|tokens| *tokens > 0) {
        model["contextWindow"] = window.into();
    }
    if let Some(tokens) = spec.max_output_tokens.filter(|tokens| *tokens > 0) {
        model["maxTokens"] = tokens.into();
    }
    if let Some(price) = spec.pricing.as_ref().filter(|price| price.has_token_rates()) {
        model["cost"] = as_cost(price);
    }
    model
}

fn as_cost(price: &Pricing) -> Value {
    let tier = |above: u64| {
        let Pricing { input, output, cache_read, cache_write, .. } = price.for_input_tokens(above + 1);
        json!({
            "inputTokensAbove": above, "input": input, "output": output, "cacheRead": cache_read, "cacheWrite": cache_write,
        })
    };
    let thresholds = (price.long_context.iter())
        .flat_map(|long| long.additional.iter().map(|bracket| bracket.threshold).chain([long.threshold]));
    let mut cost = tier(0);
    cost["tiers"] = thresholds.map(tier).collect();
    cost
}

#[cfg(test)]
mod tests {
    use fabric_api::Usage;

    use super::*;
    use crate::models::definition::Price;

    #[test]
    fn a_long_context_costs_what_the_library_says() {
        let prices = catalog::Catalog::builtin().iter().filter_map(|spec| spec.pricing.as_ref());
        let mut tiered = prices.filter(|price| price.has_token_rates() && price.long_context.is_some()).peekable();
        assert!(tiered.peek().is_some());
        for (price, input) in tiered.flat_map(|price| [1_000, 200_000, 200_001, 900_000].map(|input| (price, input))) {
            let theirs = price.cost(&rig_core::completion::Usage::new().input_tokens(input).output_tokens(500));
            let ours: Price = serde_json::from_value(as_cost(price)).unwrap();
            let ours = ours.of(&Usage { input, output: 500, ..Usage::default() });
            assert!(theirs.is_none_or(|theirs| (theirs.total - ours).abs() < 1e-9), "{ours} at {input}: {price:?}");
        }
    }

    #[test]
    fn no_model_that_the_library_knows_to_use_tools_is_passed_over() {
        let mut listed = catalog::Catalog::builtin().iter().filter(|spec| spec.tools).peekable();
        assert!(listed.peek().is_some() && !may_be_listed("openai", "qwen3-coder"));
        listed.for_each(|spec| assert!(may_be_listed(spec.provider.vendor(), &spec.id), "{}", spec.id));
    }
}
