//! A run's conversation: its events, its messages, its limits, and what follows each answer.

use std::time::Duration;

use fabric_api::actions::lifecycle::Lifecycle;
use fabric_api::{Error, ErrorKind, LogEvent, Result, Runner, Waiting, bail, error};
use fabric_runners::{Content, Conversation, Failure, FailureKind, RunEvent};
use serde_json::{Value, json};

use super::driver::Driver;
use super::pane::typed;
use crate::budgets;

const REPAIRS: u32 = 2;
/// How many times a run waits for a limit to lift after its runner has given up.
const LIMIT_WAITS: u32 = 3;
/// How long launches pause after a limit whose end the provider did not name.
const UNNAMED_PAUSE: Duration = Duration::from_secs(15);
const GO_ON: &str = "A rate limit interrupted you. Go on where you were.";

type Settled = Result<Option<Value>, Failure>;

impl Driver {
    /// Gives the schema's value, if the request has one.
    pub async fn converse(&mut self) -> Result<Option<Value>> {
        let deadline = tokio::time::Instant::now().checked_add(self.plan.timeout);
        let (mut repairs, mut limit_waits) = (0, 0);
        let mut prompt = self.opening();
        loop {
            let settled = self.turn(prompt).await;
            match &settled {
                Ok(Err(failure)) => self.note_failure(failure.kind),
                Err(Error { kind: ErrorKind::Failed, .. }) => self.note_failure(FailureKind::Crashed),
                _ => {}
            }
            let enforced = match settled? {
                Ok(enforced) => enforced,
                Err(Failure { message, kind: FailureKind::RateLimited(lifts) }) => {
                    self.pause_provider(lifts.unwrap_or(UNNAMED_PAUSE));
                    let in_time =
                        |wait: &Duration| deadline.is_none_or(|end| *wait < end - tokio::time::Instant::now());
                    if !self.fall_back() {
                        let wait = lifts.filter(in_time).filter(|_| limit_waits < LIMIT_WAITS);
                        let wait = wait.ok_or_else(|| error!(Failed, "{message}"))?;
                        limit_waits += 1;
                        self.wait(Waiting::RateLimit, tokio::time::sleep(wait)).await?;
                    }
                    self.check_limits().await?;
                    prompt = self.after_limit().await?;
                    continue;
                }
                Err(failure) => bail!(Failed, "{}", failure.message),
            };
            if let Some(message) = self.queues.next_prompt() {
                self.check_limits().await?;
                prompt = message.into();
                continue;
            }
            let Some(shape) = &self.plan.shape else { return Ok(None) };
            let fault = match shape.value(enforced, &self.run.0.record.borrow().text) {
                Ok(value) => return Ok(Some(value)),
                Err(fault) if repairs == REPAIRS || self.plan.runner == Runner::Veda => {
                    bail!(Failed, "the answer does not match the schema: {fault}")
                }
                Err(fault) => fault,
            };
            repairs += 1;
            self.check_limits().await?;
            prompt = format!("That answer does not match the schema: {fault}. Give the corrected JSON alone.").into();
        }
    }

    fn announce(&self, events: &[Lifecycle]) {
        events.iter().for_each(|event| self.call.host.announce(self.source(), *event, || None));
    }

    /// Holds back launches on this run's provider, and tells subscribers when that begins and ends.
    fn pause_provider(&self, duration: Duration) {
        let (host, provider) = (self.call.host.clone(), self.provider());
        let was_open = host.runs.pauses.until(&provider).is_none();
        host.runs.pauses.pause(provider.clone(), duration);
        if was_open {
            host.announce_component("provider", &provider, "rate_limited");
            self.call.host.spawn(async move {
                while let Some(until) = host.runs.pauses.until(&provider) {
                    tokio::time::sleep_until(until).await;
                }
                host.announce_component("provider", &provider, "available");
                Ok(())
            });
        }
    }

    fn opening(&self) -> Content {
        let mut task = self.plan.task.clone();
        if let Some(shape) = &self.plan.shape {
            task.text = format!("{}\n\n{}", task.text, shape.instruction());
        }
        task
    }

    /// Whether the conversation holds only the task, and no file keeps it.
    fn can_start_again(&self) -> bool {
        self.run.0.record.borrow().turns == 0 && !self.queues.was_steered && self.plan.launch.session.is_none()
    }

    /// A conversation with nothing in it starts again. Any other goes on, on the plan's present model.
    async fn after_limit(&mut self) -> Result<Content> {
        if self.can_start_again() {
            self.conversation = None;
            return Ok(self.opening());
        }
        let (model, thinking) = (self.plan.launch.model.clone(), self.plan.launch.thinking);
        self.open().await?.retune(model.as_deref(), thinking).await?;
        Ok(GO_ON.to_owned().into())
    }

    async fn open(&mut self) -> Result<&mut Box<dyn Conversation>> {
        if self.conversation.is_none() {
            self.conversation = self.warm_conversation().await;
        }
        let conversation = match self.conversation.take() {
            Some(conversation) => conversation,
            None => self.call.backend(self.plan.runner).open(self.plan.launch(&self.call)?).await?,
        };
        Ok(self.conversation.insert(conversation))
    }

    /// Sends one prompt, and follows the child until it has settled.
    async fn turn(&mut self, prompt: Content) -> Result<Settled> {
        self.note(LogEvent::User { text: prompt.text.clone() });
        self.open().await?.prompt(prompt).await?;
        self.announce(&[Lifecycle::Input, Lifecycle::AgentStart]);
        let mut running_tools = Vec::new();
        loop {
            if let Some(text) = self.queues.next_steering() {
                self.note(LogEvent::User { text: text.clone() });
                self.open().await?.steer(text).await?;
            }
            let Self { conversation: Some(conversation), inbox, pane, .. } = self else {
                unreachable!("it was opened")
            };
            tokio::select! {
                biased;
                Ok((command, taken)) = inbox.recv() => {
                    self.obey(command);
                    _ = taken.send(Ok(()));
                }
                Some(line) = typed(pane) => self.on_typed(line)?,
                event = conversation.next_event() => {
                    if let Some(settled) = self.on_event(event, &mut running_tools).await? {
                        return Ok(settled);
                    }
                }
            }
        }
    }

    async fn on_event(
        &mut self,
        event: RunEvent,
        running_tools: &mut Vec<(String, String)>,
    ) -> Result<Option<Settled>> {
        match event {
            RunEvent::Identified { session_id, model } => self.update(|record| {
                record.runner_session_id = session_id.or(record.runner_session_id.take());
                record.handle.model = record.handle.model.take().or(model);
            }),
            RunEvent::Reply { text, thinking, usage, calls_tools } => {
                self.note(LogEvent::Assistant { text: text.clone(), thinking, usage });
                self.charge(usage);
                self.announce(if calls_tools { &[] } else { &[Lifecycle::TurnEnd] });
                self.update(|record| {
                    (record.turns, record.waiting) = (record.turns + 1, None);
                    if !(calls_tools && text.is_empty()) {
                        record.text = text;
                    }
                });
                if calls_tools && self.plan.runner == Runner::Native {
                    Box::pin(self.store_cost()).await;
                }
            }
            RunEvent::Spent(usage) => self.charge(usage),
            RunEvent::ToolStarted { id, name, args } => {
                let access = Some(self.call.access_of_tool(&name)).min(self.plan.access(&self.call));
                Box::pin(self.note_tool(&name)).await?;
                self.update(|record| {
                    record.access = record.access.max(access);
                    (record.tool_calls, record.current_tool) = (record.tool_calls + 1, Some(name.clone()))
                });
                running_tools.push((id.clone(), name.clone()));
                self.note(LogEvent::ToolCall { id, name, args });
            }
            RunEvent::ToolEnded { id, output, is_error } => {
                let ended =
                    running_tools.iter().position(|(running, _)| *running == id).map(|at| running_tools.remove(at).1);
                if is_error {
                    self.call.host.announce(self.source(), Lifecycle::ToolError, || Some(json!({ "toolName": ended })));
                }
                self.announce(if running_tools.is_empty() { &[Lifecycle::TurnEnd] } else { &[] });
                self.update(|record| record.current_tool = running_tools.last().map(|(_, name)| name.clone()));
                self.note(LogEvent::ToolResult { id, output, is_error });
            }
            RunEvent::SteeringRead => self.queues.steering_unread = false,
            RunEvent::WantsRequest => self.check_limits().await?,
            RunEvent::Retrying { cause, delay, rate_limited } => {
                self.note(LogEvent::Notice { text: format!("retrying in {:.1} s: {cause}", delay.as_secs_f32()) });
                self.update(|record| {
                    record.waiting = Some(if rate_limited { Waiting::RateLimit } else { Waiting::Retry })
                });
                if rate_limited {
                    self.pause_provider(delay);
                    // With nothing to lose yet, a fallback need not wait for the runner's own retries.
                    if self.can_start_again() && !self.plan.fallback_models.is_empty() {
                        return Ok(Some(Err(Failure { message: cause, kind: FailureKind::RateLimited(Some(delay)) })));
                    }
                }
            }
            RunEvent::Compacted => {
                self.note(LogEvent::Notice { text: "the history was compacted".into() });
                self.announce(&[Lifecycle::SessionCompact]);
            }
            RunEvent::Settled(settled) => {
                self.announce(&[Lifecycle::AgentEnd]);
                self.announce(if self.queues.unread() == 0 { &[Lifecycle::AgentSettled] } else { &[] });
                return Ok(Some(settled));
            }
        }
        Ok(None)
    }

    /// A native agent waits for this, so a killed host loses the cost of its last request at most.
    async fn store_cost(&mut self) {
        let host = &self.call.host;
        // What fails is saved with a later batch.
        _ = async { host.recorder.save(host.store().await?).await }.await;
    }

    /// Asked before each request after the first, so a child overshoots by one request at most.
    async fn check_limits(&mut self) -> Result<()> {
        let (limit, usage) = (self.call.settings.agents.max_tokens_per_child, self.run.0.record.borrow().usage);
        let used = usage.tokens() + usage.cache_read + usage.cache_write;
        if limit > 0 && used >= limit {
            bail!(Budget, "the agent reached its token limit of {limit} ({used}); raise agents.maxTokensPerChild");
        }
        Box::pin(budgets::check(&self.call.host, &self.plan.limits)).await
    }
}
