use super::prelude::*;

/// A line of a run's log, the same for every runner.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct LogEntry {
    pub at: Millis,
    #[serde(flatten)]
    pub event: LogEvent,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum LogEvent {
    User { text: String },
    Assistant { text: String, thinking: Option<String>, usage: Usage },
    ToolCall { id: String, name: String, args: Value },
    ToolResult { id: String, output: String, is_error: bool },
    Notice { text: String },
    End { status: RunStatus, error: Option<String> },
}

/// The event as plain lines for a terminal, with long tool calls and results shortened.
impl std::fmt::Display for LogEvent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use crate::text::{clip, printable, word};
        let text = match self {
            Self::User { text } => format!("> {}", text.trim_end().replace('\n', "\n> ")),
            Self::Assistant { text, .. } if text.is_empty() => return Ok(()),
            Self::Assistant { text, .. } => text.trim_end().into(),
            Self::ToolCall { name, args, .. } => format!("→ {name} {}", clip(&args.to_string(), 300)),
            Self::ToolResult { output, is_error, .. } => {
                format!("{} {}", if *is_error { "✗" } else { "←" }, clip(output.trim_end(), 600).replace('\n', "\n  "))
            }
            Self::Notice { text } => format!("[{text}]"),
            Self::End { status, error: None } => format!("[{}]", word(status)),
            Self::End { status, error: Some(error) } => format!("[{}: {error}]", word(status)),
        };
        writeln!(f, "{}", printable(&text))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct LogLine {
    /// Where the line starts in the file, in bytes.
    pub offset: u64,
    pub raw: String,
    pub parsed: Option<Value>,
}

impl std::fmt::Display for LogLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match serde_json::from_str::<LogEntry>(&self.raw) {
            Ok(entry) => entry.event.fmt(f),
            Err(_) => writeln!(f, "{}", self.raw),
        }
    }
}

/// Lines of a log, oldest first.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LogPage {
    pub events: Vec<LogLine>,
    pub has_more: bool,
    /// The cursor of the next older page.
    pub before: Option<u64>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunLog {
    pub id: String,
    pub run_directory: String,
    pub log_file: String,
    pub status: RunRecord,
    #[serde(flatten)]
    pub page: LogPage,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(untagged)]
pub enum LogView {
    Run(Box<RunLog>),
    Actor(Box<ActorLog>),
}

impl LogView {
    pub fn lines(&self) -> &[LogLine] {
        match self {
            Self::Run(log) => &log.page.events,
            Self::Actor(log) => log.run.as_ref().map_or(&log.session, |run| &run.page.events),
        }
    }

    /// Whether it will get no more lines.
    pub fn has_ended(&self) -> bool {
        match self {
            Self::Run(log) => log.status.handle.status.has_ended(),
            Self::Actor(log) => log.stopped,
        }
    }
}
