use super::prelude::*;

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MeshEvent {
    pub id: String,
    /// Rises across all topics.
    pub sequence: i64,
    pub topic: String,
    pub kind: String,
    pub from: Identity,
    pub to: Option<String>,
    pub text: Option<String>,
    pub data: Option<Value>,
    pub created_at: Millis,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MeshEntry {
    pub key: String,
    pub value: Value,
    pub version: i64,
    pub updated_at: Millis,
    pub updated_by: Identity,
}
