use super::prelude::*;

/// A question that waits for a person.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub id: String,
    pub question: String,
    /// Empty if any text will do.
    pub choices: Vec<String>,
    pub root_id: String,
    pub program_id: Option<String>,
    pub asked_at: Millis,
}
