//! Pi as a host's front end.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use fabric_api::pi_wire::{MainState, NotifyLevel, ToolList};
use fabric_api::text::printable;
use fabric_api::{Notice, Result, Usage, error};
use fabric_host::{FrontEnd, Host, Session, SessionTool, ToPi};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

use super::link::Link;
use super::mailroom::Batch;

pub struct Pi {
    pub link: Link,
    pub has_ui: bool,
    pub state: watch::Sender<MainState>,
    pub tools: Mutex<Arc<ToolList>>,
    /// The `fabric_exec` call of each running program.
    pub calls: Mutex<HashMap<String, String>>,
    mail: mpsc::UnboundedSender<Batch>,
    one_dialog: tokio::sync::Mutex<()>,
    dashboard_is_open: AtomicBool,
}

impl Pi {
    pub fn new(link: Link, has_ui: bool, mail: mpsc::UnboundedSender<Batch>) -> Self {
        let (state, tools, calls, one_dialog, dashboard_is_open) = Default::default();
        Self { link, has_ui, state, tools, calls, mail, one_dialog, dashboard_is_open }
    }

    /// Keeps dialogs from opening until the guard is dropped.
    pub async fn hold_dialogs(&self) -> impl Sized {
        struct Open<'a>(&'a AtomicBool);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::Relaxed);
            }
        }
        let turn = self.one_dialog.lock().await;
        self.dashboard_is_open.store(true, Ordering::Relaxed);
        (Open(&self.dashboard_is_open), turn)
    }

    pub fn notify(&self, level: NotifyLevel, text: &str) {
        self.link.tell(ToPi::Notify { text: printable(text).into(), level });
    }
}

#[async_trait]
impl FrontEnd for Pi {
    async fn deliver(&self, _: &Host, notices: Vec<Notice>) {
        let (taken, is_taken) = oneshot::channel();
        _ = self.mail.send(Batch { notices, taken });
        _ = is_taken.await;
    }

    async fn choose(&self, question: &str, choices: &[String]) -> Option<String> {
        let dialog = match choices {
            [] => ToPi::Input { title: question.into() },
            _ => ToPi::Select { title: question.into(), choices: choices.into() },
        };
        self.request(dialog).await.ok()?.as_str().filter(|answer| !answer.trim().is_empty()).map(str::to_owned)
    }

    fn holds_dialogs(&self) -> bool {
        self.dashboard_is_open.load(Ordering::Relaxed)
    }

    fn warn(&self, text: &str) {
        self.notify(NotifyLevel::Warning, &format!("Fabric: {text}"));
    }

    fn add_usage(&self, usage: Usage) {
        self.link.tell(ToPi::AppendUsage { usage });
    }

    fn session(&self) -> Option<&dyn Session> {
        Some(self)
    }
}

#[async_trait]
impl Session for Pi {
    async fn request(&self, request: ToPi) -> Result<Value> {
        let _turn = match request {
            ToPi::Select { .. } | ToPi::Input { .. } if !self.has_ui => return Ok(Value::Null),
            ToPi::Select { .. } | ToPi::Input { .. } => Some(self.one_dialog.lock().await),
            _ => None,
        };
        self.link.ask(request).await
    }

    fn tell(&self, request: ToPi) {
        self.link.tell(request);
    }

    fn tools(&self) -> Vec<SessionTool> {
        self.tools.lock().tools.iter().filter(|tool| tool.is_callable()).cloned().collect()
    }

    fn pending_namespaces(&self) -> Vec<String> {
        self.tools.lock().pending.clone()
    }

    fn call_id(&self, program_id: &str) -> Result<String> {
        let call_id = self.calls.lock().get(program_id).cloned();
        call_id.ok_or_else(|| error!(Refused, "Pi's tools can be called only while a fabric_exec call runs"))
    }
}
