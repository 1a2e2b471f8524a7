//! Damaged protocol records, for the decoders' tests.

use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::RunEvent;
use crate::lines::Lines;

/// Gives `decode` many seeded streams of `samples`, shuffled and damaged, and checks the events that it makes of each.
pub fn streams<T: DeserializeOwned>(samples: &[&str], decode: impl Fn(Vec<T>) -> Vec<RunEvent>) {
    let cases = std::env::var("FUZZ_CASES").map_or(500, |cases| cases.parse().unwrap());
    let mut settled = 0;
    for seed in 0..cases {
        let (mut random, mut lines, mut records) = (Rng::with_seed(seed), Lines::new(&[]), Vec::new());
        for _ in 0..20 {
            let mut record = serde_json::from_str(random.choice(samples).unwrap()).unwrap();
            damage(&mut record, &mut random);
            let mut bytes = record.to_string().into_bytes();
            if random.u8(..10) == 0 {
                let at = random.usize(..bytes.len());
                bytes[at] = random.u8(..);
            }
            lines.space().extend(bytes.iter().chain(b"\n"));
            records.extend(lines.next().ok().flatten());
        }
        for event in decode(records) {
            match event {
                RunEvent::Spent(usage) | RunEvent::Reply { usage, .. } => {
                    assert!(usage.cost >= 0.0 && usage.cost.is_finite(), "seed {seed} costs {}", usage.cost);
                }
                RunEvent::Settled(_) => settled += 1,
                _ => {}
            }
        }
    }
    assert!(settled > cases / 4, "only {settled} of {cases} streams reached an end");
}

fn damage(value: &mut Value, random: &mut Rng) {
    match value {
        _ if random.u8(..20) == 0 => {
            let odd = json!([null, true, "", "é", -1, 0.5, u32::MAX, 1e30, [], {}, [null], [{ "type": "text" }]]);
            *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| damage(item, random)),
        Value::Object(fields) => fields.values_mut().for_each(|field| damage(field, random)),
        _ => {}
    }
}
