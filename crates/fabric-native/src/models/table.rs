//! From a model's name to its endpoint. A name matches exactly or is an error.

use std::path::Path;

use fabric_api::text::suggest;
use fabric_api::{Result, bail, error, parse};
use serde_json::{Map, Value, json};

use super::builtin::{self, BUILTINS, Builtin};
use super::catalog::Catalog;
use super::{Definition, secret};
use crate::client::{Endpoint, Patience, merge};

/// What a provider's entry passes down to its models.
const INHERITED: [&str; 6] = ["api", "baseUrl", "apiKey", "authHeader", "headers", "compat"];

pub struct Table {
    /// Where `models.json` is, for messages.
    file: String,
    /// The providers of `models.json` in its order, then the other built-in ones.
    providers: Map<String, Value>,
    default_provider: Option<String>,
    default_model: Option<String>,
    patience: Patience,
    catalog: Catalog,
}

impl Table {
    pub fn new(file: &Path, models: &Value, settings: &Value, catalog: Catalog) -> Result<Self> {
        let file = file.display().to_string();
        let mut providers = match &models["providers"] {
            Value::Object(providers) if providers.values().all(Value::is_object) => providers.clone(),
            Value::Null => Map::new(),
            _ => bail!(Invalid, "{file}: `providers` must be an object with an object for each provider"),
        };
        for builtin in &BUILTINS {
            let mut provider = builtin.as_provider();
            merge(&mut provider, providers.get(builtin.name).cloned().unwrap_or_else(|| json!({})));
            providers.insert(builtin.name.into(), provider);
        }
        let setting = |key: &str| settings[key].as_str().map(str::to_owned);
        let (default_provider, default_model) = (setting("defaultProvider"), setting("defaultModel"));
        Ok(Self {
            file,
            providers,
            default_provider,
            default_model,
            patience: Patience::from_settings(settings),
            catalog,
        })
    }

    pub fn place(&self, key: Option<&str>) -> Result<Endpoint> {
        let Some(key) = key else { return self.default() };
        if let Some((provider, id)) = key.split_once('/')
            && self.providers.contains_key(provider)
        {
            if let Err(cause) = self.check_key(provider) {
                return Err(cause.context(format_args!("model `{key}` cannot be used")));
            }
            let serves_any = Builtin::named(provider).is_some_and(Builtin::is_compatible_server) && !id.is_empty();
            if serves_any || self.is_default(provider, id) || self.ids(provider).contains(&id) {
                return self.endpoint(provider, id);
            }
        }
        match self.names().filter(|(_, id)| *id == key).collect::<Vec<_>>()[..] {
            [(provider, id)] => self.endpoint(provider, id),
            [] => {
                let keys: Vec<String> = self.names().map(|(provider, id)| format!("{provider}/{id}")).collect();
                let others = suggest(key, keys.iter().map(String::as_str));
                bail!(NotFound, "the native runner has no model `{key}`; add it to {}, or else: {others}", self.file)
            }
            ref several => {
                let keys: Vec<String> = several.iter().map(|(provider, id)| format!("{provider}/{id}")).collect();
                bail!(Invalid, "several providers have model `{key}`; name one of: {}", keys.join(", "))
            }
        }
    }

    pub fn endpoints(&self) -> impl Iterator<Item = Endpoint> {
        self.names().filter_map(|(provider, id)| self.endpoint(provider, id).ok())
    }

    /// Pi's default where its provider has a key here; else the first model of `models.json`, else of a key variable.
    fn default(&self) -> Result<Endpoint> {
        match (self.default_provider.as_deref(), self.default_model.as_deref()) {
            (Some(provider), Some(id)) if self.is_usable(provider) => {
                return self.place(Some(&format!("{provider}/{id}")));
            }
            (Some(provider), _) if self.providers.contains_key(provider) => self.check_declared(provider)?,
            (None, Some(id)) if self.names().any(|(_, known)| known == id) => return self.place(Some(id)),
            _ => {}
        }
        let declared = self.providers.keys().filter(|provider| self.is_usable(provider));
        if let Some((provider, id)) =
            declared.filter_map(|provider| Some((provider, self.entries(provider).next()?.0))).next()
        {
            return self.endpoint(provider, id);
        }
        self.providers.keys().try_for_each(|provider| self.check_declared(provider))?;
        let has_key = |name: &str| self.providers[name].get("apiKey").is_some() && self.is_usable(name);
        if let Some(builtin) = BUILTINS.iter().find(|builtin| has_key(builtin.name)) {
            return self.endpoint(builtin.name, builtin.default_model);
        }
        if BUILTINS.iter().any(Builtin::is_compatible_server) {
            bail!(NotFound, "no model is named for the server at OPENAI_BASE_URL; pass one, as in --model openai/ID");
        }
        let variables = BUILTINS.map(|builtin| builtin.key_variable).join(", ");
        bail!(NotFound, "the native runner has no model; set one of {variables}, or add a provider to {}", self.file)
    }

    /// Fails for a provider of the user's own that is broken, so that its work never goes to a hosted one instead.
    fn check_declared(&self, provider: &str) -> Result<()> {
        let entry = &self.providers[provider];
        let Some(models) = entry.get("models") else { return Ok(()) };
        if Builtin::named(provider).is_some() || entry.get("oauth").is_some() {
            return Ok(());
        }
        let what = format!("provider `{provider}` in {}", self.file);
        if !models.as_array().is_some_and(|models| models.iter().all(|model| model["id"].is_string())) {
            bail!(Invalid, "{what}: `models` must be a list of objects, each with an `id`");
        }
        self.check_key(provider).map_err(|cause| cause.context(&what))?;
        if self.entries(provider).next().is_some() && !self.is_usable(provider) {
            bail!(Invalid, "{what} has no `baseUrl`; add it, or name another model");
        }
        Ok(())
    }

    /// Pi's own list may be newer than ours, so the model that a user picked there is taken on trust.
    fn is_default(&self, provider: &str, id: &str) -> bool {
        Builtin::named(provider).is_some()
            && (self.default_provider.as_deref(), self.default_model.as_deref()) == (Some(provider), Some(id))
    }

    fn check_key(&self, provider: &str) -> Result<()> {
        match self.providers[provider]["apiKey"].as_str() {
            Some(key) if !secret::is_command(key) => secret::interpolate(key).map(drop),
            _ => Ok(()),
        }
    }

    fn is_usable(&self, provider: &str) -> bool {
        let has_url = |entry: &Value| entry.get("baseUrl").is_some();
        self.providers.get(provider).is_some_and(|entry| {
            (has_url(entry) || self.entries(provider).any(|(_, model)| has_url(model))) && entry.get("oauth").is_none()
        }) && self.check_key(provider).is_ok()
    }

    /// Every usable model, as provider and id.
    fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        let usable = self.providers.keys().filter(|provider| self.is_usable(provider));
        usable.flat_map(|provider| self.ids(provider).into_iter().map(move |id| (provider.as_str(), id)))
    }

    fn ids(&self, provider: &str) -> Vec<&str> {
        let declared: Vec<&str> = self.entries(provider).map(|(id, _)| id).collect();
        let mut ids = declared.clone();
        for id in self.catalog.ids(provider) {
            if !declared.contains(&id) {
                ids.push(id);
            }
        }
        ids
    }

    /// The chat models that `models.json` declares.
    fn entries<'a>(&'a self, provider: &str) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
        let entries = self.providers[provider]["models"].as_array().into_iter().flatten();
        let chat = entries.filter(|entry| entry.get("type").is_none_or(|kind| kind == "chat"));
        chat.filter_map(|entry| Some((entry["id"].as_str()?, entry)))
    }

    /// Lays the provider, the model's entry and its override over what is known of the model.
    fn endpoint(&self, provider: &str, id: &str) -> Result<Endpoint> {
        let settings = &self.providers[provider];
        let inherited = INHERITED.iter().filter_map(|key| Some((key.to_string(), settings.get(key)?.clone())));
        let mut declared = Value::Object(inherited.collect());
        // Compatible servers all have chat completions.
        if Builtin::named(provider).is_some_and(Builtin::is_compatible_server)
            && !builtin::needs_responses(&self.catalog, id)
        {
            declared["api"] = "openai-completions".into();
        }
        let entry = self.entries(provider).filter(|(known, _)| *known == id).last().map(|(_, entry)| entry);
        for layer in [entry, settings["modelOverrides"].get(id)].into_iter().flatten() {
            merge(&mut declared, layer.clone());
        }
        let own_price = declared.get("cost").is_some();
        let mut model = builtin::facts(&self.catalog, provider, declared["api"].as_str().unwrap_or_default(), id);
        if let Some(cost) = model.get_mut("cost").and_then(Value::as_object_mut).filter(|_| own_price) {
            // The list's tiers would outrank the user's price in a long conversation.
            cost.remove("tiers");
        }
        merge(&mut model, declared);
        let what = format!("model `{provider}/{id}` in {}", self.file);
        // The parser would quote these, and they may be secret.
        let headers_fit = |headers: &Value| headers.as_object().is_some_and(|all| all.values().all(Value::is_string));
        if !model.get("headers").is_none_or(headers_fit) || !model.get("apiKey").is_none_or(Value::is_string) {
            return Err(error!(Invalid, "{what}: `apiKey` must be a string and `headers` an object of strings"));
        }
        let definition = Definition { provider: provider.into(), id: id.into(), own_price, ..parse(&what, &model)? };
        if !["http://", "https://"].iter().any(|scheme| definition.base_url.starts_with(scheme)) {
            bail!(Invalid, "the base URL of `{provider}/{id}` must start with http:// or https://");
        }
        Ok(Endpoint::new(definition, self.patience))
    }
}
