//! How the host reaches an MCP client's model and its person.

use async_trait::async_trait;
use fabric_api::Notice;
use fabric_host::{FrontEnd, Host};
use parking_lot::Mutex;
use rmcp::model::{ClientResult, ElicitRequest, ElicitationAction, ServerRequest};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};

use super::mail::Mailbox;
use super::transcript::Transcript;

const MAX_WARNINGS: usize = 10;

pub struct Client {
    peer: Peer<RoleServer>,
    pub mailbox: Mailbox,
    /// What the person has yet to be shown. Only Claude Code's hooks can do that.
    pub warnings: Mutex<Vec<String>>,
    pub transcript: Mutex<Transcript>,
}

impl Client {
    pub fn new(peer: Peer<RoleServer>) -> Self {
        Self { peer, mailbox: Mailbox::default(), warnings: Mutex::default(), transcript: Mutex::default() }
    }
}

/// Closes its dialog in the client unless that has been answered.
struct Dialog(Option<RequestHandle<RoleServer>>);

impl Drop for Dialog {
    fn drop(&mut self) {
        if let (Some(request), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(request.cancel(Some("the question was withdrawn".into())));
        }
    }
}

#[async_trait]
impl FrontEnd for Client {
    async fn deliver(&self, _: &Host, notices: Vec<Notice>) {
        self.mailbox.add(notices);
    }

    async fn choose(&self, question: &str, choices: &[String]) -> Option<String> {
        self.peer.peer_info()?.capabilities.elicitation.as_ref()?;
        let mut field = json!({ "type": "string", "title": "Answer" });
        if !choices.is_empty() {
            field["enum"] = choices.into();
        }
        let schema = json!({ "type": "object", "properties": { "answer": field }, "required": ["answer"] });
        let form = serde_json::from_value(json!({ "mode": "form", "message": question, "requestedSchema": schema }));
        let request = ServerRequest::ElicitRequest(ElicitRequest::new(form.ok()?));
        let mut dialog = Dialog(self.peer.send_cancellable_request(request, PeerRequestOptions::default()).await.ok());
        let response = (&mut dialog.0.as_mut()?.rx).await;
        dialog.0 = None;
        let Ok(Ok(ClientResult::ElicitResult(result))) = response else { return None };
        let content = result.content.filter(|_| result.action == ElicitationAction::Accept)?;
        let answer = content["answer"].as_str()?.to_owned();
        (choices.is_empty() || choices.contains(&answer)).then_some(answer)
    }

    fn wakes_main(&self) -> bool {
        true
    }

    async fn recent_messages(&self, count: usize, until: Option<String>) -> Vec<Value> {
        self.transcript.lock().recent(count, until.as_deref())
    }

    fn warn(&self, text: &str) {
        crate::shell::say(&format!("warning: {text}"));
        let mut warnings = self.warnings.lock();
        if warnings.len() < MAX_WARNINGS && !warnings.iter().any(|known| known == text) {
            warnings.push(text.into());
        }
    }
}
