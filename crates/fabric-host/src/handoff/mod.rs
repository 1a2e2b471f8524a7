//! Work that moves to another model at the end of a `fabric_exec` call, and the compactions that Fabric starts.
//!
//! - Main's session file is only ever read. A child gets a file of its own.
//! - Pi waits at `message_end` only for a result that is to be replaced, and at `agent_settled` only while something
//!   is due there, so other programs and turns pay nothing.
//! - Whatever fails, Main ends up on its own model and the person is told why.

mod boundary;
mod branch;
mod child;
mod compaction;
mod drift;
mod fork;
mod in_place;
mod message;
mod prewalk;
mod summary;
#[cfg(test)]
mod tests;
mod thinking;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use fabric_api::actions::handoff::Compactions;
use fabric_api::pi_wire::{CustomMessage, NotifyLevel};
use fabric_api::text::printable;
use fabric_api::{DeliverAs, Result, error};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::json;

pub use self::boundary::Boundary;
use crate::dispatch::Call;
use crate::{Host, Session, ToPi};

/// The `customType` of the entry that records a fork, and of the hidden messages around a handoff.
const HANDOFF_TYPE: &str = "pi-fabric-handoff";
const EXPLAIN: &str = "[Fabric] The handoff did not complete; the tool result above says why. Tell the user how it \
    ended and what, if anything, the executor got done, and propose what to do next.";

#[derive(Default)]
pub(crate) struct Handoffs {
    /// By program id, until its call ends.
    marks: Mutex<HashMap<String, Marks>>,
    prewalk: Mutex<prewalk::Prewalk>,
    shell_watch: tokio::sync::Mutex<drift::Watch>,
    compactions: Mutex<Compactions>,
    awaits_settle: AtomicBool,
}

/// What a running program has done that matters when it ends.
#[derive(Default)]
struct Marks {
    handoff: Option<Box<child::Planned>>,
    /// The ref of its first edit under prewalk.
    edit: Option<&'static str>,
    ran_shell: bool,
}

impl Call {
    /// The Pi session whose own `fabric_exec` call this is made in.
    fn main_session(&self, action: &str) -> Result<&dyn Session> {
        let in_call = |session: &&dyn Session| self.program.iter().any(|program| session.call_id(&program.id).is_ok());
        self.host.front.session().filter(in_call).ok_or_else(|| {
            error!(
                Refused,
                "{action} works on the conversation of a Pi session, and this program does not run in one; \
                 call it from fabric_exec in Pi, or give the work to agents.run"
            )
        })
    }
}

impl Host {
    fn pi_session(&self) -> Result<&dyn Session> {
        self.front.session().ok_or_else(|| error!(Refused, "this needs a Pi session"))
    }

    async fn ask_pi<T: DeserializeOwned>(&self, request: ToPi) -> Result<T> {
        Ok(serde_json::from_value(self.pi_session()?.request(request).await?)?)
    }

    fn tell_person(&self, text: &str) {
        let notice = ToPi::Notify { text: printable(text).into(), level: NotifyLevel::Info };
        self.front.session().into_iter().for_each(|session| session.tell(notice.clone()));
    }

    /// Puts a hidden message before Main's next request, and starts a run for it if it is to `wake` Main.
    fn tell_main(&self, content: String, wake: bool) {
        let message = CustomMessage { custom_type: HANDOFF_TYPE.into(), content, display: false, details: json!({}) };
        if let Some(session) = self.front.session() {
            session.tell(ToPi::SendMessage { message, deliver_as: DeliverAs::FollowUp, trigger_turn: wake });
        }
    }

    /// Has what is due done when Main next settles. Pi holds back new prompts meanwhile.
    fn attend_settle(&self) {
        if self.handoffs.awaits_settle.swap(true, Ordering::Relaxed) {
            return;
        }
        let (host, mut hook) = (self.arc(), self.hook(&["agent_settled"]));
        self.spawn(async move {
            let settled = hook.next().await;
            drop(hook);
            host.handoffs.awaits_settle.store(false, Ordering::Relaxed);
            host.settled(settled.payload["aborted"] == true).await;
            Ok(())
        });
    }

    async fn settled(&self, aborted: bool) {
        let continuation = self.handoffs.prewalk.lock().continuation.take();
        let goes_on = match continuation {
            Some(continuation) => continuation.end(self, aborted).await,
            None if aborted => false,
            None => {
                self.compact_if_requested().await;
                false
            }
        };
        if !goes_on {
            self.end_prewalk_task().await;
        }
        if goes_on || self.handoffs.compactions.lock().pending.is_some() {
            self.attend_settle();
        }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|fault| error!(Failed, "{fault}"))?
}
