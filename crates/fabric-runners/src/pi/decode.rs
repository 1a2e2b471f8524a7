//! Turns Pi's records into run events. Does no I/O.

use std::collections::VecDeque;
use std::time::Duration;

use fabric_api::Usage;
use serde_json::Value;

use super::wire::{self, EXTENSION, Entry, Message, Record};
use crate::failure::is_rate_limit;
use crate::{Failure, FailureKind, RunEvent, blocks};

/// The id of the command that carries a prompt.
pub const PROMPT_ID: &str = "prompt";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Idle,
    /// A prompt is on its way, so a run that settles now is one that an extension started.
    Prompted,
    Running,
}

#[derive(Default)]
pub struct Decoder {
    pub events: VecDeque<RunEvent>,
    pub phase: Phase,
    pub unread_steering: u64,
    /// Whether a Fabric in the child adds its own children's costs, which their host has already counted.
    pub is_recursive: bool,
    pub used_tools: bool,
    /// Whether Pi may hold something that a next run must not get.
    pub is_spoilt: bool,
    /// Why the latest request failed, if it did.
    failure: Option<Failure>,
}

impl Decoder {
    pub fn decode(&mut self, record: Record) {
        match record {
            Record::Response { id: Some(id), data, error } if id == PROMPT_ID => match error {
                Some(error) => self.give_up(error),
                None if data["disposition"] == "handled" => {
                    self.give_up("one of Pi's extensions took the prompt; pass extensions: false to avoid it".into())
                }
                None => (self.phase, self.failure) = (Phase::Running, None),
            },
            Record::MessageEnd { message } => self.message(message),
            Record::ToolExecutionStart { tool_call_id: id, tool_name: name, args, parent_tool_call_id: None } => {
                self.used_tools = true;
                self.events.push_back(RunEvent::ToolStarted { id, name, args });
            }
            Record::ToolExecutionEnd { tool_call_id: id, result, is_error, parent_tool_call_id: None } => {
                self.events.push_back(RunEvent::ToolEnded { id, output: blocks::text(&result["content"]), is_error });
            }
            Record::AutoRetryStart { delay_ms, error_message: cause } => {
                let (delay, rate_limited) = (Duration::from_millis(delay_ms as u64), is_rate_limit(&cause));
                self.events.push_back(RunEvent::Retrying { cause, delay, rate_limited });
            }
            Record::CompactionEnd { result: Some(result) } => {
                self.spend(&result.usage);
                self.events.push_back(RunEvent::Compacted);
            }
            Record::EntryAppended { entry: Entry { kind: Some(kind), usage } }
                if !self.is_recursive || kind == "cache_warm" =>
            {
                self.spend(&usage);
            }
            // Not `agent_end`: Pi may still retry after that one.
            Record::AgentSettled { aborted } if self.phase == Phase::Running => {
                if aborted {
                    self.give_up("one of Pi's extensions aborted the run".into());
                } else if self.unread_steering == 0 {
                    let outcome = self.failure.take().map_or(Ok(None), Err);
                    self.settle(outcome);
                }
            }
            // Steering that came just too late starts another run, and this is how that fails.
            Record::ExtensionError { event, error, .. } if event == "send_message" && self.unread_steering > 0 => {
                self.give_up(error)
            }
            _ => {}
        }
    }

    fn message(&mut self, message: Message) {
        let Message { role, content, usage, stop_reason, error_message, custom_type, details } = message;
        match (role.as_str(), stop_reason.as_deref()) {
            ("assistant", Some(reason @ ("error" | "aborted"))) => {
                self.spend(&usage);
                self.failure = Some(Failure::of_request(error_message.unwrap_or_else(|| reason.into())));
            }
            ("assistant", _) => {
                self.failure = None;
                self.events.push_back(RunEvent::Reply {
                    text: blocks::text(&content),
                    thinking: blocks::thinking(&content),
                    usage: wire::usage(&usage),
                    calls_tools: blocks::of_type(&content, "toolCall").next().is_some(),
                });
            }
            ("toolResult", _) if !self.is_recursive => self.spend(&usage),
            ("custom", _) if custom_type.as_deref() == Some(EXTENSION) => {
                self.unread_steering = self.unread_steering.saturating_sub(details["read"].as_u64().unwrap_or(1));
                if self.unread_steering == 0 {
                    self.events.push_back(RunEvent::SteeringRead);
                }
            }
            _ => {}
        }
    }

    fn spend(&mut self, reported: &Value) {
        let usage = wire::usage(reported);
        if usage != Usage::default() {
            self.events.push_back(RunEvent::Spent(usage));
        }
    }

    fn give_up(&mut self, message: String) {
        self.fail(Failure { message, kind: FailureKind::Request });
    }

    pub fn fail(&mut self, failure: Failure) {
        (self.is_spoilt, self.unread_steering) = (true, 0);
        self.settle(Err(failure));
    }

    fn settle(&mut self, outcome: Result<Option<Value>, Failure>) {
        self.phase = Phase::Idle;
        self.events.push_back(RunEvent::Settled(outcome));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ACCEPTED: &str =
        r#"{"id":"prompt","type":"response","command":"prompt","success":true,"data":{"disposition":"started"}}"#;
    const REFUSED: &str = r#"{"type":"message_end","message":{"role":"assistant","content":[],"usage":{"input":0,"output":0,"cost":{"total":0}},"stopReason":"error","errorMessage":"429: slow down"}}"#;
    const RETRY: &str =
        r#"{"type":"auto_retry_start","attempt":1,"maxAttempts":3,"delayMs":2000,"errorMessage":"429: slow down"}"#;
    const ANSWER: &str = r#"{"type":"message_end","message":{"role":"assistant","content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":"done"}],"usage":{"input":100,"output":10,"cacheRead":3,"cacheWrite":4,"cost":{"total":0.11}},"stopReason":"stop"}}"#;
    const STEERED: &str = r#"{"type":"message_end","message":{"role":"custom","customType":"fabric-child","content":"a\n\nb","details":{"read":2}}}"#;
    const COMPACTED: &str = r#"{"type":"compaction_end","reason":"threshold","result":{"summary":"s","usage":{"input":7,"cost":{"total":0.5}}},"aborted":false}"#;
    const NESTED: &str = r#"{"type":"entry_appended","entry":{"type":"usage","kind":"agents","usage":{"input":7,"cost":{"total":0.5}}}}"#;
    const SETTLED: &str = r#"{"type":"agent_settled","aborted":false}"#;

    fn decode(decoder: Decoder, lines: &[&str]) -> Vec<RunEvent> {
        let mut decoder = Decoder { phase: Phase::Prompted, ..decoder };
        lines.iter().for_each(|line| decoder.decode(serde_json::from_str(line).unwrap()));
        decoder.events.into()
    }

    fn answer() -> RunEvent {
        let usage = Usage { input: 100, output: 10, cache_read: 3, cache_write: 4, cost: 0.11 };
        RunEvent::Reply { text: "done".into(), thinking: Some("hm".into()), usage, calls_tools: false }
    }

    #[test]
    fn an_error_fails_the_run_unless_a_retry_cures_it() {
        let cause = String::from("429: slow down");
        let retrying = RunEvent::Retrying { cause: cause.clone(), delay: Duration::from_secs(2), rate_limited: true };
        let cured = decode(Decoder::default(), &[ACCEPTED, REFUSED, RETRY, ANSWER, SETTLED]);
        assert_eq!(cured, [retrying, answer(), RunEvent::Settled(Ok(None))]);
        let failure = Failure { message: cause, kind: FailureKind::RateLimited(None) };
        assert_eq!(decode(Decoder::default(), &[ACCEPTED, REFUSED, SETTLED]), [RunEvent::Settled(Err(failure))]);
    }

    #[test]
    fn it_settles_only_after_its_own_prompt_and_all_steering() {
        let steered = Decoder { unread_steering: 2, ..Decoder::default() };
        let events = decode(steered, &[SETTLED, ACCEPTED, ANSWER, SETTLED, STEERED, ANSWER, SETTLED]);
        assert_eq!(events, [answer(), RunEvent::SteeringRead, answer(), RunEvent::Settled(Ok(None))]);
    }

    #[test]
    fn damaged_records_give_sound_costs() {
        crate::fuzz::streams(&[ACCEPTED, REFUSED, RETRY, ANSWER, STEERED, COMPACTED, NESTED, SETTLED], |records| {
            let mut decoder = Decoder::default();
            records.into_iter().for_each(|record| decoder.decode(record));
            decoder.events.into()
        });
    }

    #[test]
    fn use_outside_replies_counts_once() {
        let spent = RunEvent::Spent(Usage { input: 7, cost: 0.5, ..Usage::default() });
        assert_eq!(decode(Decoder::default(), &[NESTED]), std::slice::from_ref(&spent));
        let recursive = Decoder { is_recursive: true, ..Decoder::default() };
        assert_eq!(decode(recursive, &[NESTED, COMPACTED]), [spent, RunEvent::Compacted]);
    }
}
