//! Topics and versioned keys.

use super::prelude::*;

specs![WhoAmI, Members, Publish, Read, Wait, Get, Put, Delete, List];

type Aliases = &'static [(&'static str, &'static str)];
const LIMIT: (&str, &str) = ("limit", "max");
const IF_VERSION: (&str, &str) = ("ifVersion", "version if_version");

/// Gives the identity that signs the caller's events and writes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct WhoAmI {}
action!(WhoAmI, "mesh.self", Some(Risk::Read), Identity);

/// The same as `agents.members`.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Members(
    #[schemars(schema_with = "super::participants::Members::json_schema")] pub super::participants::Members,
);
action!(Members, "mesh.members", Some(Risk::Read), Vec<Participant>);

/// Appends an event to a topic.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Publish {
    pub topic: String,
    /// `message` by default.
    pub kind: Option<String>,
    /// Addresses it to a participant, by id or name.
    pub to: Option<String>,
    pub text: Option<String>,
    pub data: Option<Value>,
}
action!(Publish, "mesh.publish", Some(Risk::Agent), MeshEvent, {
    const ALIASES: Aliases = &[("text", "message body")];
});

/// Reads events, oldest first: the first ones past `after`, or without it the newest.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Read {
    /// A sequence number.
    pub after: Option<i64>,
    pub topic: Option<String>,
    pub to: Option<String>,
    /// 100 by default, and at most `mesh.maxReadEvents`.
    pub limit: Option<usize>,
}
action!(Read, "mesh.read", Some(Risk::Read), Vec<MeshEvent>, {
    const ALIASES: Aliases = &[LIMIT];
});

/// Waits for the first matching event past `after`, or for the next one. Gives null once `timeoutMs` has passed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    /// A sequence number.
    pub after: Option<i64>,
    pub topic: Option<String>,
    pub to: Option<String>,
    /// `agents.timeoutMs` by default.
    pub timeout_ms: Option<u64>,
}
action!(Wait, "mesh.wait", Some(Risk::Read), Option<MeshEvent>, {
    const WAITS: bool = true;
});

/// Reads a key, or gives null.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Get {
    pub key: String,
}
action!(Get, "mesh.get", Some(Risk::Read), Option<MeshEntry>);

/// Writes a key. With `ifVersion` it throws unless the key has that version; an unwritten key has 0.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Put {
    pub key: String,
    pub value: Value,
    pub if_version: Option<i64>,
}
action!(Put, "mesh.put", Some(Risk::Agent), MeshEntry, {
    const ALIASES: Aliases = &[IF_VERSION];
});

/// Deletes a key. Its version is kept, so a later write never reuses one.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Delete {
    pub key: String,
    pub if_version: Option<i64>,
}
action!(Delete, "mesh.delete", Some(Risk::Agent), Deleted, {
    const ALIASES: Aliases = &[IF_VERSION];
});

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Deleted {
    pub deleted: bool,
    pub version: Option<i64>,
}

/// Lists entries in key order.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct List {
    pub prefix: Option<String>,
    /// The last key of the page before.
    pub after: Option<String>,
    /// 100 by default, and at most `mesh.maxReadEvents`.
    pub limit: Option<usize>,
}
action!(List, "mesh.list", Some(Risk::Read), Vec<MeshEntry>, {
    const ALIASES: Aliases = &[LIMIT];
});
