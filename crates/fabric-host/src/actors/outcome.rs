//! What came of a mail, and who hears of it: the history, an asker, the output topic and Main.

use fabric_api::actions::mesh::Publish;
use fabric_api::settings::Settings;
use fabric_api::text::{head, word};
use fabric_api::{
    ActorAction, ActorMessage, Direction, Error, Notice, ResponseMode, Result, RunRecord, RunStatus, bail, error,
};
use fabric_store::{Begun, Ending, StoredActor};
use serde::Deserialize;
use serde_json::{Value, json};

const OUTPUT_TOPIC: &str = "fabric.actor.output";

pub(super) enum Outcome {
    Ran(RunRecord),
    /// `validWhile` dropped it for this reason, before or after its run.
    Stale(String, Option<RunRecord>),
    Unstarted(Error),
}

#[derive(Deserialize)]
struct Directive {
    action: ActorAction,
    message: Option<String>,
    data: Option<Value>,
}

fn directive(record: RunRecord, mode: ResponseMode) -> Result<Directive> {
    let has_text = |text: &String| !text.trim().is_empty();
    let fault = record.error.unwrap_or_else(|| word(&record.handle.status));
    match (record.handle.status, mode) {
        (RunStatus::Completed, ResponseMode::Text) => {
            let message = Some(record.text).filter(has_text);
            let action = if message.is_some() { ActorAction::Message } else { ActorAction::Silent };
            Ok(Directive { action, message, data: None })
        }
        (RunStatus::Completed, ResponseMode::Directive) => {
            let directive = Directive::deserialize(record.value.unwrap_or_default())?;
            let message = directive.message.filter(has_text);
            if directive.action == ActorAction::Message && message.is_none() {
                bail!(Failed, "the directive has the action \"message\" but no `message`");
            }
            Ok(Directive { message, ..directive })
        }
        (RunStatus::TimedOut, _) => bail!(Timeout, "{fault}"),
        _ => bail!(Failed, "{fault}"),
    }
}

impl Outcome {
    pub fn ending(self, begun: &Begun, settings: &Settings) -> Ending {
        let (actor, mode) = (&begun.actor, begun.actor.definition.response_mode);
        let record = match &self {
            Self::Ran(record) | Self::Stale(_, Some(record)) => Some(record),
            _ => None,
        };
        let mut reply = ActorMessage {
            reply_to: Some(begun.letter.id.clone()),
            action: Some(ActorAction::Silent),
            run_id: record.map(|record| record.handle.id.clone()),
            usage: record.map(|record| record.usage),
            access: record.and_then(|record| record.access),
            repeated: begun.cut_off.map(|_| true),
            ..actor.message(Direction::Out, begun.letter.body.source())
        };
        let name = &actor.definition.name;
        let (said, is_excused) = match self {
            Self::Stale(reason, _) => {
                let refusal = Some(error!(Refused, "the work of {name} on this message became stale: {reason}"));
                (reply.stale, reply.reason) = (Some(true), Some(reason));
                return Ending { reply, refusal, notice: None, output: None };
            }
            Self::Unstarted(fault) => (Err(fault), false),
            // A directive actor that fails has stayed silent, which is an answer.
            Self::Ran(record) => (directive(record, mode), mode == ResponseMode::Directive),
        };
        let mut refusal = None;
        match said {
            Ok(Directive { action, message, data }) => {
                (reply.action, reply.text, reply.data) = (Some(action), message, data)
            }
            Err(fault) => {
                reply.error = Some(crate::redact::redact(&fault.message).into());
                refusal = (!is_excused).then(|| fault.context(format_args!("the actor {name} failed")));
            }
        }
        let spoken = reply.text.as_deref().filter(|_| reply.action != Some(ActorAction::Silent));
        let notice = spoken.and_then(|text| notice(actor, &reply, text, settings.executor.max_output_chars));
        let output = spoken.map(|text| output(&reply, text, settings.mesh.max_event_bytes));
        Ending { reply, refusal, notice, output }
    }
}

fn notice(actor: &StoredActor, reply: &ActorMessage, whole: &str, max_chars: usize) -> Option<Notice> {
    let (delivery, trigger_turn) = (actor.definition.delivery, actor.definition.trigger_turn == Some(true));
    let deliver_as = delivery.to_main()?;
    let mut text = head(whole, max_chars).to_owned();
    if text.len() < whole.len() {
        text += &format!("\n\n[This is only the start. agents.messages({{ id: \"{}\" }}) has all of it.]", actor.id);
    }
    let data = reply.data.as_ref().map(|data| bounded(data, max_chars));
    Some(Notice { id: reply.id.clone(), from: actor.identity(), text, data, deliver_as, trigger_turn, held_by: None })
}

fn output(reply: &ActorMessage, text: &str, max_bytes: usize) -> Publish {
    let text = &text[..text.floor_char_boundary(max_bytes / 2)];
    Publish {
        topic: OUTPUT_TOPIC.into(),
        kind: reply.action.as_ref().map(word),
        to: None,
        text: Some(text.into()),
        data: reply.data.as_ref().map(|data| bounded(data, max_bytes - text.len())),
    }
}

/// The value, or if its JSON is longer than `max` bytes, a marked preview.
pub(super) fn bounded(value: &Value, max: usize) -> Value {
    let whole = value.to_string();
    if whole.len() <= max {
        return value.clone();
    }
    json!({ "fabricTruncated": true, "preview": whole[..whole.floor_char_boundary(max / 2)] })
}
