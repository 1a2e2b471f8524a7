//! Which models there are and where: Pi's `models.json` and `settings.json` over the built-in providers.

mod builtin;
mod catalog;
mod definition;
pub mod secret;
mod table;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use builtin::library_facts;
pub use definition::{Api, Definition};
use fabric_api::{Model, Result, error};
use parking_lot::Mutex;
use serde_json::Value;

use self::catalog::Catalog;
use self::table::Table;
use crate::client::Endpoint;
use crate::files::Files;

pub struct Models {
    /// `models.json`, `settings.json` and `models-store.json`.
    paths: [PathBuf; 3],
    files: Files,
    loaded: Mutex<Option<Loaded>>,
}

struct Loaded {
    sources: [Option<Arc<str>>; 3],
    table: Table,
    placed: HashMap<Option<String>, Arc<Endpoint>>,
}

impl Models {
    pub fn new(agent_dir: &Path) -> Self {
        let paths = ["models.json", "settings.json", "models-store.json"].map(|name| agent_dir.join(name));
        Self { paths, files: Files::default(), loaded: Mutex::default() }
    }

    /// Agents that name the same model share its endpoint.
    pub fn place(&self, key: Option<&str>) -> Result<Arc<Endpoint>> {
        self.with_current(|loaded| {
            let owned = key.map(str::to_owned);
            if let Some(endpoint) = loaded.placed.get(&owned) {
                return Ok(endpoint.clone());
            }
            let endpoint = Arc::new(loaded.table.place(key)?);
            loaded.placed.insert(owned, endpoint.clone());
            Ok(endpoint)
        })
    }

    pub fn list(&self) -> Result<Vec<Model>> {
        self.with_current(|loaded| Ok(loaded.table.endpoints().map(|endpoint| endpoint.describe()).collect()))
    }

    fn with_current<T>(&self, read: impl FnOnce(&mut Loaded) -> Result<T>) -> Result<T> {
        let [models, settings, store] = &self.paths;
        // The store is only Pi's cache, so a fault in it stops nothing.
        let sources = [self.files.read(models)?, self.files.read(settings)?, self.files.read(store).unwrap_or(None)];
        let mut loaded = self.loaded.lock();
        if let Some(current) = loaded.as_mut().filter(|loaded| loaded.sources == sources) {
            return read(current);
        }
        let catalog = Catalog::new(&parse(store, &sources[2]).unwrap_or_default());
        let table = Table::new(models, &parse(models, &sources[0])?, &parse(settings, &sources[1])?, catalog)?;
        read(loaded.insert(Loaded { sources, table, placed: HashMap::new() }))
    }
}

fn parse(path: &Path, text: &Option<Arc<str>>) -> Result<Value> {
    jsonc_parser::parse_to_serde_value(text.as_deref().unwrap_or("{}"), &Default::default())
        .map_err(|cause| error!(Invalid, "{}: {cause}; repair the file", path.display()))
}
