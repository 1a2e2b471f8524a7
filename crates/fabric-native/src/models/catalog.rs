//! What Pi knows of the built-in providers' models: a copy made by `scripts/tools/models.mjs`, under the lists that
//! the user's Pi has fetched since. A row stays text until its model is used.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::builtin::BUILTINS;

/// When Pi's list was made, in milliseconds; then `provider/id`, a tab and the facts on each line.
const COPY: &str = include_str!("catalog.tsv");
/// Not `api` or `baseUrl`, which are the provider's to give.
const FACTS: [&str; 8] =
    ["name", "reasoning", "thinkingLevelMap", "input", "cost", "contextWindow", "maxTokens", "compat"];

pub struct Catalog(BTreeMap<Cow<'static, str>, Cow<'static, str>>);

impl Catalog {
    /// `store` is Pi's `models-store.json`.
    pub fn new(store: &Value) -> Self {
        let mut lines = COPY.lines();
        let made = lines.next().and_then(|line| line.parse::<u64>().ok());
        let mut rows: BTreeMap<Cow<str>, Cow<str>> =
            lines.filter_map(|line| line.split_once('\t')).map(|(key, row)| (key.into(), row.into())).collect();
        for provider in BUILTINS.map(|builtin| builtin.name) {
            let fetched =
                store[provider]["models"].as_array().filter(|_| store[provider]["lastModified"].as_u64() > made);
            for model in fetched.into_iter().flatten().filter(|model| model.get("type").is_none_or(|it| it == "chat")) {
                let Some(id) = model["id"].as_str() else { continue };
                let facts: Value = FACTS.iter().filter_map(|key| Some((*key, model.get(key)?.clone()))).collect();
                rows.insert(format!("{provider}/{id}").into(), facts.to_string().into());
            }
        }
        Self(rows)
    }

    pub fn ids<'a>(&'a self, provider: &str) -> impl Iterator<Item = &'a str> {
        self.0.keys().filter_map(move |key| key.strip_prefix(provider)?.strip_prefix('/'))
    }

    /// In the shape of a model in `models.json`.
    pub fn get(&self, provider: &str, id: &str) -> Option<Value> {
        let mut row: Value = serde_json::from_str(self.0.get(&*format!("{provider}/{id}"))?).ok()?;
        // Anthropic's strict tools and constrained replies are one feature.
        if row["compat"]["supportsStrictTools"] == true {
            row["structuredOutput"] = json!(true);
        }
        Some(row)
    }
}
