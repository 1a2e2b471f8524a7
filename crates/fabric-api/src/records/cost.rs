use super::prelude::*;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CostGrouping {
    Run,
    Model,
    Day,
}

/// What one run, model or day cost.
#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct CostLine {
    pub key: String,
    /// A run's name.
    pub name: Option<String>,
    pub usage: Usage,
}
