//! Ends wake-up loops: the depth of Main's turn, and what resets any turn's.

use std::collections::HashMap;
use std::sync::Arc;

use fabric_api::actions::{agents, mesh};
use fabric_api::{Action, DeliverAs, IdentityKind, Notice, Result, Spec};
use fabric_store::Letter;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Host;
use crate::dispatch::Call;
use crate::programs::exec_tool;
use crate::upkeep::persist;

#[derive(Default)]
pub(super) struct MainTurn {
    depth: watch::Sender<i64>,
    /// The depths of the notices that Main has been handed and has not read yet.
    unread: Mutex<HashMap<String, i64>>,
}

impl Host {
    /// A notice as Main should get it. One that is too deep waits for the person's next prompt.
    pub(crate) fn unless_looping(&self, Letter { body: notice, depth, .. }: Letter<Notice>) -> Notice {
        if !self.front.wakes_main() || notice.deliver_as == DeliverAs::NextTurn || depth == 0 {
            return notice;
        }
        let limit = self.settings().map_or(0, |settings| settings.mesh.max_idle_rounds);
        if depth <= limit.into() {
            self.actors.main_turn.unread.lock().insert(notice.id.clone(), depth);
            return notice;
        }
        self.front.warn(&paused(&format!("A message from {}", notice.from.name), limit));
        Notice { deliver_as: DeliverAs::NextTurn, trigger_turn: false, ..notice }
    }

    /// Main has read these notices, so its turn is as deep as the deepest.
    pub(crate) async fn deepen_turn(&self, notice_ids: &[String]) -> Result<()> {
        let turn = &self.actors.main_turn;
        let deepest = notice_ids.iter().filter_map(|id| turn.unread.lock().remove(id)).max();
        match deepest.filter(|deepest| *deepest > *turn.depth.borrow()) {
            Some(depth) => self.set_main_depth(depth).await,
            None => Ok(()),
        }
    }

    /// A person has spoken. A root that was resumed may still have a depth in the store.
    pub(super) async fn reset_main_turn(&self) -> Result<()> {
        self.actors.main_turn.unread.lock().clear();
        self.set_main_depth(0).await
    }

    async fn set_main_depth(&self, depth: i64) -> Result<()> {
        self.actors.main_turn.depth.send_replace(depth);
        self.store().await?.set_depth(&self.caller().root_id, depth).await
    }
}

/// While Main's turn has a depth, watches for a tool of the session's own, which resets it.
pub(super) async fn follow_main_tools(host: Arc<Host>) -> Result<()> {
    let mut depth = host.actors.main_turn.depth.subscribe();
    loop {
        _ = depth.wait_for(|depth| *depth > 0).await;
        let mut tools = host.observe(&["tool_execution_start"]);
        let other_tool = async { while tools.next().await.payload["toolName"] == exec_tool::NAME {} };
        tokio::select! {
            () = other_tool => persist(|| host.set_main_depth(0)).await,
            () = depth.wait_for(|depth| *depth == 0).map(drop) => {}
        }
    }
}

pub(super) fn paused(what: &str, limit: u32) -> String {
    format!(
        "{what} is paused until your next input: participants have woken each other {limit} times with no person \
         and no tool in between. mesh.maxIdleRounds sets that limit."
    )
}

impl Call {
    /// Resets the depth of the caller's turn, if the action is work rather than messaging or looking at others.
    pub async fn note_work(&self, spec: &Spec) -> Result<()> {
        let is_work = ["pi", "mcp", "extensions"].contains(&spec.provider())
            || [agents::Run::NAME, agents::Spawn::NAME, mesh::Put::NAME, mesh::Delete::NAME].contains(&spec.name);
        let caller = &self.caller.identity;
        match caller.kind {
            _ if !is_work || self.forwarded => Ok(()),
            IdentityKind::Actor => Box::pin(self.host.store().await?.set_depth(&caller.id, 0)).await,
            IdentityKind::Main if *self.host.actors.main_turn.depth.borrow() > 0 => {
                Box::pin(self.host.set_main_depth(0)).await
            }
            _ => Ok(()),
        }
    }
}
