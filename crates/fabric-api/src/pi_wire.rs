//! What the Pi extension and its host say to each other, one [`Frame`] to a line.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::actions::pi::Envelope;
use crate::{CallTrace, DeliverAs, Image, ScreenInput, Thinking, Usage};

/// The `customType` of the messages that carry notices to Main.
pub const NOTICE_TYPE: &str = "fabric";

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct Frame<Body> {
    pub kind: FrameKind,
    /// Chosen by the side that makes the request. A request with id 0 gets no answer.
    pub id: u64,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FrameKind {
    Request,
    Reply,
    /// Its body is the error's text.
    Failure,
    /// Asks the other side to end a request early.
    Cancel,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FromPi {
    /// The first request.
    Start(Start),
    /// Pi has loaded its extensions again, and the host lives on.
    Reloaded,
    State(MainState),
    Tools(ToolList),
    Event(SessionEvent),
    /// The reply is the handler's result, or null.
    Hook {
        name: String,
        payload: Value,
        aborted: bool,
    },
    /// A run is about to start. The reply is a `Preparation`.
    Prepare,
    /// A call of `fabric_exec`. The reply is an `ExecResult`.
    Exec {
        call_id: String,
        arguments: Value,
    },
    /// What follows `/fabric`.
    Command {
        line: String,
    },
    /// For the open dashboard.
    Screen {
        input: ScreenInput,
    },
    /// The reply is a list of `Completion`.
    Complete {
        line: String,
    },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    pub cwd: String,
    pub session_id: String,
    /// The reason of Pi's `session_start`; absent when a host is started in place of one that died.
    pub reason: Option<String>,
    pub has_ui: bool,
    /// Whether Pi runs in a terminal, where it can show components.
    pub has_screen: bool,
    /// `isProjectTrusted()`, which is also true when Pi had nothing to ask about.
    pub trusted: bool,
    /// Whether Pi was started with `--approve`.
    pub approved: bool,
    /// Whether Pi was started with a flag that limits its tools.
    pub limits_tools: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct SessionEvent {
    /// One of Pi's event names, or `tool_error`.
    pub name: String,
    pub payload: Value,
    /// Where the conversation stood, in the front end's own terms. It may have gone on by the time that this is read.
    pub position: Option<String>,
    pub idle: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MainState {
    pub idle: bool,
    /// Whether a person cut the last run short.
    pub interrupted: bool,
    pub pending_messages: bool,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct ToolList {
    pub tools: Vec<SessionTool>,
    /// The namespaces, such as `mcp__docs`, whose tools are still to come.
    pub pending: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct SessionTool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub exposure: String,
    pub active: bool,
}

impl SessionTool {
    /// Whether another tool can call it.
    pub fn is_callable(&self) -> bool {
        matches!(self.exposure.as_str(), "codemode" | "deferred") || self.exposure == "direct" && self.active
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, JsonSchema, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ToPi {
    /// Replaces the events that Pi reports, and those for which it waits.
    Listen {
        events: Vec<String>,
        hooks: Vec<String>,
    },
    /// Redraws the card of a running `fabric_exec` call.
    Progress {
        call_id: String,
        details: ExecDetails,
    },
    /// Replaces the lines above the editor.
    Widget {
        lines: Vec<CardLine>,
    },
    /// Covers the screen until this request is cancelled.
    OpenDashboard,
    /// Each line has ANSI styles, and is as wide as the screen.
    DrawDashboard {
        lines: Vec<String>,
    },
    /// Runs a tool within a `fabric_exec` call. The reply is a `ToolOutcome`.
    ExecuteTool {
        call_id: String,
        name: String,
        arguments: Value,
    },
    /// Waits for pending namespaces, and sends the tools again.
    AwaitTools {
        namespaces: Vec<String>,
    },
    SendMessage {
        message: CustomMessage,
        deliver_as: DeliverAs,
        trigger_turn: bool,
    },
    /// Acts as if the person had typed `text`.
    SendUserMessage {
        text: String,
    },
    /// The reply is a `Recorded`.
    FindNotices {
        custom_type: String,
        ids: Vec<String>,
    },
    /// The reply is the choice, or null.
    Select {
        title: String,
        choices: Vec<String>,
    },
    /// The reply is the text, or null.
    Input {
        title: String,
    },
    Notify {
        text: String,
        level: NotifyLevel,
    },
    /// The reply is a list of `Model`.
    Models,
    /// `key` is `provider/id`.
    SetModel {
        key: String,
    },
    SetThinking {
        level: Thinking,
    },
    AppendUsage {
        usage: Usage,
    },
    /// Keeps data in the session file, unseen by the model.
    AppendEntry {
        custom_type: String,
        data: Value,
    },
    /// The reply is the entries of the session's branch, oldest first: all, or the `last` ones that are messages.
    Branch {
        last: Option<usize>,
        /// An event's `position`, past which nothing is given.
        until: Option<String>,
    },
    /// The reply is a `Position`.
    Position,
    /// The reply is a `ModelFamily`.
    ModelFamily {
        key: String,
    },
    /// Replies once Pi has compacted the session: with the `given` summary, else with one that its model writes.
    Compact {
        instructions: Option<String>,
        given: Option<GivenSummary>,
    },
}

/// Where Main's session stands.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    /// Absent for a session that is kept in memory.
    pub file: Option<String>,
    pub leaf_id: Option<String>,
    pub model: Option<String>,
    pub thinking: Thinking,
    /// How much of the newest history a compaction keeps, if Pi's settings say.
    pub keep_recent_tokens: Option<usize>,
}

/// What decides whether a model can take another's thinking.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct ModelFamily {
    pub provider: String,
    pub api: String,
    pub id: String,
    pub reasoning: bool,
}

#[derive(Clone, Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GivenSummary {
    pub summary: String,
    pub first_kept_entry_id: String,
}

#[derive(Clone, Copy, Debug, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NotifyLevel {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CustomMessage {
    pub custom_type: String,
    pub content: String,
    pub display: bool,
    pub details: Value,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Recorded {
    /// Those of the ids that a message in the session has in its `details.ids`.
    pub ids: Vec<String>,
    pub idle: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolOutcome {
    /// Text and image blocks.
    pub content: Vec<Value>,
    pub details: Value,
    pub structured_content: Value,
    pub is_error: bool,
}

impl ToolOutcome {
    pub fn text(&self) -> String {
        self.content.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
    }

    pub fn envelope(self) -> Envelope {
        Envelope { ok: true, output: self.text(), details: self.details, ..Envelope::default() }
    }
}

/// What the model is to see in the run that is starting.
#[skip_serializing_none]
#[derive(Debug, Default, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preparation {
    /// Whether a tool is hidden from the model, by name.
    pub hidden: BTreeMap<String, bool>,
    /// The same for every tool that `hidden` does not name.
    pub hides_others: bool,
    /// Tools to activate or deactivate.
    pub active: BTreeMap<String, bool>,
    /// Fabric's section of the system prompt.
    pub section: Option<String>,
    pub guidance: Option<String>,
}

#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecResult {
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
    pub details: ExecDetails,
}

/// What the session keeps beside a result. The model never sees it.
#[derive(Clone, Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecDetails {
    pub program_id: String,
    pub card: Vec<CardLine>,
    /// The newest calls, out of `callCount`.
    pub calls: Vec<CallTrace>,
    pub call_count: u64,
}

#[derive(Clone, Debug, JsonSchema, PartialEq, Serialize)]
pub struct CardLine {
    pub text: String,
    pub tone: Tone,
    /// Whether only an expanded card shows it.
    pub detail: bool,
}

/// A colour of Pi's theme.
#[derive(Clone, Copy, Debug, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Accent,
    Text,
    Muted,
    Error,
}

#[derive(Debug, JsonSchema, Serialize)]
pub struct Completion {
    /// Replaces all that follows `/fabric`.
    pub value: String,
    pub label: String,
    pub description: String,
}
