//! The benchmark's floor for the model library: `library_client BASE_URL COUNT BODY` holds COUNT conversations at once.
//! Each builds the chat request in BODY, parses the reply, answers its tool calls and asks again.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use rig_core::catalog::ModelFacts;
use rig_core::completion::{CompletionRequest, ToolDefinition};
use rig_core::message::{Message, ToolResultContent};
use rig_core::providers::openai::{OpenAIConfig, wire::Dialect};
use rig_core::{Model, ProviderError};
use serde::Deserialize;
use serde_json::Value;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, count, body] = &arguments[..] else { return Err("usage: library_client BASE_URL COUNT BODY".into()) };
    let body: Value = serde_json::from_str(body)?;
    let text = |index: usize| {
        let content = &body["messages"][index]["content"];
        content.as_str().or(content[0]["text"].as_str()).ok_or("BODY needs two messages of text")
    };
    let opening = vec![Message::system(text(0)?), Message::user(text(1)?)];
    let tools = body["tools"].as_array().into_iter().flatten();
    let tools = tools.map(|tool| ToolDefinition::deserialize(&tool["function"]).map(Arc::new));
    let tools = tools.collect::<Result<Vec<_>, _>>()?;
    let config = OpenAIConfig::with_key(&Dialect::gateway("compatible", "", ""), "none").with_base_url(url);
    let http = fabric_native::Streams(fabric_tools::http_client(Duration::MAX).map_err(|fault| fault.message)?);
    let no_catalog = ModelFacts::default().with_catalog(&Default::default());
    let model = Arc::new(Model::new(config.chat("a").with_facts(no_catalog), http).with_idle_timeout(None));

    let mut conversations = tokio::task::JoinSet::new();
    for _ in 0..count.parse::<usize>()? {
        let (model, tools, mut messages) = (model.clone(), tools.clone(), opening.clone());
        conversations.spawn(async move {
            loop {
                let mut request = CompletionRequest::from(messages.clone());
                request.tools = tools.clone();
                let reply = model.stream(request)?.finish().await?;
                let results: Vec<_> =
                    reply.tool_calls().map(|call| call.result(vec![ToolResultContent::text("demo")])).collect();
                if results.is_empty() {
                    return Ok(());
                }
                messages.extend(reply.message().into_iter().chain([Message::tool_results(results)]));
            }
        });
    }
    Ok(conversations.join_all().await.into_iter().collect::<Result<(), ProviderError>>()?)
}
