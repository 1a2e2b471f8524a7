//! A log on a shared store. Its writer sends each line there, and any other machine fills the same file from that.
//!
//! A writer starts from a file that is up to date, and stays ahead of the store. So no reader ever fills a file that
//! is being written, and readers that race write the same bytes to the same places.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use fabric_api::Result;
use fabric_store::Store;
use serde::Serialize;

use crate::Host;
use crate::config::Project;

const FETCHED_LINES: usize = 5000;
const FETCHED_BYTES: usize = 1 << 20;

impl Host {
    /// The store, if it keeps logs for other machines, and its name for the log at `path`.
    pub(crate) fn shared_log(&self, path: &Path) -> Option<(&Store, String)> {
        let store = self.store_if_open().filter(|store| store.is_shared())?;
        Some((store, path.strip_prefix(self.config.project().state_dir()).ok()?.display().to_string()))
    }

    pub(crate) fn share_entry(&self, path: &Path, entry: &impl Serialize) {
        if let Some((_, log)) = self.shared_log(path)
            && let Ok(line) = serde_json::to_string(entry)
        {
            self.recorder.log_line(log, line);
        }
    }

    /// Adds to the file what other machines have logged. A fault fails only the file, which a later fetch mends.
    pub(crate) async fn fetch_log(&self, path: &Path) {
        if let Some((store, log)) = self.shared_log(path) {
            _ = Box::pin(fetch(store, &log, path)).await;
        }
    }
}

async fn fetch(store: &Store, log: &str, path: &Path) -> Result<()> {
    let Some((last, line)) = store.log_before(log, u64::MAX, 1, 0).await?.pop() else { return Ok(()) };
    let length = path.metadata().map_or(0, |file| file.len());
    if length > last + line.len() as u64 {
        return Ok(());
    }
    // The file starts with the oldest line that retention has left.
    let Some((base, first)) = store.log_from(log, 0, 1, 0).await?.pop() else { return Ok(()) };
    Project::append_private(path)?;
    let (file, mut start) = (File::options().read(true).write(true).open(path)?, vec![0; first.len()]);
    let mut next = base;
    if file.read_exact_at(&mut start, 0).is_ok() && start == first.as_bytes() {
        // Its last line may be torn.
        next = store.log_before(log, base + length, 1, 0).await?.pop().map_or(base, |(offset, _)| offset);
    } else if length > 0 {
        file.set_len(0)?;
    }
    while next <= last {
        let lines = store.log_from(log, next, FETCHED_LINES, FETCHED_BYTES).await?;
        let text: String = lines.iter().flat_map(|(_, line)| [line, "\n"]).collect();
        if lines.first().is_none_or(|(offset, _)| *offset != next) {
            break;
        }
        file.write_all_at(text.as_bytes(), next - base)?;
        next += text.len() as u64;
    }
    Ok(())
}
