//! Puts notices into Main's session.
//!
//! - While Main works, a notice waits here until the moment at which Pi would read it. Those that meet there go in as
//!   one message, and Escape, which empties Pi's queues, finds none of them.
//! - A notice is confirmed only once the session has it, and one that the session already has is not sent again.
//! - After an interruption, what was waiting goes in without starting Main.

use std::sync::Arc;

use fabric_api::pi_wire::{CustomMessage, MainState, NOTICE_TYPE, Recorded};
use fabric_api::{DeliverAs, Notice, Result};
use fabric_host::{FrontEnd, Hook, HookCall, Listener, Observer, ToPi};
use fabric_ui::progress::state;
use serde_json::json;
use tokio::sync::{mpsc, oneshot, watch};

use super::Bridge;

/// The events at which Pi reads a steering message, a follow-up, and a message for the next prompt.
const MOMENTS: [(DeliverAs, &str); 3] = [
    (DeliverAs::Steer, "turn_end"),
    (DeliverAs::FollowUp, "agent_before_settle"),
    (DeliverAs::NextTurn, "before_agent_start"),
];
const MAX_RECALLED: usize = 50;

pub struct Batch {
    pub notices: Vec<Notice>,
    /// Dropped once Pi has been told whatever it needs to take them in time.
    pub taken: oneshot::Sender<()>,
}

struct Mailroom {
    bridge: Arc<Bridge>,
    states: watch::Receiver<MainState>,
    waiting: Vec<Notice>,
    /// Handed to Pi, but not yet seen in the session.
    sent: Vec<Notice>,
    /// Without a UI, Pi is about to run the prompt that it was started with, and a run of ours would be in its way.
    may_wake: bool,
    hooks: [Option<Hook>; 3],
    messages: Option<Observer>,
}

pub(super) async fn run(bridge: Arc<Bridge>, mut batches: mpsc::UnboundedReceiver<Batch>) {
    let (states, may_wake) = (bridge.pi.state.subscribe(), bridge.pi.has_ui);
    let (waiting, sent, hooks, messages) = Default::default();
    let mut room = Mailroom { bridge, states, waiting, sent, may_wake, hooks, messages };
    loop {
        let (mut taken, mut moment) = (None, None);
        let [steer, follow_up, prompt] = &mut room.hooks;
        tokio::select! {
            biased;
            Ok(()) = room.states.changed() => room.note_state(),
            Some(batch) = batches.recv() => {
                room.waiting.extend(batch.notices);
                taken = Some(batch.taken);
            }
            call = next(steer) => moment = Some((DeliverAs::Steer, call)),
            call = next(follow_up) => moment = Some((DeliverAs::FollowUp, call)),
            call = next(prompt) => moment = Some((DeliverAs::NextTurn, call)),
            _ = next(&mut room.messages) => {}
        }
        if let Err(fault) = room.step(moment).await {
            room.bridge.pi.warn(&format!("a message for Main has to wait: {fault}"));
        }
        drop(taken);
    }
}

async fn next<T>(listener: &mut Option<Listener<T>>) -> T {
    match listener {
        Some(listener) => listener.next().await,
        None => std::future::pending().await,
    }
}

impl Mailroom {
    fn note_state(&mut self) {
        let MainState { idle, interrupted, .. } = *self.states.borrow_and_update();
        self.may_wake |= !idle;
        if idle && interrupted {
            self.waiting.iter_mut().for_each(|notice| notice.trigger_turn = false);
        }
    }

    async fn step(&mut self, moment: Option<(DeliverAs, HookCall)>) -> Result<()> {
        self.listen();
        if self.waiting.is_empty() && self.sent.is_empty() {
            return Ok(());
        }
        let idle = self.reconcile().await?;
        if self.states.has_changed().is_ok_and(|changed| changed) {
            self.note_state();
        }
        let now = |notice: &Notice| notice.deliver_as != DeliverAs::NextTurn;
        let may_wake = self.may_wake || !idle;
        let passive = self.send(|notice| now(notice) && !(notice.trigger_turn && may_wake), DeliverAs::Steer, false);
        match moment.filter(|(_, call)| !call.aborted.is_cancelled()) {
            _ if idle => _ = self.send(now, DeliverAs::FollowUp, true),
            Some((DeliverAs::NextTurn, call)) if call.payload["messageType"] != "user" => {}
            Some((DeliverAs::NextTurn, call)) => call.respond(json!({ "message": self.take(|notice| !now(notice)) })),
            Some((DeliverAs::Steer, _)) => {
                self.send(|notice| notice.deliver_as == DeliverAs::Steer, DeliverAs::Steer, true);
            }
            Some((DeliverAs::FollowUp, _)) => _ = self.send(now, DeliverAs::FollowUp, true),
            None => {}
        }
        // An idle session takes a passive message without any event.
        if passive && idle {
            self.reconcile().await?;
        }
        self.listen();
        Ok(())
    }

    /// Confirms what the session has, takes back what Pi has dropped, and says whether Main is idle.
    async fn reconcile(&mut self) -> Result<bool> {
        let Bridge { host, pi, .. } = &*self.bridge;
        if !self.waiting.is_empty() {
            let due = host.undelivered().await?;
            self.waiting.retain(|notice| due.contains(&notice.id));
        }
        let ids = self.waiting.iter().chain(&self.sent).map(|notice| notice.id.clone()).collect();
        let recorded = pi.link.ask(ToPi::FindNotices { custom_type: NOTICE_TYPE.into(), ids }).await?;
        let Recorded { ids, idle } = serde_json::from_value(recorded)?;
        if !ids.is_empty() {
            host.confirm_delivery(&ids).await?;
            self.waiting.retain(|notice| !ids.contains(&notice.id));
            self.sent.retain(|notice| !ids.contains(&notice.id));
        }
        if idle {
            self.waiting.splice(..0, self.sent.drain(..).map(|notice| Notice { trigger_turn: false, ..notice }));
        }
        Ok(idle)
    }

    fn listen(&mut self) {
        let host = &self.bridge.host;
        for (hook, (mode, event)) in self.hooks.iter_mut().zip(MOMENTS) {
            let is_needed = self.waiting.iter().any(|notice| notice.deliver_as == mode);
            *hook = is_needed.then(|| hook.take().unwrap_or_else(|| host.hook(&[event])));
        }
        let messages = self.messages.take();
        self.messages = (!self.sent.is_empty()).then(|| messages.unwrap_or_else(|| host.observe(&["message_end"])));
    }

    fn take(&mut self, which: impl Fn(&Notice) -> bool) -> Option<CustomMessage> {
        let notices: Vec<Notice> = self.waiting.extract_if(.., |notice| which(notice)).collect();
        let content = notices.iter().map(render).reduce(|all, next| all + "\n\n" + &next)?;
        let details = json!({ "ids": notices.iter().map(|notice| &notice.id).collect::<Vec<_>>() });
        self.sent.extend(notices);
        Some(CustomMessage { custom_type: NOTICE_TYPE.into(), content, display: true, details })
    }

    /// Says whether there was anything to send.
    fn send(&mut self, which: impl Fn(&Notice) -> bool, deliver_as: DeliverAs, trigger_turn: bool) -> bool {
        let Some(message) = self.take(which) else { return false };
        self.bridge.pi.link.tell(ToPi::SendMessage { message, deliver_as, trigger_turn });
        true
    }
}

fn render(notice: &Notice) -> String {
    let label = if notice.trigger_turn { "" } else { "\n\n(This message does not start Main.)" };
    notice.render() + label
}

impl Bridge {
    /// Tells Main, whose history has just been compacted, what it still has running.
    pub(super) async fn recall_running(&self) -> Result<()> {
        let live = self.host.live_children().await?;
        if live.is_empty() {
            return Ok(());
        }
        let mut content = format!("[Fabric] Still running after the compaction ({}):", live.len());
        content
            .extend(live.iter().take(MAX_RECALLED).map(|who| format!("\n- {} ({}): {}", who.name, who.id, state(who))));
        let message = CustomMessage { custom_type: NOTICE_TYPE.into(), content, display: true, details: json!({}) };
        self.pi.link.tell(ToPi::SendMessage { message, deliver_as: DeliverAs::Steer, trigger_turn: false });
        Ok(())
    }
}
