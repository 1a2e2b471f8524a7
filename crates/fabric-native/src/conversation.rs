//! The host's handle on an agent.
//!
//! The agent has no task of its own: it runs inside `next_event`, and only once the host has taken every earlier event.
//! So a metered agent waits for the host, steering cannot slip in behind the last check for it, and a drop stops it.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use async_trait::async_trait;
use fabric_api::{Result, Thinking, error};
use fabric_runners::{Content, Conversation, Failure, Marker, RunEvent};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::agent::Agent;
use crate::models::Models;

/// What a busy agent and its handle share.
pub struct Link {
    events: Mutex<VecDeque<RunEvent>>,
    pub steering: Mutex<Vec<String>>,
    /// Marks the agent's processes, from its first command on.
    pub marker: Mutex<Option<Marker>>,
}

impl Default for Link {
    fn default() -> Self {
        Self { events: VecDeque::with_capacity(1).into(), steering: Mutex::default(), marker: Mutex::default() }
    }
}

impl Link {
    /// Returns once the host has taken `event` and asked for another.
    pub async fn emit(&self, event: RunEvent) {
        self.events.lock().push_back(event);
        poll_fn(|cx| {
            if self.events.lock().is_empty() {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }
}

type Work = BoxFuture<'static, (Box<Agent>, Result<(), Failure>)>;

/// Exactly one of `idle` and `busy` holds the agent.
pub struct NativeConversation {
    idle: Option<Box<Agent>>,
    busy: Option<Work>,
    link: Arc<Link>,
    models: Arc<Models>,
}

impl NativeConversation {
    pub fn new(agent: Agent, models: Arc<Models>) -> Self {
        Self { link: agent.link.clone(), idle: Some(Box::new(agent)), busy: None, models }
    }
}

fn still_busy() -> fabric_api::Error {
    error!(Refused, "the agent is still working; wait until it has settled")
}

#[async_trait]
impl Conversation for NativeConversation {
    async fn prompt(&mut self, content: Content) -> Result<()> {
        let mut agent = self.idle.take().ok_or_else(still_busy)?;
        self.busy = Some(Box::pin(async move {
            let outcome = agent.answer(content).await;
            (agent, outcome)
        }));
        Ok(())
    }

    async fn steer(&mut self, text: String) -> Result<()> {
        self.link.steering.lock().push(text);
        Ok(())
    }

    async fn retune(&mut self, model: Option<&str>, thinking: Thinking) -> Result<()> {
        self.idle.as_mut().ok_or_else(still_busy)?.retune(self.models.place(model)?, thinking);
        Ok(())
    }

    async fn next_event(&mut self) -> RunEvent {
        poll_fn(|cx| {
            if self.link.events.lock().is_empty()
                && let Some(Poll::Ready((agent, outcome))) = self.busy.as_mut().map(|work| work.as_mut().poll(cx))
            {
                (self.idle, self.busy) = (Some(agent), None);
                return Poll::Ready(RunEvent::Settled(outcome.map(|()| None)));
            }
            self.link.events.lock().pop_front().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    async fn close(self: Box<Self>) {
        let marker = self.link.marker.lock().take();
        drop(self);
        if let Some(marker) = marker {
            marker.sweep().await;
        }
    }
}
