//! What sets an actor's activation apart from a one-shot run: it acts as the actor, is in no directory, and leaves
//! its conversation open for the next one.

use std::path::PathBuf;
use std::sync::Arc;

use fabric_api::{Identity, Result};
use fabric_runners::{Conversation, FailureKind, STRUCTURED_OUTPUT};
use parking_lot::Mutex;

use super::driver::Driver;
use crate::programs::exec_tool;

pub(crate) struct Activation {
    pub actor: Identity,
    pub log: PathBuf,
    /// The log of all the actor's activations.
    pub transcript: PathBuf,
    pub slot: Arc<Mutex<Slot>>,
}

/// What an actor lends to a run, and finds there once the run has ended.
#[derive(Default)]
pub(crate) struct Slot {
    /// An idle conversation, with the launch settings of the run but perhaps another model.
    pub conversation: Option<Box<dyn Conversation>>,
    /// How the child's last turn failed.
    pub failure: Option<FailureKind>,
}

impl Driver {
    /// The actor's open conversation, if it has one that still works.
    pub async fn warm_conversation(&mut self) -> Option<Box<dyn Conversation>> {
        let mut conversation = self.plan.activation.as_ref()?.slot.lock().conversation.take()?;
        let launch = &self.plan.launch;
        if conversation.retune(launch.model.as_deref(), launch.thinking).await.is_err() {
            conversation.close().await;
            return None;
        }
        Some(conversation)
    }

    pub fn keep_conversation(&mut self) {
        if let Some(activation) = &self.plan.activation {
            activation.slot.lock().conversation = self.conversation.take();
        }
    }

    pub fn note_failure(&self, kind: FailureKind) {
        self.plan.activation.iter().for_each(|activation| activation.slot.lock().failure = Some(kind));
    }

    /// A tool is real work, so what the actor sends afterwards is no part of an idle loop. Answering is not.
    pub async fn note_tool(&mut self, name: &str) -> Result<()> {
        match &self.plan.activation {
            Some(Activation { actor, .. }) if ![exec_tool::NAME, STRUCTURED_OUTPUT].contains(&name) => {
                self.call.host.store().await?.set_depth(&actor.id, 0).await
            }
            _ => Ok(()),
        }
    }
}
