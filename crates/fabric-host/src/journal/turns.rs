//! Releases replayed results in their recorded order, and holds live calls back until none is left to release.
//!
//! The next recorded result goes out as soon as it is asked for. Any other call waits until the guest has nothing
//! left to do, which shows that the calls before it are not going to be made.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::channel::oneshot;

/// A guest that is never idle, as under a fast interval, holds a call back no longer than this.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Turns {
    /// The positions that have been neither released nor passed over.
    due: BTreeSet<usize>,
    replayed: BTreeMap<usize, oneshot::Sender<()>>,
    live: Vec<oneshot::Sender<()>>,
    is_pinging: bool,
    /// Whether the guest has been given something to do since the last ping.
    stirred: bool,
    stuck_since: Option<Instant>,
}

impl Turns {
    pub fn new(due: BTreeSet<usize>) -> Self {
        Self { due, ..Self::default() }
    }

    pub fn replay(&mut self, position: usize) -> oneshot::Receiver<()> {
        let (release, turn) = oneshot::channel();
        self.replayed.insert(position, release);
        self.release_due();
        turn
    }

    /// For a call that goes live, though it may have had a `position`. `None` if it need not wait.
    pub fn go_live(&mut self, position: Option<usize>, records_left: bool) -> Option<oneshot::Receiver<()>> {
        position.into_iter().for_each(|position| self.pass_over(position));
        (records_left || self.is_stuck()).then(|| {
            let (release, turn) = oneshot::channel();
            self.live.push(release);
            turn
        })
    }

    pub fn pass_over(&mut self, position: usize) {
        if self.due.remove(&position) {
            self.release_due();
        }
    }

    pub fn is_stuck(&self) -> bool {
        !(self.replayed.is_empty() && self.live.is_empty())
    }

    fn release_due(&mut self) {
        while let Some(first) = self.replayed.first_entry()
            && self.due.first().is_none_or(|next| first.key() <= next)
        {
            self.due.remove(first.key());
            _ = first.remove().send(());
            (self.stirred, self.stuck_since) = (true, None);
        }
    }

    pub fn stir(&mut self) {
        self.stirred = true;
    }

    /// Whether to ask the guest, now, to say when it is idle.
    pub fn wants_ping(&mut self) -> bool {
        let wanted = self.is_stuck() && !self.is_pinging;
        if wanted {
            (self.is_pinging, self.stirred) = (true, false);
            self.stuck_since.get_or_insert_with(Instant::now);
        }
        wanted
    }

    pub fn on_idle(&mut self) {
        self.is_pinging = false;
        if self.stirred && self.stuck_since.is_none_or(|since| since.elapsed() < PATIENCE) {
            return;
        }
        self.stuck_since = None;
        match self.replayed.keys().next() {
            Some(first) => self.due = self.due.split_off(first),
            None => self.live.drain(..).for_each(|release| _ = release.send(())),
        }
        self.release_due();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_come(turn: &mut oneshot::Receiver<()>) -> bool {
        turn.try_recv() == Ok(Some(()))
    }

    fn idle(turns: &mut Turns) {
        assert!(turns.wants_ping());
        turns.on_idle();
    }

    #[test]
    fn results_keep_their_order_and_live_calls_come_last() {
        let mut turns = Turns::new([1, 2, 3, 4].into());
        let mut live = turns.go_live(None, true).unwrap();
        let (mut fourth, mut second) = (turns.replay(4), turns.replay(2));
        assert!(!has_come(&mut second));
        assert!(has_come(&mut turns.replay(1)) && has_come(&mut second) && !has_come(&mut fourth));
        idle(&mut turns);
        assert!(has_come(&mut fourth) && !has_come(&mut live));
        assert!(has_come(&mut turns.replay(3)));
        idle(&mut turns);
        assert!(has_come(&mut live) && !turns.wants_ping());
    }

    #[test]
    fn a_guest_that_got_a_reply_after_the_ping_is_asked_again() {
        let mut turns = Turns::new([1, 2].into());
        let mut second = turns.replay(2);
        assert!(turns.wants_ping());
        turns.stir();
        turns.on_idle();
        assert!(!has_come(&mut second));
        idle(&mut turns);
        assert!(has_come(&mut second));
    }
}
