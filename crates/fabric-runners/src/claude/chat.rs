//! A conversation with one Claude Code process.

use std::path::PathBuf;

use async_trait::async_trait;
use fabric_api::{Result, Thinking, Usage, bail};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

use super::decode::{Decoder, error_text};
use super::wire::{self, Record};
use super::{model_value, schema, session};
use crate::conversation::default_needs_restart;
use crate::process::{ANSWER_TIME, Process};
use crate::{Content, Conversation, Failure, FailureKind, Launch, RunEvent};

pub struct Chat {
    process: Process,
    decoder: Decoder,
    /// Where the session's id is kept, and whether it is there yet.
    session: Option<(PathBuf, bool)>,
    model: Option<String>,
    thinking: Thinking,
    exits: TaskTracker,
}

impl Chat {
    pub async fn begin(mut process: Process, launch: Launch, is_resumed: bool, exits: TaskTracker) -> Result<Self> {
        let unwraps_value = launch.schema.as_ref().is_some_and(schema::needs_wrapping);
        // Here the role and the schema can be of any length, and are not on show in the process list.
        let mut greeting = json!({"subtype": "initialize", "hooks": Decoder::hooks(launch.metered)});
        if let Some(role) = launch.role {
            greeting["appendSystemPrompt"] = role.into();
        }
        if let Some(schema) = launch.schema {
            greeting["jsonSchema"] = schema::for_claude(schema);
        }
        control(&mut process, greeting).await?;
        let counted = match is_resumed {
            true => wire::session_totals(&control(&mut process, wire::usage_request()).await?),
            false => Usage::default(),
        };
        Ok(Self {
            process,
            decoder: Decoder::new(launch.metered, unwraps_value, counted),
            session: launch.session.map(|file| (file, is_resumed)),
            model: launch.model,
            thinking: launch.thinking,
            exits,
        })
    }

    fn send_outgoing(&mut self) {
        self.decoder.outgoing.drain(..).for_each(|record| self.process.send(&record));
    }

    fn keep_session(&mut self) {
        if let (Some((file, is_kept @ false)), Some(id), true) =
            (&mut self.session, &self.decoder.session_id, self.decoder.has_replied)
        {
            *is_kept = true;
            if let Err(cause) = session::write(file, id) {
                let message = format!("cannot keep Claude's session id in {}: {cause}", file.display());
                self.decoder.settle(Err(Failure { message, kind: FailureKind::Crashed }));
            }
        }
    }
}

/// Makes a control request of an idle Claude.
pub async fn control(process: &mut Process, request: Value) -> Result<Value> {
    let id = fabric_api::new_id();
    process.send(&wire::control(&id, request));
    let deadline = Instant::now() + ANSWER_TIME;
    loop {
        match timeout_at(deadline, process.next_record()).await.map_err(|_| process.silence())?? {
            Record::ControlResponse { mut response } if response["request_id"] == *id => {
                if let Some(refusal) = response["error"].as_str() {
                    bail!(Failed, "Claude Code refused a request: {refusal}");
                }
                return Ok(response["response"].take());
            }
            Record::Result(result) if result["is_error"] == true => bail!(Failed, "{}", error_text(&result)),
            _ => {}
        }
    }
}

#[async_trait]
impl Conversation for Chat {
    async fn prompt(&mut self, content: Content) -> Result<()> {
        self.decoder.prompt(content);
        self.send_outgoing();
        Ok(())
    }

    async fn steer(&mut self, text: String) -> Result<()> {
        self.decoder.steer(text);
        Ok(())
    }

    async fn retune(&mut self, model: Option<&str>, thinking: Thinking) -> Result<()> {
        if let Some(key) = model.filter(|key| Some(*key) != self.model.as_deref()) {
            control(&mut self.process, json!({"subtype": "set_model", "model": model_value(key)?})).await?;
        } else if model.is_none() && self.model.is_some() {
            // Without a model, `set_model` gives the account's default and not that of the user's settings.
            return Err(default_needs_restart());
        }
        self.model = model.map(str::to_owned);
        if thinking != self.thinking {
            let settings = json!({"effortLevel": wire::effort(thinking)});
            control(&mut self.process, json!({"subtype": "apply_flag_settings", "settings": settings})).await?;
            self.thinking = thinking;
        }
        Ok(())
    }

    async fn next_event(&mut self) -> RunEvent {
        loop {
            match self.decoder.events.pop_front() {
                // A model that was asked for keeps the key that it was asked for by.
                Some(RunEvent::Identified { session_id, model }) => {
                    return RunEvent::Identified { session_id, model: self.model.clone().or(model) };
                }
                Some(event) => return event,
                None => self.send_outgoing(),
            }
            match self.process.next_record().await {
                Ok(record) => self.decoder.decode(record),
                Err(failure) => self.decoder.settle(Err(failure)),
            }
            self.keep_session();
        }
    }

    async fn close(self: Box<Self>) {
        // Claude takes a while to exit, which matters only if it has something to stop or to save.
        if self.decoder.is_busy || self.decoder.used_tools || self.session.is_some() {
            self.process.end().await;
        } else {
            self.exits.spawn(self.process.end());
        }
    }
}
