//! A program's timers. One that fired in an earlier attempt fires when the host says, so that a race ends as it did.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::wire::Tick;

#[derive(Default)]
pub struct Timers {
    pub recorded: HashSet<Tick>,
    counts: HashMap<u32, u32>,
    queue: BTreeSet<(Instant, u32)>,
    waiting: HashMap<u32, (Instant, Tick)>,
    held: HashMap<u32, (Instant, Tick)>,
}

impl Timers {
    /// Gives the tick that the host has to release, if it is a recorded one.
    pub fn set(&mut self, id: u32, delay_ms: u32) -> Option<Tick> {
        let count = self.counts.entry(delay_ms).or_default();
        let tick = (delay_ms, std::mem::replace(count, count.saturating_add(1)));
        let due = Instant::now() + Duration::from_millis(delay_ms.into());
        if self.recorded.remove(&tick) {
            self.held.insert(id, (due, tick));
            return Some(tick);
        }
        self.wait(id, due, tick);
        None
    }

    fn wait(&mut self, id: u32, due: Instant, tick: Tick) {
        self.queue.insert((due, id));
        self.waiting.insert(id, (due, tick));
    }

    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    /// Takes the host's word on a held timer. `false` if `id` names none.
    pub fn release(&mut self, id: u32, waits_on: bool) -> bool {
        let Some((due, tick)) = self.held.remove(&id) else { return false };
        if waits_on {
            self.wait(id, due, tick);
        }
        true
    }

    pub fn clear(&mut self, id: u32) -> Option<Tick> {
        self.held.remove(&id);
        let (due, tick) = self.waiting.remove(&id)?;
        self.queue.remove(&(due, id));
        Some(tick)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.queue.first().map(|(due, _)| *due)
    }

    pub fn pop_due(&mut self) -> Option<(u32, Tick)> {
        let &(_, id) = self.queue.first().filter(|(due, _)| *due <= Instant::now())?;
        Some((id, self.clear(id)?))
    }
}
