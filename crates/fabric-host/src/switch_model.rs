//! `agents.switchModel`: the one place where part of a model's name is enough, since the result says what it meant.

use fabric_api::actions::agents::{SwitchModel, Switched};
use fabric_api::settings::Alias;
use fabric_api::text::clip;
use fabric_api::{Model, Result, bail, error};

use crate::dispatch::{Call, Perform};

impl Perform for SwitchModel {
    async fn perform(self, call: &Call) -> Result<Switched> {
        let Some(session) = call.host.front.session().filter(|_| call.caller.is_root()) else {
            bail!(Refused, "agents.switchModel works only for Main under Pi; elsewhere, give an agent a `model`");
        };
        let mut models = session.models().await?;
        models.retain(|model| self.provider.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&model.provider)));
        let alias = call.settings.models.aliases.get(&self.model);
        let model = select(&models, self.model.trim(), alias)?.key.clone();
        let (previous, alias) = (call.own_model(), alias.map(|_| self.model));
        if previous.as_ref() == Some(&model) {
            return Ok(Switched {
                switched: false,
                model,
                previous: None,
                alias,
                reason: Some("already-active".into()),
            });
        }
        session.set_model(&model).await?;
        call.host.update_main(|main| main.model = Some(model.clone()));
        Ok(Switched { switched: true, model, previous, alias, reason: None })
    }
}

fn select<'a>(models: &'a [Model], selector: &str, alias: Option<&Alias>) -> Result<&'a Model> {
    if let Some(targets) = alias.map(Alias::targets) {
        let available = targets.iter().find_map(|key| models.iter().find(|model| model.key == *key));
        return available
            .ok_or_else(|| error!(NotFound, "none of the alias {selector}'s models is available: {targets:?}"));
    }
    let part = selector.to_lowercase();
    let tests: [&dyn Fn(&Model) -> bool; 3] =
        [&|model| model.key.to_lowercase() == part, &|model| model.id.to_lowercase() == part, &|model| {
            !part.is_empty() && format!("{}\n{}", model.key, model.name).to_lowercase().contains(&part)
        }];
    let mut matches = tests.iter().map(|test| models.iter().filter(|model| test(model)).collect::<Vec<_>>());
    match matches.find(|found| !found.is_empty()).as_deref() {
        Some([only]) => Ok(only),
        Some(several) => {
            let keys = several.iter().map(|model| model.key.as_str()).collect::<Vec<_>>().join(", ");
            bail!(Invalid, "`{selector}` could mean any of {}; give the whole key", clip(&keys, 600))
        }
        None => bail!(NotFound, "no available model matches `{selector}`; tools.models() lists them"),
    }
}
