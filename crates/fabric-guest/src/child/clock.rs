//! A program's time and chance: the clock and random numbers that a resume repeats, and timers.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use fabric_api::Millis;

use crate::wire::Reading;

#[derive(Default)]
pub struct Clock {
    pub to_replay: VecDeque<Reading>,
    pub unreported: Vec<Reading>,
}

impl Clock {
    pub fn read(&mut self) -> Millis {
        while let Some(reading) = self.to_replay.front_mut() {
            if reading.count > 0 {
                reading.count -= 1;
                return reading.at;
            }
            self.to_replay.pop_front();
        }
        let at = fabric_api::now();
        match self.unreported.last_mut() {
            Some(last) if last.at == at => last.count += 1,
            _ => self.unreported.push(Reading { at, count: 1 }),
        }
        at
    }
}

/// SplitMix64. A stored seed must give the same numbers after an upgrade, which no library promises.
#[derive(Default)]
pub struct Random(pub u64);

impl Random {
    pub fn draw(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1_u64 << 53) as f64
    }
}

#[derive(Default)]
pub struct Timers {
    queue: BTreeSet<(Instant, u32)>,
    due: HashMap<u32, Instant>,
}

impl Timers {
    pub fn set(&mut self, id: u32, delay_ms: f64) {
        let due = Instant::now() + Duration::from_millis((delay_ms as u32).into());
        self.queue.insert((due, id));
        self.due.insert(id, due);
    }

    pub fn clear(&mut self, id: u32) {
        if let Some(due) = self.due.remove(&id) {
            self.queue.remove(&(due, id));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.queue.first().map(|(due, _)| *due)
    }

    pub fn pop_due(&mut self) -> Option<u32> {
        let &(_, id) = self.queue.first().filter(|(due, _)| *due <= Instant::now())?;
        self.clear(id);
        Some(id)
    }
}
