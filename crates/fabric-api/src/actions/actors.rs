//! Persistent actors, and the templates that they can be made from.

use super::prelude::*;

specs![
    Create,
    Ask,
    Tell,
    Actors,
    Inspect,
    Messages,
    ClearMessages,
    Remove,
    SetModel,
    SetThinking,
    SetTools,
    SetEvents,
    SetInstructions,
    SetDeliveryPolicy,
    Import,
    Export,
];

/// `project` means a live actor, and `global` a template in the user's library.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Registry {
    #[default]
    Project,
    Global,
}

/// Makes an actor: a named agent that keeps its context and works through a mailbox, one message at a time.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "ActorRequest")]
pub struct Create {
    #[serde(flatten)]
    pub definition: ActorDefinition,
    #[serde(default)]
    pub scope: Registry,
}
action!(Create, "agents.create", Some(Risk::Agent), ActorOrTemplate);

/// Sends an actor a message, and waits for its reply.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Ask {
    /// An actor's name, its id, or a unique start of that.
    pub id: String,
    pub message: String,
    pub data: Option<Value>,
    /// For this message alone.
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
}
action!(Ask, "agents.ask", Some(Risk::Agent), ActorMessage, {
    const WAITS: bool = true;
});

/// Puts a message in an actor's mailbox.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Tell(#[schemars(schema_with = "Ask::json_schema")] pub Ask);
action!(Tell, "agents.tell", Some(Risk::Agent), Receipt);

/// Lists the project's actors, or the user's templates.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Actors {
    #[serde(default)]
    pub scope: Registry,
}
action!(Actors, "agents.actors", Some(Risk::Read), Vec<ActorOrTemplate>);

/// Describes an actor.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Inspect {
    pub id: String,
}
action!(Inspect, "agents.actorStatus", Some(Risk::Read), ActorInfo, {
    const POSITIONAL: &[&str] = &["id"];
});

/// Gives the newest of what an actor was sent and what it answered, oldest first.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Messages {
    pub id: String,
    /// 50 by default; 100 are kept.
    pub limit: Option<usize>,
}
action!(Messages, "agents.messages", Some(Risk::Read), Vec<ActorMessage>, {
    const POSITIONAL: &[&str] = &["id"];
});

/// Empties an actor's history of messages. Its context and its waiting mail stay.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct ClearMessages {
    pub id: String,
}
action!(ClearMessages, "agents.clearMessages", Some(Risk::Agent), ActorInfo);

/// Stops an actor and deletes it with its history, or deletes a template.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Remove {
    pub id: String,
    #[serde(default)]
    pub scope: Registry,
}
action!(Remove, "agents.remove", Some(Risk::Agent), ActorRemoved, {
    const POSITIONAL: &[&str] = &["id"];
});

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ActorRemoved {
    pub removed: bool,
}

/// Sets an actor's model for this session's messages, or the project's default. Without `model` it clears that layer.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct SetModel {
    pub id: String,
    pub model: Option<String>,
    #[serde(default)]
    pub scope: BindingScope,
}
action!(SetModel, "agents.setModel", Some(Risk::Agent), ActorInfo);

/// Sets or clears an actor's reasoning effort, in the same layers as `agents.setModel`.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct SetThinking {
    pub id: String,
    pub thinking: Option<Thinking>,
    #[serde(default)]
    pub scope: BindingScope,
}
action!(SetThinking, "agents.setThinking", Some(Risk::Agent), ActorInfo);

/// Replaces an actor's tools, from its next activation on.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct SetTools {
    pub id: String,
    pub tools: Vec<String>,
    #[serde(default)]
    pub scope: Registry,
}
action!(SetTools, "agents.setTools", Some(Risk::Agent), ActorOrTemplate);

/// Replaces the session events that activate an actor.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct SetEvents {
    pub id: String,
    pub events: Vec<HostEvent>,
    #[serde(default)]
    pub scope: Registry,
}
action!(SetEvents, "agents.setEvents", Some(Risk::Agent), ActorOrTemplate);

/// Replaces an actor's instructions, from its next activation on. It keeps its context.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct SetInstructions {
    pub id: String,
    pub instructions: String,
    #[serde(default)]
    pub scope: Registry,
}
action!(SetInstructions, "agents.setInstructions", Some(Risk::Agent), ActorOrTemplate);

/// Changes how an actor's replies reach Main.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetDeliveryPolicy {
    pub id: String,
    pub delivery: Delivery,
    pub trigger_turn: Option<bool>,
    #[serde(default)]
    pub scope: Registry,
}
action!(SetDeliveryPolicy, "agents.setDeliveryPolicy", Some(Risk::Agent), ActorOrTemplate);

/// Makes an actor from a template, which `name` or `id` picks.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Import {
    pub name: Option<String>,
    pub id: Option<String>,
    /// The new actor's name; the template's by default.
    #[serde(rename = "as")]
    pub new_name: Option<String>,
}
action!(Import, "agents.import", Some(Risk::Agent), ActorInfo);

/// Saves an actor's definition, and none of its history, as a template.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Export {
    pub id: String,
    /// Replaces a template of the same name.
    pub overwrite: Option<bool>,
}
action!(Export, "agents.export", Some(Risk::Agent), ActorTemplate);
