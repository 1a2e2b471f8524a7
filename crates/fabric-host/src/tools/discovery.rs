//! `tools.*`: what a program can call.

use std::sync::LazyLock;

use fabric_api::actions::tools::{
    ActionInfo, ActionOutline, Catalog, Describe, List, Models, Outline, ProviderInfo, ProviderOutline, Providers,
    Search, Types,
};
use fabric_api::generate::{declarations, declarations_of};
use fabric_api::text::suggest;
use fabric_api::{Model, Result, Risk, Runner, Spec, bail, catalog};
use fabric_tools::mcp::property_name;

use super::session::MCP_PREFIX;
use crate::dispatch::{Call, Perform};

const FOUND: usize = 30;

fn info(spec: &Spec) -> ActionInfo {
    ActionInfo {
        reference: spec.name.into(),
        provider: spec.provider().into(),
        name: spec.member().into(),
        description: spec.description().into(),
        input_schema: spec.input_schema().clone(),
        risk: spec.risk.unwrap_or(Risk::Read),
        namespace: None,
    }
}

impl Call {
    fn offers(&self, spec: &Spec) -> bool {
        let captured = self.settings.full_code_mode || self.session_tools().is_none();
        self.caller.may_call(spec.name) && (spec.provider() != "pi" || captured && self.caller.may_use(spec.member()))
    }

    /// Connects to MCP servers only if their tools are asked for.
    pub async fn actions(&self, provider: Option<&str>, namespace: Option<&str>) -> Result<Vec<ActionInfo>> {
        let is_wanted = |name: &str| provider.is_none_or(|provider| provider == name);
        let mut actions = Vec::new();
        if namespace.is_none() {
            actions
                .extend(catalog::all().iter().filter(|spec| is_wanted(spec.provider()) && self.offers(spec)).map(info));
        }
        if namespace.is_none() && is_wanted("extensions") && self.settings.full_code_mode {
            let added = self.added_tools().into_iter().filter(|tool| !tool.name.starts_with(MCP_PREFIX));
            actions.extend(added.map(|tool| ActionInfo {
                reference: format!("extensions.{}", tool.name),
                provider: "extensions".into(),
                risk: self.risk_of_tool(&tool.name),
                name: tool.name,
                description: tool.description,
                input_schema: tool.parameters,
                namespace: None,
            }));
        }
        if is_wanted("mcp") {
            actions.extend(self.mcp_actions(namespace).await?);
        }
        actions.retain(|action| self.caller.may_call(&action.reference));
        Ok(actions)
    }
}

/// Those that mention a word of `query`, best first. A word in the ref counts for more.
fn rank(actions: Vec<ActionInfo>, query: &str) -> Vec<ActionInfo> {
    let query = query.to_lowercase();
    let words: Vec<&str> = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let score = |action: &ActionInfo| -> usize {
        let (reference, description) = (action.reference.to_lowercase(), action.description.to_lowercase());
        words
            .iter()
            .map(|word| 3 * usize::from(reference.contains(word)) + usize::from(description.contains(word)))
            .sum()
    };
    let mut scored: Vec<_> = actions.into_iter().map(|action| (score(&action), action)).collect();
    scored.retain(|(score, _)| *score > 0 || words.is_empty());
    scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    scored.into_iter().map(|(_, action)| action).collect()
}

impl Perform for Providers {
    async fn perform(self, _: &Call) -> Result<Vec<ProviderInfo>> {
        let info = |(name, about): &(&str, &str)| ProviderInfo { name: (*name).into(), description: (*about).into() };
        Ok(catalog::PROVIDERS.iter().map(info).collect())
    }
}

impl Perform for List {
    async fn perform(self, call: &Call) -> Result<Vec<ActionInfo>> {
        let actions = call.actions(self.provider.as_deref(), self.namespace.as_deref()).await?;
        let mut actions = rank(actions, &self.query.unwrap_or_default());
        actions.truncate(self.limit.unwrap_or(usize::MAX));
        Ok(actions)
    }
}

impl Perform for Search {
    async fn perform(self, call: &Call) -> Result<Vec<ActionInfo>> {
        List { query: Some(self.query), limit: self.limit.or(Some(FOUND)), ..List::default() }.perform(call).await
    }
}

impl Perform for Catalog {
    async fn perform(self, call: &Call) -> Result<Outline> {
        let mut actions = call.actions(self.provider.as_deref(), None).await?;
        let total_actions = actions.len();
        actions.truncate(self.limit.unwrap_or(usize::MAX));
        let outline = |ActionInfo { reference, name, description, risk, .. }| ActionOutline {
            reference,
            name,
            description,
            risk,
        };
        let providers = (Providers {}.perform(call).await?.into_iter())
            .filter(|provider| self.provider.as_ref().is_none_or(|wanted| *wanted == provider.name))
            .map(|ProviderInfo { name, description }| {
                let actions = actions.iter().filter(|action| action.provider == name).cloned().map(outline).collect();
                ProviderOutline { name, description, actions }
            });
        Ok(Outline { providers: providers.collect(), total_actions, complete: actions.len() == total_actions })
    }
}

impl Perform for Describe {
    async fn perform(self, call: &Call) -> Result<ActionInfo> {
        if let Some(spec) = catalog::find(&self.reference).filter(|spec| call.offers(spec)) {
            return Ok(info(spec));
        }
        let parts: Vec<&str> = self.reference.splitn(3, '.').collect();
        let actions = call.actions(Some(parts[0]), parts.get(2).map(|_| parts[1])).await?;
        let spelling = |reference: &str| reference.splitn(3, '.').map(property_name).collect::<Vec<_>>();
        match actions.iter().find(|action| spelling(&action.reference) == spelling(&self.reference)) {
            Some(action) => Ok(action.clone()),
            None if actions.is_empty() => {
                bail!(NotFound, "there is no action `{}`; a ref is `provider.action`", self.reference)
            }
            None => {
                let others = suggest(&self.reference, actions.iter().map(|action| action.reference.as_str()));
                bail!(NotFound, "there is no action `{}`; {others}", self.reference)
            }
        }
    }
}

impl Perform for Types {
    async fn perform(self, _: &Call) -> Result<String> {
        static ALL: LazyLock<String> = LazyLock::new(declarations);
        self.provider.map_or_else(|| Ok(ALL.clone()), |provider| declarations_of(&provider))
    }
}

impl Perform for Models {
    async fn perform(self, call: &Call) -> Result<Vec<Model>> {
        call.models(match call.default_runner(None) {
            _ if call.host.front.session().is_some() => Runner::Pi,
            Runner::Pi => Runner::Pi,
            _ => Runner::Native,
        })
        .await
    }
}
