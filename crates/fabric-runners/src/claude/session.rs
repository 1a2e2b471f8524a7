//! Claude keeps a conversation in a transcript of its own, so a session file holds only its id.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fabric_api::{Result, error};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Pointer {
    claude_session_id: String,
}

pub fn read(file: &Path) -> Result<Option<String>> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        error!(
            Failed,
            "cannot read Claude's session id in {}: {cause}; delete the file to start afresh",
            file.display()
        )
    };
    match std::fs::read(file) {
        Ok(json) if json.is_empty() => Ok(None),
        Ok(json) => match serde_json::from_slice(&json) {
            // It becomes a file's name.
            Ok(Pointer { claude_session_id }) if claude_session_id.contains('/') => Err(unreadable(&"it is no id")),
            Ok(Pointer { claude_session_id }) => Ok(Some(claude_session_id)),
            Err(cause) => Err(unreadable(&cause)),
        },
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(unreadable(&cause)),
    }
}

/// Where a transcript from another machine goes. Claude goes on writing to it only under this name.
fn carried(file: &Path, id: &str) -> PathBuf {
    file.with_file_name(format!("{id}.jsonl"))
}

/// What `--resume` takes.
pub fn resumable(file: &Path, id: &str) -> OsString {
    Some(carried(file, id)).filter(|path| path.exists()).map_or_else(|| id.into(), Into::into)
}

/// Where the transcript of a session file's conversation is, or else where to put it. `None` before the first reply.
pub fn claude_transcript(file: &Path) -> Option<PathBuf> {
    let carried = carried(file, &read(file).ok()??);
    let moved = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let projects = moved.or_else(|| Some(std::env::home_dir()?.join(".claude")))?.join("projects");
    let name = carried.file_name()?;
    let own = projects.read_dir().into_iter().flatten().flatten().map(|project| project.path().join(name));
    let found = [carried.clone()].into_iter().chain(own).find(|path| path.exists());
    found.or(Some(carried))
}

pub fn write(file: &Path, id: &str) -> io::Result<()> {
    let dir = file.parent().unwrap_or(file);
    std::fs::create_dir_all(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    writeln!(draft, "{}", serde_json::to_string(&Pointer { claude_session_id: id.into() })?)?;
    draft.persist(file)?;
    Ok(())
}
