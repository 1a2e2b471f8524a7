//! The loop: ask the model, run the tools that it calls, and ask again until it answers.

use std::sync::Arc;

use fabric_api::{Error, Thinking, Usage};
use fabric_runners::{Content, Failure, FailureKind, Launch, RunEvent, Supervisor};
use rig_core::completion::CompletionResponse;
use rig_core::message::{StopReason, ToolCall};
use serde_json::Value;

use crate::client::{Endpoint, Fault, FaultKind, Question};
use crate::conversation::Link;
use crate::digest::{BYTES_PER_TOKEN, argument_bytes};
use crate::history::{History, Omission};
use crate::tools::Tools;

/// How often in a row a model may be cut off while it writes tool calls.
const MOST_CUTS: u32 = 3;
/// How often one request is shrunk after the provider found it too long.
const MOST_OVERFLOWS: u32 = 3;

pub struct Agent {
    pub link: Arc<Link>,
    endpoint: Arc<Endpoint>,
    thinking: Thinking,
    system: Arc<str>,
    history: History,
    tools: Tools,
    /// Set while replies are constrained to it, which would leave no way to call a tool.
    schema: Option<Value>,
    metered: bool,
    /// Whether the current prompt has made a request.
    asked: bool,
}

impl Agent {
    pub fn new(
        launch: Launch,
        endpoint: Arc<Endpoint>,
        system: Arc<str>,
        history: History,
        supervisor: Supervisor,
    ) -> Self {
        let link = Arc::<Link>::default();
        let tools = Tools::new(&launch, supervisor, link.clone());
        let schema = launch.schema.filter(|_| tools.is_empty());
        let Launch { thinking, metered, .. } = launch;
        Self { link, endpoint, thinking, system, history, tools, schema, metered, asked: false }
    }

    pub fn retune(&mut self, endpoint: Arc<Endpoint>, thinking: Thinking) {
        (self.endpoint, self.thinking) = (endpoint, thinking);
    }

    pub async fn answer(&mut self, prompt: Content) -> Result<(), Failure> {
        self.asked = false;
        self.history.add_user(prompt).map_err(unsaved)?;
        self.link.emit(RunEvent::Identified { session_id: None, model: Some(self.endpoint.model.key()) }).await;
        let mut cuts = 0;
        loop {
            let (calls, cut) = self.take_reply().await?;
            cuts = if cut { cuts + 1 } else { 0 };
            if !calls.is_empty() {
                // One result takes at most an eighth of the window.
                let room = self.endpoint.model.context_window as usize * BYTES_PER_TOKEN / 8;
                let results = self.tools.run(&calls, cut, room).await;
                self.history.add_results(results).map_err(unsaved)?;
            }
            if cut && (calls.is_empty() || cuts == MOST_CUTS) {
                let cause =
                    "the reply was cut off at the output limit; ask for less, or raise maxTokens in models.json";
                return Err(self.failure(FailureKind::Request, cause));
            }
            if calls.is_empty() && self.link.steering.lock().is_empty() {
                return Ok(());
            }
        }
    }

    /// Gets and records the next reply: its tool calls, and whether the output limit cut it.
    async fn take_reply(&mut self) -> Result<(Vec<ToolCall>, bool), Failure> {
        let reply = self.insist().await?;
        let calls: Vec<ToolCall> = reply.tool_calls().cloned().collect();
        let mut usage = self.endpoint.charge(&reply);
        if usage == Usage::default() {
            let arguments: usize = calls.iter().map(|call| argument_bytes(&call.function.arguments)).sum();
            let output = (reply.text().len() + reply.reasoning().len() + arguments).div_ceil(BYTES_PER_TOKEN);
            usage = self.endpoint.estimate(self.tokens(), output as u64);
        }
        let cut = reply.stop() == StopReason::Length;
        let thinking = Some(reply.reasoning()).filter(|text| !text.is_empty());
        let event = RunEvent::Reply { text: reply.text(), thinking, usage, calls_tools: !calls.is_empty() };
        let saved = self.history.add_reply(reply, &usage);
        self.link.emit(event).await;
        saved.map(|()| (calls, cut)).map_err(unsaved)
    }

    /// Requests until a reply comes, or a fault that another request would meet again.
    async fn insist(&mut self) -> Result<Box<CompletionResponse>, Failure> {
        let (mut retries, mut overflows, mut omission) = (0, 0, None);
        loop {
            self.prepare().await?;
            let Fault { kind, message, retry_after, may_be_images, is_refused } =
                match self.request(omission.as_ref()).await {
                    Ok(reply) => {
                        // Only now are the images known to be the cause. If the file misses this, it is found out again.
                        _ = omission.map(|omission| self.history.omit(&omission));
                        return Ok(reply);
                    }
                    Err(fault) => fault,
                };
            let may_omit = may_be_images && self.endpoint.model.sees_images();
            let wider = may_omit.then(|| self.history.wider_omission(omission.as_ref(), &message)).flatten();
            match kind {
                FaultKind::Redirected => {}
                FaultKind::Schema if self.schema.is_some() => self.schema = None,
                _ if wider.is_some() => omission = wider,
                FaultKind::Overflow => {
                    overflows += 1;
                    // The window is smaller than was declared, or our count is low: trust neither.
                    let room = self.history.estimate().min(self.endpoint.model.context_window);
                    if overflows > MOST_OVERFLOWS || !self.compact(room).await? {
                        self.history.abandon_unseen().map_err(unsaved)?;
                        let cause = format!("{message}; shorten the task, or use a model with a larger window");
                        return Err(self.failure(FailureKind::Request, &cause));
                    }
                }
                FaultKind::Passing | FaultKind::RateLimit => {
                    let rate_limited = kind == FaultKind::RateLimit;
                    let Some(delay) = self.endpoint.patience.delay(retries, retry_after) else {
                        let kind =
                            if rate_limited { FailureKind::RateLimited(retry_after) } else { FailureKind::Request };
                        return Err(self.failure(kind, &message));
                    };
                    retries += 1;
                    self.link.emit(RunEvent::Retrying { cause: message, delay, rate_limited }).await;
                    tokio::time::sleep(delay).await;
                }
                _ if is_refused => return Err(self.failure(FailureKind::Refused, &message)),
                FaultKind::Schema | FaultKind::Final => return Err(self.failure(FailureKind::Request, &message)),
            }
        }
    }

    /// Does what comes before each request: waits for the host, makes room, and reads steering.
    async fn prepare(&mut self) -> Result<(), Failure> {
        if std::mem::replace(&mut self.asked, true) && self.metered {
            self.link.emit(RunEvent::WantsRequest).await;
        }
        let room = self.endpoint.model.context_window - self.endpoint.model.reserve();
        if self.tokens() > room {
            self.compact(room.saturating_sub(self.fixed_tokens())).await?;
        }
        let steering = std::mem::take(&mut *self.link.steering.lock());
        if !steering.is_empty() {
            self.history.add_user(steering.join("\n\n").into()).map_err(unsaved)?;
            self.link.emit(RunEvent::SteeringRead).await;
        }
        Ok(())
    }

    async fn request(&self, omission: Option<&Omission>) -> Result<Box<CompletionResponse>, Fault> {
        let question = Question {
            messages: self.history.messages(&self.system, self.endpoint.model.sees_images(), omission),
            tokens: self.tokens(),
            tools: self.tools.definitions(),
            thinking: self.thinking,
            schema: self.schema.as_ref(),
        };
        let reply = Box::new(self.endpoint.ask(question).await?);
        if let StopReason::Error(reason) | StopReason::Aborted(reason) = reply.stop() {
            self.link.emit(RunEvent::Spent(self.endpoint.charge(&reply))).await;
            return Err(self.endpoint.fault_in(&reason).await);
        }
        Ok(reply)
    }

    /// Whether the history got smaller.
    async fn compact(&mut self, room: u64) -> Result<bool, Failure> {
        let shrank = self.history.compact(room).map_err(unsaved)?;
        if shrank {
            self.link.emit(RunEvent::Compacted).await;
        }
        Ok(shrank)
    }

    fn fixed_tokens(&self) -> u64 {
        ((self.system.len() + self.tools.definition_bytes()) / BYTES_PER_TOKEN) as u64
    }

    fn tokens(&self) -> u64 {
        self.history.measured().max(self.history.estimate() + self.fixed_tokens())
    }

    fn failure(&self, kind: FailureKind, cause: &str) -> Failure {
        Failure { message: format!("{}: {cause}", self.endpoint.model.key()), kind }
    }
}

fn unsaved(error: Error) -> Failure {
    Failure { message: error.message, kind: FailureKind::Request }
}
