//! What a definition must satisfy, whether it is for a template or a live actor.

use fabric_api::text::{clip, word};
use fabric_api::{ActorDefinition, Result, Runner, bail};

use crate::dispatch::Call;
use crate::mesh::check_topic;

const NAME_BYTES: usize = 60;
const MAX_TOPICS: usize = 64;
const MAX_REQUIREMENTS: usize = 128;

/// Refuses a definition that cannot work, and spells out the defaults of one that can.
pub(super) fn normalize(definition: &mut ActorDefinition) -> Result<()> {
    let ActorDefinition { name, instructions, delivery, topics, events, .. } = definition;
    *name = name.trim().into();
    let well_formed = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _.-".contains(&byte));
    if !well_formed || name.len() > NAME_BYTES {
        bail!(
            Invalid,
            "the actor name {:?} is not valid: use at most {NAME_BYTES} ASCII letters, digits, spaces and `_.-`, \
             with a letter or digit first",
            clip(name, 100)
        );
    }
    if instructions.trim().is_empty() {
        bail!(Invalid, "`instructions` is empty; say what the actor is for");
    }
    if definition.runner == Some(Runner::Veda) {
        bail!(Invalid, "the veda runner keeps no conversation, so it cannot back an actor; use pi, claude or native");
    }
    match (delivery.can_start_main(), definition.trigger_turn) {
        (true, None) => bail!(
            Invalid,
            "{} delivery needs `triggerTurn`: true to start an idle Main, false to wait for its next turn",
            word(delivery)
        ),
        (false, Some(true)) => bail!(
            Invalid,
            "{} delivery never starts Main, so `triggerTurn` cannot be true; use steer or followUp",
            word(delivery)
        ),
        _ => {}
    }
    if topics.len() > MAX_TOPICS || definition.requires.as_ref().is_some_and(|refs| refs.len() > MAX_REQUIREMENTS) {
        bail!(Invalid, "an actor has at most {MAX_TOPICS} `topics` and {MAX_REQUIREMENTS} `requires`; use fewer");
    }
    topics.iter().try_for_each(|topic| check_topic(topic))?;
    drop_repeats(topics);
    drop_repeats(events);
    for requirement in definition.requirements() {
        let reference = requirement.reference;
        if reference.split_once('.').is_none_or(|(provider, action)| provider.is_empty() || action.is_empty()) {
            bail!(Invalid, "`requires`: `{}` is not a ref; write provider.action", clip(&reference, 100));
        }
    }
    definition.trigger_turn.get_or_insert(false);
    definition.coalesce.get_or_insert(true);
    Ok(())
}

fn drop_repeats<T: Clone + Ord>(items: &mut Vec<T>) {
    let mut seen = std::collections::BTreeSet::new();
    items.retain(|item| seen.insert(item.clone()));
}

/// [`normalize`], and the checks that need the caller's settings or the sandbox.
pub(super) async fn admit(call: &Call, definition: &mut ActorDefinition) -> Result<()> {
    normalize(definition)?;
    call.check_size("actor's definition", definition)?;
    match &definition.valid_while {
        Some(predicate) => call.host.sandbox.check_predicate(&predicate.source).await,
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn normalized(mut options: Value) -> Result<ActorDefinition> {
        for (key, value) in [("name", "a"), ("instructions", "Wait.")] {
            options.as_object_mut().unwrap().entry(key).or_insert(value.into());
        }
        let mut definition = serde_json::from_value(options)?;
        normalize(&mut definition).map(|()| definition)
    }

    #[test]
    fn each_fault_is_named() {
        for (options, cause) in [
            (json!({ "name": "../up" }), "name"),
            (json!({ "name": "n".repeat(61) }), "name"),
            (json!({ "instructions": " " }), "instructions"),
            (json!({ "delivery": "steer" }), "needs `triggerTurn`"),
            (json!({ "delivery": "nextTurn", "triggerTurn": true }), "cannot be true"),
            (json!({ "topics": ["a b"] }), "topic"),
            (json!({ "requires": [{ "ref": "recall" }] }), "not a ref"),
            (json!({ "runner": "veda" }), "veda"),
        ] {
            assert!(normalized(options).unwrap_err().message.contains(cause), "{cause}");
        }
    }

    #[test]
    fn repeats_go_and_defaults_are_spelled_out() {
        let definition = normalized(json!({ "name": " two words ", "topics": ["b", "a", "b"] })).unwrap();
        assert_eq!((definition.name.as_str(), definition.topics.join("")), ("two words", "ba".into()));
        assert_eq!((definition.trigger_turn, definition.coalesce), (Some(false), Some(true)));
    }
}
