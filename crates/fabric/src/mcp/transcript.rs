//! What Claude Code's hooks show of its conversation, as the messages that actors know from Pi.

use std::collections::{HashSet, VecDeque};

use serde_json::{Value, json};

#[derive(Default)]
pub struct Transcript {
    messages: VecDeque<Value>,
    /// How many messages came before those.
    dropped: usize,
    /// The calls of the current batch that have failed.
    failed: HashSet<String>,
}

fn blocks(content: &Value) -> Value {
    match content {
        Value::Null => json!([]),
        Value::Array(_) => content.clone(),
        Value::String(text) => json!([{ "type": "text", "text": text }]),
        other => json!([{ "type": "text", "text": other.to_string() }]),
    }
}

pub fn tool_name(call: &Value) -> &str {
    call["tool_name"].as_str().unwrap_or_default().trim_start_matches("mcp__fabric__")
}

impl Transcript {
    pub fn position(&self) -> String {
        (self.dropped + self.messages.len()).to_string()
    }

    pub fn recent(&self, count: usize, until: Option<&str>) -> Vec<Value> {
        let until = until.and_then(|position| position.parse::<usize>().ok());
        let end = until.map_or(self.messages.len(), |position| position.saturating_sub(self.dropped));
        self.messages.range(end.saturating_sub(count)..end).cloned().collect()
    }

    pub fn keep_last(&mut self, count: usize) {
        self.dropped += self.messages.drain(..self.messages.len().saturating_sub(count)).len();
    }

    pub fn prompt(&mut self, text: &Value) {
        self.messages.push_back(json!({ "role": "user", "content": blocks(text) }));
    }

    /// Gives the payload of `tool_error`.
    pub fn failure(&mut self, call: &Value) -> Value {
        self.failed.insert(call["tool_use_id"].to_string());
        let (id, args, result) =
            (&call["tool_use_id"], &call["tool_input"], json!({ "content": blocks(&call["error"]) }));
        json!({ "toolCallId": id, "toolName": tool_name(call), "args": args, "result": result, "isError": true })
    }

    /// Gives the payload of `turn_end`.
    pub fn batch(&mut self, calls: &[Value]) -> Value {
        let failed = std::mem::take(&mut self.failed);
        let halves = |call: &Value| {
            let (id, name, content) = (&call["tool_use_id"], tool_name(call), blocks(&call["tool_response"]));
            let is_error = failed.contains(&id.to_string());
            (
                json!({ "type": "toolCall", "id": id, "name": name, "arguments": call["tool_input"] }),
                json!({ "role": "toolResult", "toolCallId": id, "toolName": name, "content": content, "isError": is_error }),
            )
        };
        let (asked, results): (Vec<Value>, Vec<Value>) = calls.iter().map(halves).unzip();
        self.turn(asked.into(), results)
    }

    /// Gives the payload of `turn_end`.
    pub fn reply(&mut self, text: &Value) -> Value {
        self.turn(blocks(text), Vec::new())
    }

    fn turn(&mut self, content: Value, results: Vec<Value>) -> Value {
        let message = json!({ "role": "assistant", "content": content });
        let payload = json!({ "message": message, "toolResults": results });
        self.messages.extend([message].into_iter().chain(results));
        payload
    }
}
