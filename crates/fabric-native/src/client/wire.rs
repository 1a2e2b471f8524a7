//! A model's definition as a rig model, on the shared HTTP client.

use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Result, error};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use rig_core::driver::{Exchange, Opening, Transport};
use rig_core::operation::Completion;
use rig_core::providers::anthropic::{self, AnthropicConfig, ToolInputStreaming};
use rig_core::providers::gemini::GeminiConfig;
use rig_core::providers::gemini::completion::GenerateContent;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::providers::openai::responses_api::wire::Responses;
use rig_core::providers::openai::wire as openai;
use rig_core::wire::{Encoded, Wire, WireFrame};
use rig_core::{DynModel, Model};

use super::Streams;
use crate::models::{Api, Definition, library_facts, secret};

/// Shorter values are placeholders such as `none`, and hiding them would garble messages.
const SHORTEST_SECRET: usize = 8;

pub struct Connection {
    pub model: DynModel<Completion>,
    pub secrets: Vec<String>,
}

impl Connection {
    pub async fn open(model: &Definition, silence: Duration) -> Result<Self> {
        let key = secret::reveal(model.api_key.as_deref().unwrap_or("none")).await;
        let key = key.map_err(|cause| cause.context("the API key"))?;
        let mut headers = vec![];
        if model.auth_header {
            headers.push(("authorization", format!("Bearer {key}")));
        }
        for (name, written) in &model.headers {
            let value =
                secret::reveal(written).await.map_err(|cause| cause.context(format_args!("header `{name}`")))?;
            headers.push((name, value));
        }
        let values = headers.iter().flat_map(|(_, value)| value.rsplit(' ').next()).chain([key.as_str()]);
        let secrets = values.filter(|value| value.len() >= SHORTEST_SECRET).map(str::to_owned).collect();

        let base_url = model.base_url.trim_end_matches('/');
        // rig would add the API's version, which Gemini's `baseUrl` has already.
        let uri = format!("{base_url}/models/{}:streamGenerateContent?alt=sse", model.id);
        let uri = (model.api == Api::Gemini).then(|| uri.parse()).transpose();
        let route = Route {
            http: Streams(fabric_tools::http_client(silence)?),
            uri: uri.map_err(|cause| error!(Invalid, "`baseUrl` and the model's id make no URL: {cause}"))?,
            headers: Arc::new(header_map(&headers)?),
        };
        let (id, facts) = (model.id.as_str(), library_facts(&model.provider, &model.id));
        let model = match model.api {
            Api::Anthropic => route.carry(messages(model, base_url, key)),
            Api::Completions => route.carry(openai_config(model, base_url, key).chat(id).with_facts(facts)),
            Api::Responses => route.carry(Responses::new(openai_config(model, base_url, key), id).with_facts(facts)),
            Api::Gemini => route.carry(GenerateContent::new(GeminiConfig::new(key), id)),
        };
        Ok(Self { model, secrets })
    }
}

fn header_map(headers: &[(&str, String)]) -> Result<HeaderMap> {
    let parse = |(name, value): &(&str, String)| {
        let parsed = HeaderName::try_from(*name).ok().zip(HeaderValue::try_from(value).ok());
        parsed.ok_or_else(|| error!(Invalid, "header `{name}` has a character that HTTP does not allow"))
    };
    headers.iter().map(parse).collect()
}

fn messages(model: &Definition, base_url: &str, key: String) -> anthropic::Messages {
    let mut dialect = anthropic::wire::ANTHROPIC;
    dialect.quirks.unsigned_thinking = model.compat.allow_empty_signature;
    let mut provider = AnthropicConfig::with_key(&dialect, key).with_base_url(base_url);
    provider
        .betas
        .extend(model.compat.supports_mid_convo_effort.then(|| "thinking-binding-controls-2026-08-01".into()));
    anthropic::Messages {
        provider,
        model: model.id.clone(),
        default_max_tokens: None,
        // Breakpoints after the tools, the system prompt and the newest message.
        prompt_caching: true,
        static_prefix_cache_ttl: None,
        strict_tools: false,
        facts: Default::default(),
        tool_input_streaming: match model.compat.supports_eager_tool_input_streaming {
            Some(false) => ToolInputStreaming::BetaHeader,
            _ => ToolInputStreaming::Eager,
        },
    }
}

fn openai_config(model: &Definition, base_url: &str, key: String) -> OpenAIConfig {
    let compat = &model.compat;
    let mut dialect = match model.provider.as_str() {
        "openai" => openai::OPENAI,
        "openrouter" => openai::OPENROUTER,
        _ if base_url.starts_with(openai::OPENAI.base_url) => openai::OPENAI,
        _ => openai::Dialect::gateway("compatible", "", ""),
    };
    let quirks = &mut dialect.quirks;
    quirks.stream_include_usage = compat.supports_usage_in_streaming.unwrap_or(quirks.stream_include_usage);
    quirks.done_without_finish_reason = compat.supports_finish_reason == Some(false);
    if compat.max_tokens_field.is_some() {
        quirks.output_cap = openai::OutputCap::Legacy;
    }
    if compat.requires_reasoning_content_on_assistant_messages {
        quirks.reasoning_field = Some("reasoning_content");
    }
    OpenAIConfig::with_key(&dialect, key).with_base_url(base_url)
}

/// Adds the user's headers to rig's requests.
#[derive(Clone)]
struct Route {
    http: Streams,
    uri: Option<Uri>,
    headers: Arc<HeaderMap>,
}

impl Route {
    fn carry<W>(self, wire: W) -> DynModel<Completion>
    where
        W: Wire<Op = Completion, Payload = Encoded, Frame = WireFrame>,
    {
        // The HTTP client keeps the time, as Pi's does. rig would not count the comments that keep a slow reply alive.
        Model::new(wire, self).with_idle_timeout(None).erase()
    }
}

impl<W: Wire<Payload = Encoded, Frame = WireFrame>> Transport<W> for Route {
    fn send(&self, mut payload: Encoded, exchange: Exchange) -> Opening<WireFrame> {
        for (name, value) in &*self.headers {
            payload.request.headers_mut().insert(name, value.clone());
        }
        if let Some(uri) = &self.uri {
            *payload.request.uri_mut() = uri.clone();
        }
        Transport::<W>::send(&self.http, payload, exchange)
    }
}
