//! Whether a project's own files count. Only positive evidence grants that.

use std::path::PathBuf;
use std::time::Duration;

use fabric_api::{Result, bail};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Project, read_json};

/// Pi takes a lock that is this old for abandoned.
const STALE_LOCK: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    Granted,
    Refused,
    /// Nobody has decided, and a person may be asked.
    Undecided,
    /// Nobody has decided, and the user wants no questions.
    Withheld,
}

impl From<bool> for Trust {
    fn from(decision: bool) -> Self {
        if decision { Self::Granted } else { Self::Refused }
    }
}

impl Project {
    fn trust_file(&self) -> PathBuf {
        self.agent_dir.join("trust.json")
    }

    /// The decision for the nearest directory in Pi's `trust.json`, else Pi's `defaultProjectTrust`.
    pub(super) fn saved_trust(&self) -> Result<Trust> {
        let decisions = read_json(&self.trust_file())?;
        if let Some(decision) = self.config_dir.ancestors().find_map(|dir| decisions.get(dir.to_str()?)?.as_bool()) {
            return Ok(decision.into());
        }
        Ok(match read_json(&self.agent_dir.join("settings.json"))?["defaultProjectTrust"].as_str() {
            Some("always") => Trust::Granted,
            Some("never") => Trust::Withheld,
            _ => Trust::Undecided,
        })
    }

    /// Saves a decision where Pi keeps its own, under Pi's lock. `None` forgets it.
    pub fn save_trust(&self, decision: Option<bool>) -> Result<()> {
        let directory = Self::require_utf8(&self.config_dir)?.to_owned();
        let (file, lock) = (self.trust_file(), self.agent_dir.join("trust.json.lock"));
        std::fs::create_dir_all(&self.agent_dir)?;
        let age = lock.metadata().and_then(|lock| lock.modified()).ok().and_then(|time| time.elapsed().ok());
        if std::fs::create_dir(&lock).is_err() && age.is_none_or(|age| age < STALE_LOCK) {
            bail!(Conflict, "another program is changing {}; try again", file.display());
        }
        let written = (|| {
            let mut decisions: Map<String, Value> = read_json(&file)?.as_object().cloned().unwrap_or_default();
            match decision {
                Some(decision) => decisions.insert(directory, decision.into()),
                None => decisions.shift_remove(&directory),
            };
            Ok(super::edit::replace(&file, &format!("{:#}\n", Value::Object(decisions)))?)
        })();
        std::fs::remove_dir(lock)?;
        written
    }
}
