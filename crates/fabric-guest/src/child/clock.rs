//! A program's time and chance: the clock and random numbers that a resume repeats.

use std::collections::VecDeque;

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
