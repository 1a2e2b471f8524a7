//! Subscriptions to what happens to another participant.

use super::prelude::*;
use crate::Millis;

specs![Subscribe, Subscriptions, Unsubscribe];

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
pub enum Lifecycle {
    #[serde(rename = "pi.input")]
    Input,
    #[serde(rename = "pi.agent_start")]
    AgentStart,
    #[serde(rename = "pi.agent_end")]
    AgentEnd,
    #[serde(rename = "pi.turn_end")]
    TurnEnd,
    #[serde(rename = "pi.agent_settled")]
    AgentSettled,
    #[serde(rename = "pi.tool_error")]
    ToolError,
    #[serde(rename = "pi.session_compact")]
    SessionCompact,
    #[serde(rename = "run.completed")]
    RunCompleted,
    #[serde(rename = "run.failed")]
    RunFailed,
    #[serde(rename = "run.stopped")]
    RunStopped,
    #[serde(rename = "run.timed_out")]
    RunTimedOut,
    #[serde(rename = "tokens.usage")]
    TokensUsage,
    #[serde(rename = "component.state")]
    ComponentState,
}

impl Lifecycle {
    pub fn of_outcome(status: RunStatus) -> Option<Self> {
        match status {
            RunStatus::Queued | RunStatus::Running => None,
            RunStatus::Completed => Some(Self::RunCompleted),
            RunStatus::Failed => Some(Self::RunFailed),
            RunStatus::Stopped => Some(Self::RunStopped),
            RunStatus::TimedOut => Some(Self::RunTimedOut),
        }
    }
}

/// Has one participant told of another's events from now on, also across restarts.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subscribe {
    /// The source: a live participant, or `"main"`.
    pub from: String,
    pub events: Vec<Lifecycle>,
    /// The target: Main by default.
    pub to: Option<String>,
    /// `steer` or `followUp`.
    pub delivery: DeliverAs,
    /// Whether an event starts an idle Main.
    pub trigger_turn: bool,
    /// Ends the subscription at its first event.
    pub once: Option<bool>,
}
action!(Subscribe, "agents.subscribe", Some(Risk::Agent), Subscription);

/// Lists the project's subscriptions.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Subscriptions {
    pub from: Option<String>,
    pub to: Option<String>,
}
action!(Subscriptions, "agents.subscriptions", Some(Risk::Read), Vec<Subscription>);

/// Ends a subscription.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Unsubscribe {
    pub id: String,
}
action!(Unsubscribe, "agents.unsubscribe", Some(Risk::Agent), Unsubscribed);

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Unsubscribed {
    pub removed: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subscription {
    pub id: String,
    pub from: String,
    pub to: String,
    pub events: Vec<Lifecycle>,
    pub delivery: DeliverAs,
    pub trigger_turn: bool,
    pub once: bool,
    /// The mesh sequence of its last event, or of its start.
    pub after_sequence: i64,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub created_by: Identity,
    pub last_delivered_at: Option<Millis>,
    pub last_event_id: Option<String>,
}

/// What a subscription's target gets as its message's data. It holds nothing of a transcript.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LifecycleEvent {
    pub version: u8,
    pub id: String,
    pub sequence: i64,
    pub event: Lifecycle,
    pub source: LifecycleSource,
    pub occurred_at: Millis,
    pub published_at: Millis,
    pub run_id: Option<String>,
    pub status: Option<RunStatus>,
    pub data: Option<Value>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LifecycleSource {
    pub id: String,
    pub name: String,
    pub kind: ParticipantKind,
    pub root_id: String,
    pub runner: String,
}
