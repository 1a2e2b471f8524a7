//! `memory.recall`: which transcripts a caller may search.

mod search;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use fabric_api::Result;
use fabric_api::actions::memory::{Recall, RecallScope, Recalled};
use serde::Deserialize;

use self::search::Search;
use crate::config::{Project, read_json};
use crate::dispatch::{Call, Perform};

const DEFAULT_LIMIT: usize = 10;
const MAX_LIMIT: usize = 100;

impl Perform for Recall {
    async fn reaches_out(&self, _: &Call) -> bool {
        self.scope != Some(RecallScope::Session)
    }

    async fn perform(self, call: &Call) -> Result<Recalled> {
        let mut search = Search::new(&self.query, self.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT))?;
        let (project, root_id) = (call.host.config.project().clone(), call.caller.root_id.clone());
        let own_only = self.scope == Some(RecallScope::Session);
        let logs: Vec<PathBuf> = match own_only {
            true => {
                call.host.store().await?.lineage(&root_id).await?.iter().map(|run| project.log_file(&run.id)).collect()
            }
            false => entries(&project.logs_dir()).collect(),
        };
        let actors = call.actor_transcripts(own_only).await;
        let searching = tokio::task::spawn_blocking(move || {
            let sessions = pi_sessions(&project).filter(|(id, _)| !own_only || root_id.ends_with(id.as_str()));
            let logs = logs.into_iter().filter_map(|log| Some((log.file_stem()?.to_str()?.to_owned(), log)));
            // A transcript that retention has just removed has nothing to recall.
            sessions.chain(logs).chain(actors).for_each(|(id, file)| _ = search.scan(&id, &file));
            search.best()
        });
        Ok(Recalled { items: searching.await.map_err(std::io::Error::from)? })
    }
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

#[derive(Deserialize)]
struct Header {
    id: String,
    cwd: PathBuf,
}

/// The ids and files of the sessions that ran in the project. Pi names their folders after their directories.
fn pi_sessions(project: &Project) -> impl Iterator<Item = (String, PathBuf)> {
    let roots = [&project.root, &project.checkout];
    let folder_starts = roots.map(|root| format!("-{}-", root.to_string_lossy().replace(['/', '\\', ':'], "-")));
    let is_ours = move |folder: &PathBuf| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        folder_starts.iter().any(|start| name.starts_with(start))
    };
    let setting =
        || read_json(&project.agent_dir.join("settings.json")).ok()?["sessionDir"].as_str().map(PathBuf::from);
    let moved = std::env::var_os("PI_CODING_AGENT_SESSION_DIR").map(PathBuf::from).or_else(setting);
    let moved = moved.and_then(|folder| Project::expand(&folder, &project.checkout).ok());
    let folders = entries(&project.agent_dir.join("sessions")).filter(is_ours).chain(moved);
    folders.flat_map(|folder| entries(&folder)).filter_map(move |file| {
        let first_line = BufReader::new(std::fs::File::open(&file).ok()?).lines().next()?.ok()?;
        let Header { id, cwd } = serde_json::from_str(&first_line).ok()?;
        roots.iter().any(|root| cwd.starts_with(root)).then_some((id, file))
    })
}
