//! Takes a message that the provider refused out of an actor's conversation, where it would fail every later one.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use fabric_api::Runner;

/// A conversation's file before an activation. A runner only appends to it.
pub(super) struct Checkpoint(PathBuf, Option<Metadata>);

impl Checkpoint {
    pub fn of(session: PathBuf, runner: Runner) -> Self {
        let transcript = (runner == Runner::Claude).then(|| fabric_runners::claude_transcript(&session)).flatten();
        let file = transcript.unwrap_or(session);
        let before = file.metadata().ok();
        Self(file, before)
    }

    /// For a conversation that is closed.
    pub fn roll_back(self) -> io::Result<()> {
        match (self.1, self.0.metadata()) {
            (None, Ok(_)) => fs::remove_file(&self.0),
            (Some(before), Ok(now)) if before.ino() == now.ino() && before.len() < now.len() => {
                File::options().write(true).open(&self.0)?.set_len(before.len())
            }
            _ => Ok(()),
        }
    }
}
