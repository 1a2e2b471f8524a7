//! Which runner and which model a request means. A model that cannot be placed is an error, never a near match.

use fabric_api::text::{suggest, word};
use fabric_api::{CLAUDE_PREFIX, Model, Result, Runner, bail};
use fabric_runners::is_installed;

use super::backends::PI_BINARY;
use crate::dispatch::Call;

impl Call {
    /// The runner of a request that names none.
    pub fn default_runner(&self, model: Option<&str>) -> Runner {
        let agents = &self.settings.agents;
        let aliased = model.and_then(|model| self.settings.models.aliases.get(model)?.targets().first());
        let applies = |model: &&str| agents.runner.is_none() || model.starts_with(CLAUDE_PREFIX);
        let model = aliased.map(String::as_str).or(model).or(agents.model.as_deref().filter(applies));
        if model.is_some_and(|model| model.starts_with(CLAUDE_PREFIX)) && agents.runner != Some(Runner::Veda) {
            return Runner::Claude;
        }
        // Claude Code has no use for another provider's key.
        let suits = |runner: &Runner| *runner != Runner::Claude || model.is_none_or(|model| !model.contains('/'));
        let is_usable = |runner: &Runner| match runner {
            Runner::Pi => is_installed(PI_BINARY),
            Runner::Claude => is_installed(&agents.claude.binary),
            _ => true,
        };
        let preferred = self.host.own_runner.into_iter().chain([Runner::Pi, Runner::Claude]);
        agents.runner.or_else(|| preferred.filter(suits).find(is_usable)).unwrap_or(Runner::Native)
    }

    pub async fn models(&self, runner: Runner) -> Result<Vec<Model>> {
        match self.host.front.session().filter(|_| runner == Runner::Pi) {
            Some(session) => session.models().await,
            None => self.backend(runner).models().await,
        }
    }

    /// The model that the caller itself runs on.
    pub fn own_model(&self) -> Option<String> {
        self.caller.model.clone().or_else(|| self.host.root.lock().as_ref()?.model.clone())
    }

    /// The key of the model that a run on `runner` will use, or `None` for the runner's own default.
    pub async fn place_model(&self, runner: Runner, wanted: Option<&str>, needs_price: bool) -> Result<Option<String>> {
        let agents = &self.settings.agents;
        let inherited = || agents.model.clone().or(self.own_model()).filter(|model| !model.starts_with(CLAUDE_PREFIX));
        let wanted = wanted.map(String::from).or_else(|| match runner {
            Runner::Pi | Runner::Native => inherited(),
            Runner::Claude => {
                agents.claude.model.clone().or(agents.model.clone().filter(|m| m.starts_with(CLAUDE_PREFIX)))
            }
            Runner::Veda => agents.veda.model.clone(),
        });
        let chain = wanted.as_ref().and_then(|name| self.settings.models.aliases.get(name));
        let mut placed = Err(fabric_api::error!(Invalid, "the alias {wanted:?} names no model; see models.aliases"));
        for key in
            chain.map_or(vec![wanted.as_deref()], |chain| chain.targets().iter().map(|key| Some(&**key)).collect())
        {
            placed = self.place_key(runner, key, needs_price || chain.is_some(), needs_price).await;
            if placed.is_ok() {
                break;
            }
        }
        placed
    }

    /// Outside Pi, listing Pi's models costs a process, so a Pi child checks its own unless we must be `sure`.
    async fn place_key(
        &self,
        runner: Runner,
        key: Option<&str>,
        sure: bool,
        needs_price: bool,
    ) -> Result<Option<String>> {
        let model = match (runner, key) {
            (Runner::Native, _) => self.native().resolve(key)?,
            (Runner::Pi, None) if needs_price => match self.native().resolve(None) {
                Ok(default) => self.find_model(runner, &default.key).await?,
                Err(_) => bail!(Invalid, "a dollar budget needs a model of known price; name one in `model`"),
            },
            (Runner::Pi, Some(key)) if sure || !key.contains('/') || self.host.front.session().is_some() => {
                self.find_model(runner, key).await?
            }
            (Runner::Claude, Some(key)) if !key.starts_with(CLAUDE_PREFIX) => {
                if key.contains('/') {
                    bail!(Invalid, "the claude runner has no model `{key}`; its keys look like claude/sonnet");
                }
                return Ok(Some(format!("{CLAUDE_PREFIX}{key}")));
            }
            (Runner::Veda, _) if needs_price => {
                bail!(
                    Invalid,
                    "Veda does not say what its models cost, so a dollar budget cannot hold; use tokenBudget"
                )
            }
            _ => return Ok(key.map(String::from)),
        };
        if needs_price && model.priced == Some(false) {
            bail!(
                Invalid,
                "the price of {} is unknown, so a dollar budget cannot hold; give it a `cost` in models.json, \
                 or use a token budget",
                model.key
            );
        }
        Ok(Some(model.key))
    }

    async fn find_model(&self, runner: Runner, key: &str) -> Result<Model> {
        let models = self.models(runner).await?;
        let by_id: Vec<&Model> = models.iter().filter(|model| model.id == key).collect();
        match (models.iter().find(|model| model.key == key), by_id.as_slice()) {
            (Some(model), _) | (None, &[model]) => Ok(model.clone()),
            (None, several) => {
                let candidates = if several.is_empty() { models.iter().collect() } else { several.to_vec() };
                let others = suggest(key, candidates.iter().map(|model| model.key.as_str()));
                bail!(Invalid, "the {} runner has no single model `{key}` with credentials; {others}", word(&runner))
            }
        }
    }
}
