//! One request to one model, over rig. Every message that leaves this module has had the keys taken out.

mod body;
mod fault;
mod patience;
mod streams;
mod wire;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use body::merge;
use fabric_api::text::word;
use fabric_api::{Model, Thinking, Usage};
pub use fault::{Fault, FaultKind};
pub use patience::Patience;
use rig_core::completion::{CompletionRequest, CompletionResponse, Cost, ToolDefinition};
use rig_core::message::Message;
use serde_json::Value;

pub use self::streams::Streams;
use self::wire::Connection;
use crate::models::Definition;

/// How long the output of a key command serves. A fan-out runs the command once, and a short-lived token stays fresh.
const KEY_LIFETIME: Duration = Duration::from_secs(60);

pub struct Endpoint {
    pub model: Definition,
    pub patience: Patience,
    connection: tokio::sync::Mutex<Option<(Instant, Arc<Connection>)>>,
}

pub struct Question<'a> {
    /// The system prompt, then the history.
    pub messages: Vec<Message>,
    /// About how many tokens the messages and tools take.
    pub tokens: u64,
    pub tools: Vec<Arc<ToolDefinition>>,
    pub thinking: Thinking,
    /// What to constrain the reply to, where the API can.
    pub schema: Option<&'a Value>,
}

impl Endpoint {
    pub fn new(model: Definition, patience: Patience) -> Self {
        Self { model, patience, connection: Default::default() }
    }

    pub fn describe(&self) -> Model {
        let model = &self.model;
        Model {
            provider: model.provider.clone(),
            id: model.id.clone(),
            name: model.name.clone().unwrap_or_else(|| model.id.clone()),
            key: model.key(),
            supported_effort_levels: model.reasoning.then(|| model.levels().iter().map(word).collect()),
            priced: Some(model.cost.is_some()),
            ..Model::default()
        }
    }

    /// Streams one reply to its end.
    pub async fn ask(&self, question: Question<'_>) -> Result<CompletionResponse, Fault> {
        let connection = self.connect().await.map_err(|error| Fault::new(FaultKind::Final, error.message))?;
        let reply = {
            let (max_tokens, fields) = body::fields(&self.model, &question);
            let mut request = CompletionRequest::from(question.messages);
            (request.tools, request.max_tokens, request.additional_params) = (question.tools, max_tokens, Some(fields));
            connection.model.stream(request)
        };
        let reply = async { reply?.finish().await }.await;
        reply.map_err(|error| Fault::of(&error, &connection.secrets, self.patience.silence))
    }

    /// Why the provider ended a reply as a failure.
    pub async fn fault_in(&self, reason: &str) -> Fault {
        let connection = self.connection.lock().await;
        Fault::of_stop(reason, connection.as_ref().map_or(&[], |(_, connection)| &connection.secrets))
    }

    /// The cost of a reply from a server that reports none, going by sizes, so that a budget still holds.
    pub fn estimate(&self, input: u64, output: u64) -> Usage {
        self.priced(Usage { input, output, ..Usage::default() })
    }

    fn priced(&self, usage: Usage) -> Usage {
        Usage { cost: self.model.cost.as_ref().map_or(0.0, |price| price.of(&usage)), ..usage }
    }

    pub fn charge(&self, reply: &CompletionResponse) -> Usage {
        let reported = &reply.usage;
        let cache_read = reported.cached_input_tokens.unwrap_or(0);
        let cache_write = reported.cache_creation_input_tokens.unwrap_or(0);
        let input = reported.input_tokens.unwrap_or(0).saturating_sub(cache_read + cache_write);
        let usage = Usage { input, output: reported.output_tokens.unwrap_or(0), cache_read, cache_write, cost: 0.0 };
        // A cost in all its parts, or short of a price, is no bill but rig's estimate, from prices older than ours.
        let is_bill = |cost: &Cost| cost.is_complete() && cost.cache_write.is_none();
        let billed = reported.cost.filter(|cost| is_bill(cost) || self.model.cost.is_none());
        billed
            .filter(|_| !self.model.own_price)
            .map_or_else(|| self.priced(usage), |cost| Usage { cost: cost.total, ..usage })
    }

    async fn connect(&self) -> fabric_api::Result<Arc<Connection>> {
        let mut kept = self.connection.lock().await;
        if let Some((_, connection)) = kept.as_ref().filter(|(since, _)| since.elapsed() < KEY_LIFETIME) {
            return Ok(connection.clone());
        }
        // Boxed, since every waiting agent would otherwise hold room for it.
        let connection = Arc::new(Box::pin(Connection::open(&self.model, self.patience.silence)).await?);
        *kept = Some((Instant::now(), connection.clone()));
        Ok(connection)
    }
}
