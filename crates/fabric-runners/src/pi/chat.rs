//! A conversation with one Pi process.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use fabric_api::{Result, Thinking};
use serde_json::{Value, json};

use super::decode::{Decoder, PROMPT_ID, Phase};
use super::pool::Pool;
use super::rpc::{Rpc, order};
use super::setup::Setup;
use super::wire::Record;
use crate::{Content, Conversation, Launch, RunEvent, blocks};

pub struct Chat {
    rpc: Rpc,
    /// Where the process goes afterwards, if it may serve again.
    home: Option<(Arc<Pool>, Setup)>,
    decoder: Decoder,
    opened: Instant,
    keeps_session: bool,
    tuning: Option<(Option<String>, Thinking)>,
    /// Steering that would overtake the prompt if it were sent now.
    held_steering: Vec<String>,
    /// Whether the next request is a prompt's first, which needs no leave.
    is_first_request: bool,
    /// The dialog in which Pi waits for leave to make a request.
    waiting_dialog: Option<String>,
}

impl Chat {
    pub fn new(rpc: Rpc, home: Option<(Arc<Pool>, Setup)>, launch: &Launch) -> Self {
        let mut decoder = Decoder::default();
        decoder.is_recursive = launch.recursion.is_some();
        Self {
            rpc,
            home,
            decoder,
            opened: Instant::now(),
            keeps_session: launch.session.is_some(),
            tuning: None,
            held_steering: Vec::new(),
            is_first_request: false,
            waiting_dialog: None,
        }
    }

    fn send_steering(&mut self) {
        if self.decoder.phase == Phase::Running {
            self.held_steering.drain(..).for_each(|text| self.rpc.process.send(&order(json!({"steer": text}))));
        }
    }
}

#[async_trait]
impl Conversation for Chat {
    async fn prompt(&mut self, content: Content) -> Result<()> {
        let image =
            |image: fabric_api::Image| json!({"type": "image", "data": image.data, "mimeType": image.mime_type});
        self.rpc.process.send(&json!({
            "type": "prompt",
            "id": PROMPT_ID,
            "message": blocks::literal(content.text),
            "images": content.images.into_iter().map(image).collect::<Vec<Value>>(),
            // An extension may have started a run of its own.
            "streamingBehavior": "followUp",
        }));
        self.held_steering.clear();
        (self.decoder.phase, self.is_first_request) = (Phase::Prompted, true);
        Ok(())
    }

    async fn steer(&mut self, text: String) -> Result<()> {
        self.decoder.unread_steering += 1;
        self.held_steering.push(text);
        self.send_steering();
        Ok(())
    }

    async fn retune(&mut self, model: Option<&str>, thinking: Thinking) -> Result<()> {
        let wanted = Some((model.map(str::to_owned), thinking));
        if self.tuning != wanted {
            self.tuning = None;
            let model = Some(self.rpc.tune(model, thinking).await?);
            let session_id = self.rpc.session_id.clone().filter(|_| self.keeps_session);
            self.decoder.events.push_back(RunEvent::Identified { session_id, model });
            self.tuning = wanted;
        }
        Ok(())
    }

    async fn next_event(&mut self) -> RunEvent {
        loop {
            if let Some(event) = self.decoder.events.pop_front() {
                return event;
            }
            if let Some(id) = self.waiting_dialog.take() {
                self.rpc.process.send(&json!({"type": "extension_ui_response", "id": id, "confirmed": true}));
            }
            match self.rpc.next_record().await {
                Ok(Record::ExtensionUiRequest { id, .. }) => {
                    self.waiting_dialog = Some(id);
                    if !std::mem::take(&mut self.is_first_request) {
                        return RunEvent::WantsRequest;
                    }
                }
                Ok(record) => self.decoder.decode(record),
                Err(failure) => self.decoder.fail(failure),
            }
            self.send_steering();
        }
    }

    async fn close(self: Box<Self>) {
        let Self { rpc, home, decoder, opened, .. } = *self;
        match home.filter(|_| decoder.phase == Phase::Idle && !decoder.is_spoilt) {
            Some((pool, setup)) => {
                if decoder.used_tools || setup.has_add_ons {
                    rpc.process.end_jobs().await;
                }
                pool.recycle(setup, rpc, opened.elapsed());
            }
            None if decoder.phase == Phase::Idle => rpc.process.end().await,
            None => rpc.process.interrupt(&json!({ "type": "abort" })).await,
        }
    }
}
