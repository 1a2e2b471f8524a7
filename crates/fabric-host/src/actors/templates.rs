//! The user's library of templates: one JSON file that every project shares, and that people edit too.
//!
//! - An entry that cannot be read is skipped, and written back as it was.
//! - A file that cannot be read is never overwritten.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use fabric_api::text::suggest;
use fabric_api::{ActorDefinition, ActorTemplate, Result, bail, new_id, now};
use serde::Deserialize;
use serde_json::{Value, json};

use super::definition::normalize;
use crate::config::read_json;
use crate::dispatch::Call;

pub(super) struct Library(PathBuf);

fn template(entry: &Value) -> Option<ActorTemplate> {
    let mut template = ActorTemplate::deserialize(entry).ok()?;
    let definition = &mut template.definition;
    // Older entries leave it out, and are passive.
    definition.trigger_turn = Some(definition.delivery.can_start_main() && definition.trigger_turn == Some(true));
    normalize(definition).ok()?;
    template.updated_at = template.updated_at.max(template.created_at);
    Some(template)
}

/// The place and content of the template that `key` names: by its id, its name, or a unique start of its id.
fn find(entries: &[Value], key: &str) -> Result<(usize, ActorTemplate)> {
    let all: Vec<_> = entries.iter().enumerate().filter_map(|(at, entry)| Some((at, template(entry)?))).collect();
    let exact = all.iter().find(|(_, template)| template.id == key || template.definition.name == key);
    let starts: Vec<_> = all.iter().filter(|(_, template)| template.id.starts_with(key)).collect();
    match (exact, starts.as_slice()) {
        (Some(found), _) => Ok(found.clone()),
        (None, &[found]) if key.len() >= super::SHORTEST_PREFIX => Ok(found.clone()),
        _ => {
            let others = suggest(key, all.iter().map(|(_, template)| template.definition.name.as_str()));
            bail!(NotFound, "there is no template `{key}`; {others}")
        }
    }
}

impl Library {
    pub fn of(call: &Call) -> Self {
        Self(call.host.config.project().agent_dir.join("fabric/actors/global-actors.json"))
    }

    fn entries(&self) -> Result<Vec<Value>> {
        let mut file = read_json(&self.0)?;
        let is_known = file.get("format").is_none_or(|format| format == 1);
        match file.get_mut("actors").map(Value::take) {
            Some(Value::Array(entries)) if is_known => Ok(entries),
            _ if file.is_null() => Ok(Vec::new()),
            _ => bail!(Invalid, r#"{} is not {{ "format": 1, "actors": [...] }}; correct the file"#, self.0.display()),
        }
    }

    pub fn list(&self) -> Result<Vec<ActorTemplate>> {
        Ok(self.entries()?.iter().filter_map(template).collect())
    }

    pub fn get(&self, key: &str) -> Result<ActorTemplate> {
        Ok(find(&self.entries()?, key)?.1)
    }

    /// Replaces the file in one step, under a lock that keeps other sessions' changes from being lost.
    async fn edit<T: Send + 'static>(
        self,
        edit: impl FnOnce(&mut Vec<Value>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let locked = move || {
            let target = self.0.canonicalize().unwrap_or(self.0.clone());
            let directory = target.parent().unwrap_or(&target);
            std::fs::create_dir_all(directory)?;
            let lock = File::open(directory)?;
            lock.lock()?;
            let mut entries = self.entries()?;
            let result = edit(&mut entries)?;
            let mut draft = tempfile::NamedTempFile::new_in(directory)?;
            draft.write_all(format!("{:#}\n", json!({ "format": 1, "actors": entries })).as_bytes())?;
            draft.as_file().sync_data()?;
            draft.persist(&target).map_err(|failure| failure.error)?;
            Ok(result)
        };
        tokio::task::spawn_blocking(locked).await.map_err(std::io::Error::from)?
    }

    pub async fn add(self, definition: ActorDefinition, overwrite: bool) -> Result<ActorTemplate> {
        self.edit(move |entries| {
            let mut new = ActorTemplate { id: new_id(), definition, created_at: now(), updated_at: now() };
            let name = &new.definition.name;
            match find(entries, name).ok().filter(|(_, old)| old.definition.name == *name) {
                Some(_) if !overwrite => bail!(
                    Conflict,
                    "there is already a template named {name}; export with `overwrite`, remove it, or choose another name"
                ),
                Some((at, old)) => {
                    (new.id, new.created_at) = (old.id, old.created_at);
                    entries[at] = serde_json::to_value(&new)?;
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
        self.edit(move |entries| {
            let (at, mut template) = find(entries, &key)?;
            change(&mut template.definition)?;
            template.updated_at = now();
            entries[at] = serde_json::to_value(&template)?;
            Ok(template)
        })
        .await
    }

    pub async fn remove(self, key: String) -> Result<bool> {
        self.edit(move |entries| Ok(find(entries, &key).map(|(at, _)| entries.remove(at)).is_ok())).await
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
        assert_eq!(library().list().unwrap().len(), 9);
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
