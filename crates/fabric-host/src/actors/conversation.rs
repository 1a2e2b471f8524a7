//! Carries an actor's conversation between machines, if the store is shared.
//!
//! - An owner fetches it once, before its first activation.
//! - After each activation, and before the reply, it sends what the runner has appended, with credentials masked.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use fabric_api::{Result, Runner};

use super::worker::Worker;
use crate::config::Project;
use crate::redact::{MASK, mask_json};

/// The runner's session file, and the transcript that Claude keeps apart from it.
const FILES: usize = 2;
const SAMPLE_BYTES: usize = 512;

/// How much of each file the store has. `None` until they have been fetched.
#[derive(Default)]
pub(super) struct Shared(Option<[Mark; FILES]>);

/// A start of a file. Its two ends tell whether a runner has rewritten it since, as Pi does for a new format.
#[derive(Clone, Default, PartialEq)]
struct Mark {
    length: usize,
    ends: [Vec<u8>; 2],
}

impl Mark {
    fn of(file: &File, length: usize) -> io::Result<Self> {
        let size = length.min(SAMPLE_BYTES);
        let sample = |at: usize| {
            let mut bytes = vec![0; size];
            file.read_exact_at(&mut bytes, at as u64).map(|()| bytes)
        };
        Ok(Self { length, ends: [sample(0)?, sample(length - size)?] })
    }
}

/// Keeps a file that goes on from `stored`: that is what an activation did before it was cut off on this machine.
fn restore(path: &Path, stored: &[u8]) -> io::Result<Mark> {
    if stored.is_empty() {
        return Ok(Mark::default());
    }
    let agrees = |(here, stored): (&u8, &u8)| here == stored || *stored == MASK;
    if !std::fs::read(path).is_ok_and(|here| here.len() >= stored.len() && here.iter().zip(stored).all(agrees)) {
        let mut file = Project::append_private(path)?;
        file.set_len(0)?;
        file.write_all(stored)?;
    }
    Mark::of(&File::open(path)?, stored.len())
}

/// Gives what the store lacks of a file, and the mark that follows it.
fn unsent(path: &Path, sent: &Mark) -> io::Result<(Vec<u8>, Mark)> {
    let mut file = match File::open(path) {
        Err(fault) if fault.kind() == io::ErrorKind::NotFound => return Ok((Vec::new(), sent.clone())),
        file => file?,
    };
    let start = if Mark::of(&file, sent.length).is_ok_and(|now| now == *sent) { sent.length } else { 0 };
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start as u64))?;
    file.read_to_end(&mut bytes)?;
    mask_json(&mut bytes);
    let mark = Mark::of(&file, start + bytes.len())?;
    Ok((bytes, mark))
}

/// The first file, `context`, says where the second is.
fn locate(context: &Path, number: usize, runner: Runner) -> Option<PathBuf> {
    match (number, runner) {
        (0, _) => Some(context.into()),
        (_, Runner::Claude) => fabric_runners::claude_transcript(context),
        _ => None,
    }
}

impl Worker {
    pub(super) async fn fetch_conversation(&mut self, runner: Runner) -> Result<()> {
        if !self.store.is_shared() || self.shared.0.is_some() {
            return Ok(());
        }
        let files = self.host.actor_files(&self.id);
        self.host.fetch_log(&files.transcript()).await;
        let mut marks: [Mark; FILES] = Default::default();
        for (number, mark) in marks.iter_mut().enumerate() {
            let Some(path) = locate(&files.context(), number, runner) else { continue };
            let stored = self.store.conversation(&self.id, number).await?;
            *mark = tokio::task::spawn_blocking(move || restore(&path, &stored)).await.map_err(io::Error::from)??;
        }
        self.shared.0 = Some(marks);
        Ok(())
    }

    /// What a fault leaves unsent goes with the next activation's.
    pub(super) async fn send_conversation(&mut self, runner: Runner) -> Result<()> {
        let (context, Some(marks)) = (self.host.actor_files(&self.id).context(), &mut self.shared.0) else {
            return Ok(());
        };
        // Last to first, so that the store never names a transcript that it lacks.
        for (number, sent) in marks.iter_mut().enumerate().rev() {
            let Some(path) = locate(&context, number, runner) else { continue };
            let (bytes, mark) = unsent(&path, sent)?;
            self.store.write_conversation(&self.id, self.epoch, number, mark.length - bytes.len(), &bytes).await?;
            *sent = mark;
        }
        // Whoever gets the reply finds the activation's log and status too.
        self.host.recorder.save(&self.store).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_appended_is_sent_unless_the_file_was_rewritten() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (path, old) = (file.path(), "old\n".repeat(1000));
        let sent = restore(path, old.as_bytes()).unwrap();
        let after = |content: String| {
            std::fs::write(path, content).unwrap();
            String::from_utf8(unsent(path, &sent).unwrap().0).unwrap()
        };
        for rewritten in ["short\n".into(), old.replacen("old", "new", 1), old.replace("old", "older")] {
            assert_eq!(after(rewritten.clone()), rewritten);
        }
        assert_eq!(after(format!("{old}new\n")), "new\n");
        let sent = restore(path, old.as_bytes()).unwrap();
        assert_eq!(unsent(path, &sent).unwrap().0, b"new\n");
    }

    #[test]
    fn a_credential_is_not_sent_and_stays_on_its_own_machine() {
        let (file, line) = (tempfile::NamedTempFile::new().unwrap(), "\"use Bearer abcdefgh\"\n");
        std::fs::write(file.path(), line).unwrap();
        let (stored, _) = unsent(file.path(), &Mark::default()).unwrap();
        assert_eq!(stored, b"\"use ****** ********\"\n");
        restore(file.path(), &stored).unwrap();
        assert_eq!(std::fs::read_to_string(file.path()).unwrap(), line);
    }
}
