//! Text on its way to a pane. When the pane falls behind, the oldest goes.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

const MAX_BYTES: usize = 1 << 20;
const GAP: &str = "\n[some output is left out here; `fabric log` has it]\n";

#[derive(Default)]
pub struct Backlog {
    waiting: Mutex<String>,
    grown: Notify,
}

impl Backlog {
    pub fn push(&self, text: &str) {
        let mut waiting = self.waiting.lock();
        waiting.push_str(text);
        if waiting.len() > MAX_BYTES {
            // Keeping half, not all that fits, makes the copying linear.
            let kept = waiting.ceil_char_boundary(waiting.len() - MAX_BYTES / 2);
            *waiting = [GAP, &waiting[kept..]].concat();
        }
        self.grown.notify_one();
    }

    pub async fn send_to(self: Arc<Self>, mut pane: impl AsyncWrite + Unpin) {
        loop {
            self.grown.notified().await;
            let text = std::mem::take(&mut *self.waiting.lock());
            if pane.write_all(text.as_bytes()).await.is_err() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_keeps_its_end_and_marks_the_gap() {
        let backlog = Backlog::default();
        for _ in 0..10_000 {
            backlog.push(&"€".repeat(333));
        }
        backlog.push("the end");
        let waiting = backlog.waiting.lock();
        assert!(waiting.len() <= MAX_BYTES && waiting.starts_with(GAP) && waiting.ends_with("€the end"));
    }
}
