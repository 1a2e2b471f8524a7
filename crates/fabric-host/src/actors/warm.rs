//! The conversations that actors keep open between activations.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fabric_runners::Conversation;
use parking_lot::Mutex;

/// How long an actor without mail keeps its conversation open.
pub(super) const IDLE_TIME: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Warm(Mutex<HashMap<String, Kept>>);

pub(super) struct Kept {
    pub conversation: Box<dyn Conversation>,
    /// Stands for the launch settings that it cannot change.
    pub launch: String,
    /// Since when its process has been idle. A native conversation has no process.
    pub idle_since: Option<Instant>,
}

impl Warm {
    pub fn take(&self, actor_id: &str) -> Option<Kept> {
        self.0.lock().remove(actor_id)
    }

    pub fn has(&self, actor_id: &str) -> bool {
        self.0.lock().contains_key(actor_id)
    }

    /// Gives back the conversation that has been idle longest, if there are now more than `max_processes`.
    pub fn keep(&self, actor_id: &str, kept: Kept, max_processes: usize) -> Option<Kept> {
        let mut all = self.0.lock();
        let has_process = kept.idle_since.is_some();
        all.insert(actor_id.into(), kept);
        let processes = all.iter().filter_map(|(id, kept)| Some((kept.idle_since?, id)));
        if !has_process || processes.clone().count() <= max_processes {
            return None;
        }
        let oldest = processes.min()?.1.clone();
        all.remove(&oldest)
    }
}
