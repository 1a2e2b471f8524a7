//! Turns Claude Code's records into run events and the records to send back. Does no I/O.
//!
//! - Claude calls a hook before it goes on from tool results. Steering is sent there, as one message, and a metered
//!   child waits there.
//! - Claude prices only the session as a whole, so replies carry tokens and their cost follows as `Spent`.

use std::collections::VecDeque;
use std::time::Duration;

use fabric_api::{CLAUDE_PREFIX, Usage, now};
use serde_json::{Value, json};

use super::schema::WRAPPER;
use super::wire::{self, Record};
use crate::{Content, Failure, FailureKind, RunEvent, blocks};

/// The tool through which Claude gives an answer that has a schema.
pub const STRUCTURED_OUTPUT: &str = "StructuredOutput";
const USAGE_ID: &str = "usage";

#[derive(Default)]
pub struct Decoder {
    pub events: VecDeque<RunEvent>,
    /// To be sent only once every event has been taken, since that is the host's leave for another request.
    pub outgoing: Vec<Value>,
    pub is_busy: bool,
    pub used_tools: bool,
    pub session_id: Option<String>,
    /// Whether the model has replied, after which Claude has a session worth resuming.
    pub has_replied: bool,
    metered: bool,
    unwraps_value: bool,
    /// The session's use that has been reported, or that earlier launches had.
    counted: Usage,
    reply: Option<Reply>,
    steering: Vec<String>,
    /// Whether steering has been sent that Claude has yet to take up.
    is_steering: bool,
    /// The hook in which Claude waits for our answer.
    hook: Option<Value>,
    usage_requests: u32,
    /// The call that gives the structured answer. If it succeeds, no request follows it.
    answer_call: Option<String>,
    /// Whether Claude has told the model to go on after it had stopped.
    was_reminded: bool,
    limit_lifts: Option<Duration>,
}

#[derive(Default)]
struct Reply {
    id: Value,
    is_streaming: bool,
    blocks: Vec<Value>,
    usage: Usage,
    /// Tools can end while the message that called them still streams.
    ended_tools: Vec<RunEvent>,
}

impl Decoder {
    /// `counted` is what a resumed session had already used.
    pub fn new(metered: bool, unwraps_value: bool, counted: Usage) -> Self {
        Self { metered, unwraps_value, counted, ..Self::default() }
    }

    /// The hooks to register.
    pub fn hooks(metered: bool) -> Value {
        const PATIENT_SECONDS: u32 = 7 * 24 * 3600;
        let names: &[&str] = if metered { &["PostToolBatch", "PreCompact", "Stop"] } else { &["PostToolBatch"] };
        names.iter().map(|name| (*name, json!([{"hookCallbackIds": [name], "timeout": PATIENT_SECONDS}]))).collect()
    }

    pub fn prompt(&mut self, content: Content) {
        self.is_busy = true;
        self.outgoing.push(wire::user_message(content));
    }

    pub fn steer(&mut self, text: String) {
        self.steering.push(text);
    }

    pub fn decode(&mut self, record: Record) {
        match record {
            Record::System(notice) => self.notice(&notice),
            Record::StreamEvent { event } => match (event["type"].as_str(), &mut self.reply) {
                (Some("message_start"), _) => self.reply_of(&event["message"]).is_streaming = true,
                (Some("message_delta"), Some(reply)) => wire::update_usage(&mut reply.usage, &event["usage"]),
                (Some("message_stop"), _) => self.end_reply(),
                _ => {}
            },
            // Claude words its own errors as a model's messages.
            Record::Assistant { message } if message["model"] != "<synthetic>" => {
                let blocks = message["content"].as_array().cloned().unwrap_or_default();
                self.reply_of(&message).blocks.extend(blocks);
            }
            Record::User { is_synthetic: true, .. } => self.was_reminded = true,
            Record::User { message, .. } => self.tool_results(&message["content"]),
            Record::CommandLifecycle { state } if self.is_steering => match state.as_str() {
                "queued" => self.release_hook(),
                "started" => {
                    self.is_steering = false;
                    if self.steering.is_empty() {
                        self.events.push_back(RunEvent::SteeringRead);
                    }
                }
                _ => {}
            },
            Record::RateLimitEvent { rate_limit_info: limit } => {
                let lifts_at = limit["resetsAt"].as_f64().filter(|_| limit["status"] == "rejected");
                self.limit_lifts = lifts_at.and_then(|at| Duration::try_from_secs_f64(at - now() as f64 / 1e3).ok());
            }
            Record::ControlRequest { request_id, request } => self.called(request_id, &request),
            Record::ControlResponse { response } if response["request_id"] == USAGE_ID => {
                // Its tokens may belong to a reply that is still to come.
                self.count(Usage { cost: wire::session_totals(&response["response"]).cost, ..Usage::default() });
                self.usage_requests = self.usage_requests.saturating_sub(1);
                if self.usage_requests == 0 && self.metered && self.hook.is_some() && !self.is_steering {
                    self.go_on();
                }
            }
            Record::Result(result) => self.result(result),
            _ => {}
        }
    }

    fn notice(&mut self, notice: &Value) {
        let text = |name: &str| notice[name].as_str().map(str::to_owned);
        match notice["subtype"].as_str() {
            Some("init") => {
                self.session_id = text("session_id");
                let model = text("model").map(|model| format!("{CLAUDE_PREFIX}{model}"));
                self.events.push_back(RunEvent::Identified { session_id: self.session_id.clone(), model });
            }
            Some("api_retry") => self.events.push_back(RunEvent::Retrying {
                cause: match (notice["error_status"].as_u64(), text("error").unwrap_or_default()) {
                    (Some(status), error) => format!("{status} {error}"),
                    (None, error) => error,
                },
                delay: Duration::from_millis(notice["retry_delay_ms"].as_f64().unwrap_or_default() as u64),
                rate_limited: notice["error_status"] == 429,
            }),
            Some("compact_boundary") => self.events.push_back(RunEvent::Compacted),
            _ => {}
        }
    }

    fn reply_of(&mut self, message: &Value) -> &mut Reply {
        if self.reply.as_ref().is_some_and(|reply| reply.id != message["id"]) {
            self.end_reply();
        }
        let reply = self.reply.get_or_insert_with(|| Reply { id: message["id"].clone(), ..Reply::default() });
        wire::update_usage(&mut reply.usage, &message["usage"]);
        reply
    }

    fn end_reply(&mut self) {
        let Some(Reply { blocks, usage, ended_tools, .. }) = self.reply.take() else { return };
        let content = Value::Array(blocks);
        let calls: Vec<&Value> = blocks::of_type(&content, "tool_use").collect();
        let calls_tools = calls.iter().any(|call| call["name"] != STRUCTURED_OUTPUT);
        (self.has_replied, self.was_reminded, self.answer_call) = (true, false, None);
        self.used_tools |= calls_tools;
        self.counted += usage;
        let (text, thinking) = (blocks::text(&content), blocks::thinking(&content));
        self.events.push_back(RunEvent::Reply { text, thinking, usage, calls_tools });
        for call in calls {
            let [id, name] = ["id", "name"].map(|key| call[key].as_str().unwrap_or_default().to_owned());
            if name == STRUCTURED_OUTPUT {
                self.answer_call = Some(id.clone());
            }
            self.events.push_back(RunEvent::ToolStarted { id, name, args: call["input"].clone() });
        }
        ended_tools.into_iter().for_each(|ended| self.end_tool(ended));
        // A run that is stopped during its tools gets no result to tell its cost.
        if calls_tools && self.usage_requests == 0 {
            self.ask_usage();
        }
    }

    fn tool_results(&mut self, content: &Value) {
        for result in blocks::of_type(content, "tool_result") {
            let ended = RunEvent::ToolEnded {
                id: result["tool_use_id"].as_str().unwrap_or_default().into(),
                output: blocks::text(&result["content"]),
                is_error: result["is_error"] == true,
            };
            match &mut self.reply {
                Some(reply) if reply.is_streaming => reply.ended_tools.push(ended),
                _ => {
                    self.end_reply();
                    self.end_tool(ended);
                }
            }
        }
    }

    fn end_tool(&mut self, ended: RunEvent) {
        if let RunEvent::ToolEnded { id, is_error: true, .. } = &ended {
            self.answer_call.take_if(|call| call == id);
        }
        self.events.push_back(ended);
    }

    fn called(&mut self, request_id: Value, request: &Value) {
        if request["subtype"] != "hook_callback" {
            let refusal = json!({"subtype": "error", "request_id": request_id, "error": "nobody is here to answer"});
            return self.outgoing.push(json!({"type": "control_response", "response": refusal}));
        }
        self.end_reply();
        self.release_hook();
        self.hook = Some(request_id);
        let leads_to_request = match request["callback_id"].as_str() {
            Some("PostToolBatch") => self.answer_call.is_none(),
            Some("Stop") => self.was_reminded,
            _ => true,
        };
        match (leads_to_request, self.metered) {
            (false, _) => self.release_hook(),
            (true, true) => self.ask_usage(),
            (true, false) => self.go_on(),
        }
    }

    fn ask_usage(&mut self) {
        self.usage_requests += 1;
        self.outgoing.push(wire::control(USAGE_ID, wire::usage_request()));
    }

    /// Lets Claude make its next request. Steering goes first, and the hook is released once that is queued.
    fn go_on(&mut self) {
        if self.metered {
            self.events.push_back(RunEvent::WantsRequest);
        }
        if self.steering.is_empty() || self.is_steering {
            return self.release_hook();
        }
        self.is_steering = true;
        self.outgoing.push(wire::user_message(std::mem::take(&mut self.steering).join("\n\n").into()));
    }

    fn release_hook(&mut self) {
        if let Some(request_id) = self.hook.take() {
            let answer = json!({"subtype": "success", "request_id": request_id, "response": {}});
            self.outgoing.push(json!({"type": "control_response", "response": answer}));
        }
    }

    /// Reports whatever the session's totals have beyond what is counted.
    fn count(&mut self, totals: Usage) {
        let more = Usage {
            input: totals.input.saturating_sub(self.counted.input),
            output: totals.output.saturating_sub(self.counted.output),
            cache_read: totals.cache_read.saturating_sub(self.counted.cache_read),
            cache_write: totals.cache_write.saturating_sub(self.counted.cache_write),
            cost: (totals.cost - self.counted.cost).max(0.0),
        };
        if more != Usage::default() {
            self.counted += more;
            self.events.push_back(RunEvent::Spent(more));
        }
    }

    fn result(&mut self, mut result: Value) {
        self.end_reply();
        self.count(wire::totals(&result["modelUsage"], &result["total_cost_usd"]));
        if self.is_steering {
            // Claude gives it a turn of its own.
        } else if result["is_error"] == true {
            let mut failure = Failure::of_request(error_text(&result));
            match result["api_error_status"].as_u64() {
                Some(429) => failure.kind = FailureKind::RateLimited(self.limit_lifts.take()),
                Some(400 | 422) => failure.kind = FailureKind::Refused,
                _ => {}
            }
            self.settle(Err(failure));
        } else if self.steering.is_empty() {
            let value = result.get_mut("structured_output");
            let value = if self.unwraps_value { value.and_then(|value| value.get_mut(WRAPPER)) } else { value };
            self.settle(Ok(value.map(Value::take)));
        } else {
            self.go_on();
        }
    }

    pub fn settle(&mut self, outcome: Result<Option<Value>, Failure>) {
        self.end_reply();
        self.is_busy = false;
        self.steering.clear();
        self.events.push_back(RunEvent::Settled(outcome));
    }
}

/// Why a result is an error. Its `subtype` says "success" for an error of the API.
pub fn error_text(result: &Value) -> String {
    let listed = result["errors"].as_array().into_iter().flatten();
    let causes: Vec<&str> = listed.chain([&result["result"]]).filter_map(Value::as_str).collect();
    if causes.is_empty() { format!("Claude Code stopped with {}", result["subtype"]) } else { causes.join("; ") }
}

#[cfg(test)]
#[path = "decode_tests.rs"]
mod tests;
