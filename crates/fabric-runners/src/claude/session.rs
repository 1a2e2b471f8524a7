//! Claude keeps a conversation itself, so a session file holds only its id.

use std::io::{self, Write};
use std::path::Path;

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
            Ok(Pointer { claude_session_id }) => Ok(Some(claude_session_id)),
            Err(cause) => Err(unreadable(&cause)),
        },
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(unreadable(&cause)),
    }
}

pub fn write(file: &Path, id: &str) -> io::Result<()> {
    let dir = file.parent().unwrap_or(file);
    std::fs::create_dir_all(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    writeln!(draft, "{}", serde_json::to_string(&Pointer { claude_session_id: id.into() })?)?;
    draft.persist(file)?;
    Ok(())
}
