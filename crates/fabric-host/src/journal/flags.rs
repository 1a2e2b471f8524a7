//! The flags of `fabric run` that belong to the program, and so hold on a resume unless they are given anew.

use fabric_api::Runner;
use fabric_api::settings::Settings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// No approval or path is among them, since another session must not gain one by resuming.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Flags {
    runner: Option<Runner>,
    /// Of `agents`, `agents.claude` and `agents.veda`.
    models: [Option<String>; 3],
    pub budget_usd: Option<f64>,
}

impl Flags {
    pub fn of(overrides: &[Value], former: Self) -> Self {
        fn given<T: DeserializeOwned>(overrides: &[Value], pointer: &str) -> Option<T> {
            T::deserialize(overrides.iter().rev().find_map(|layer| layer.pointer(pointer))?).ok()
        }
        let models = ["/agents/model", "/agents/claude/model", "/agents/veda/model"].map(|key| given(overrides, key));
        Self {
            runner: given(overrides, "/agents/runner").or(former.runner),
            models: if models.iter().any(Option::is_some) { models } else { former.models },
            budget_usd: given(overrides, "/agents/budgetUsd").or(former.budget_usd),
        }
    }

    /// A session's own budget is not a program's to change, so that one applies `in_shell` only.
    pub fn apply(&self, settings: &mut Settings, in_shell: bool) {
        let agents = &mut settings.agents;
        agents.runner = self.runner.or(agents.runner);
        agents.budget_usd = self.budget_usd.filter(|_| in_shell).unwrap_or(agents.budget_usd);
        let settings = [&mut agents.model, &mut agents.claude.model, &mut agents.veda.model];
        for (setting, model) in settings.into_iter().zip(&self.models) {
            *setting = model.clone().or(setting.take());
        }
    }
}
