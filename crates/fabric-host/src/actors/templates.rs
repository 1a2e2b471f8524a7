//! The user's library of templates: one JSON file that every project shares, and that people edit too.
//!
//! - An entry that cannot be read is named with its fault, and written back as it was.
//! - A file that cannot be read is never overwritten.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use fabric_api::text::suggest;
use fabric_api::{ActorDefinition, ActorTemplate, ErrorKind, Result, bail, error, new_id, now};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::definition::normalize;
use crate::config::read_json;
use crate::dispatch::Call;

pub(super) struct Library(PathBuf);

/// Reads an entry. One that is written by hand needs only a name and instructions.
fn template(entry: &Value) -> Result<ActorTemplate> {
    let mut definition: ActorDefinition =
        serde_path_to_error::deserialize(entry).map_err(|fault| error!(Invalid, "{fault}"))?;
    // Older entries leave it out, and are passive.
    definition.trigger_turn = Some(definition.delivery.can_start_main() && definition.trigger_turn == Some(true));
    normalize(&mut definition)?;
    let id = entry["id"].as_str().map_or_else(|| hex::encode(&Sha256::digest(&definition.name)[..16]), String::from);
    let [created_at, updated_at] = ["createdAt", "updatedAt"].map(|key| entry[key].as_i64().unwrap_or_default());
    Ok(ActorTemplate { id, definition, created_at, updated_at: updated_at.max(created_at) })
}

/// Keeps the keys that a person added to the entry.
fn rewrite(entry: &mut Value, old: &ActorTemplate, new: &ActorTemplate) -> Result<()> {
    let (old, mut new) = (serde_json::to_value(old)?, serde_json::to_value(new)?);
    for (key, value) in entry.as_object().into_iter().flatten() {
        if old.get(key).is_none() && new.get(key).is_none() {
            new[key] = value.clone();
        }
    }
    *entry = new;
    Ok(())
}

impl Library {
    pub fn of(call: &Call) -> Self {
        Self(call.host.config.project().agent_dir.join("fabric/actors/global-actors.json"))
    }

    fn entries(&self) -> Result<Vec<Value>> {
        self.take_entries(&mut read_json(&self.0)?)
    }

    fn take_entries(&self, file: &mut Value) -> Result<Vec<Value>> {
        let is_known = file.get("format").is_none_or(|format| format == 1);
        match file.get_mut("actors").map(Value::take) {
            Some(Value::Array(entries)) if is_known => Ok(entries),
            _ if file.is_null() => Ok(Vec::new()),
            _ => bail!(Invalid, r#"{} is not {{ "format": 1, "actors": [...] }}; correct the file"#, self.0.display()),
        }
    }

    fn read(&self, entries: &[Value], at: usize) -> Result<ActorTemplate> {
        let name = entries[at]["name"].as_str().map_or_else(|| (at + 1).to_string(), |name| format!("`{name}`"));
        template(&entries[at])
            .map_err(|fault| fault.context(format_args!("template {name} in {} cannot be read", self.0.display())))
    }

    /// The place and content of the template that `key` names: by its id, its name, or a unique start of its id.
    fn find(&self, entries: &[Value], key: &str) -> Result<(usize, ActorTemplate)> {
        let (mut all, mut faults) = (Vec::new(), Vec::new());
        for at in 0..entries.len() {
            match self.read(entries, at) {
                Ok(template) => all.push((at, template)),
                Err(fault) => faults.push((&entries[at], fault)),
            }
        }
        let exact = all.iter().find(|(_, template)| template.id == key || template.definition.name == key);
        let broken = faults.iter().find(|(entry, _)| entry["id"] == key || entry["name"] == key);
        let starts: Vec<_> = all.iter().filter(|(_, template)| template.id.starts_with(key)).collect();
        match (exact, broken, starts.as_slice()) {
            (Some(found), ..) => Ok(found.clone()),
            (_, Some((_, fault)), _) => Err(fault.clone()),
            (.., &[found]) if key.len() >= super::SHORTEST_PREFIX => Ok(found.clone()),
            _ => {
                let others = suggest(key, all.iter().map(|(_, template)| template.definition.name.as_str()));
                let others = (!all.is_empty() || faults.is_empty()).then_some(others);
                let notes =
                    Vec::from_iter(others.into_iter().chain(faults.into_iter().map(|(_, fault)| fault.message)));
                bail!(NotFound, "there is no template `{key}`; {}", notes.join("; "))
            }
        }
    }

    /// `warn` hears of each entry that is left out.
    pub fn list(&self, warn: impl Fn(&str)) -> Result<Vec<ActorTemplate>> {
        let entries = self.entries()?;
        let read = |at| self.read(&entries, at).inspect_err(|fault| warn(&fault.message)).ok();
        Ok((0..entries.len()).filter_map(read).collect())
    }

    pub fn get(&self, key: &str) -> Result<ActorTemplate> {
        Ok(self.find(&self.entries()?, key)?.1)
    }

    /// Replaces the file in one step, under a lock that keeps other sessions' changes from being lost.
    async fn edit<T: Send + 'static>(
        self,
        edit: impl FnOnce(&Self, &mut Vec<Value>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let locked = move || {
            let target = self.0.canonicalize().unwrap_or(self.0.clone());
            let directory = target.parent().unwrap_or(&target);
            std::fs::create_dir_all(directory)?;
            let lock = File::open(directory)?;
            lock.lock()?;
            let mut file = read_json(&self.0)?;
            let mut entries = self.take_entries(&mut file)?;
            let result = edit(&self, &mut entries)?;
            (file["format"], file["actors"]) = (json!(1), entries.into());
            let mut draft = tempfile::NamedTempFile::new_in(directory)?;
            draft.write_all(format!("{file:#}\n").as_bytes())?;
            draft.as_file().sync_data()?;
            draft.persist(&target).map_err(|failure| failure.error)?;
            Ok(result)
        };
        tokio::task::spawn_blocking(locked).await.map_err(std::io::Error::from)?
    }

    pub async fn add(self, definition: ActorDefinition, overwrite: bool) -> Result<ActorTemplate> {
        self.edit(move |library, entries| {
            let mut new = ActorTemplate { id: new_id(), definition, created_at: now(), updated_at: now() };
            let name = &new.definition.name;
            match library.find(entries, name).ok().filter(|(_, old)| old.definition.name == *name) {
                Some(_) if !overwrite => bail!(
                    Conflict,
                    "there is already a template named {name}; export with `overwrite`, remove it, or choose another name"
                ),
                Some((at, old)) => {
                    (new.id, new.created_at) = (old.id.clone(), old.created_at);
                    rewrite(&mut entries[at], &old, &new)?;
                }
                None => entries.push(serde_json::to_value(&new)?),
            }
            Ok(new)
        })
        .await
    }

    pub async fn change(
        self,
        key: String,
        change: impl FnOnce(&mut ActorDefinition) -> Result<()> + Send + 'static,
    ) -> Result<ActorTemplate> {
        self.edit(move |library, entries| {
            let (at, old) = library.find(entries, &key)?;
            let mut template = old.clone();
            change(&mut template.definition)?;
            template.updated_at = now();
            rewrite(&mut entries[at], &old, &template)?;
            Ok(template)
        })
        .await
    }

    pub async fn remove(self, key: String) -> Result<bool> {
        self.edit(move |library, entries| match library.find(entries, &key) {
            Ok((at, _)) => {
                entries.remove(at);
                Ok(true)
            }
            Err(fault) if fault.kind == ErrorKind::NotFound => Ok(false),
            Err(fault) => Err(fault),
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> ActorDefinition {
        ActorDefinition { name: name.into(), instructions: "Wait.".into(), ..ActorDefinition::default() }
    }

    #[tokio::test]
    async fn racing_writers_lose_nothing_and_a_bad_entry_stays() {
        let directory = tempfile::tempdir().unwrap();
        let library = || Library(directory.path().join("library.json"));
        let old = json!({ "id": "0123", "name": "old", "instructions": "Be.", "delivery": "steer", "createdAt": 1 });
        let text = format!("\u{feff}{}\r\n", json!({ "format": 1, "actors": [{ "name": "half" }, old] }));
        std::fs::write(library().0, text).unwrap();
        let adding = (0..8).map(|number| library().add(named(&format!("new {number}")), false));
        futures::future::try_join_all(adding).await.unwrap();
        assert_eq!(library().list(|_| ()).unwrap().len(), 9);
        assert_eq!(library().get("old").unwrap().definition.trigger_turn, Some(false));
        assert_eq!(library().entries().unwrap()[0], json!({ "name": "half" }));
    }

    #[tokio::test]
    async fn a_broken_file_is_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for text in ["{ \"actors\": [", "{ \"format\": 2, \"actors\": [] }", "[]"] {
            std::fs::write(&file, text).unwrap();
            assert!(Library(file.path().into()).add(named("a"), false).await.is_err());
            assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
        }
    }
}
