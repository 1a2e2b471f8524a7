//! Small files that every agent needs, read again only when they change.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use fabric_api::{Result, bail, error};
use parking_lot::Mutex;

/// Every worktree brings its own paths, so a long-lived host starts afresh now and then.
const MOST_KEPT: usize = 256;

type Stamp = (Option<SystemTime>, u64);

#[derive(Default)]
pub struct Files(Mutex<HashMap<PathBuf, (Stamp, Arc<str>)>>);

impl Files {
    /// The text without its BOM, or `None` if `path` is no file.
    pub fn read(&self, path: &Path) -> Result<Option<Arc<str>>> {
        let Some(metadata) = path.metadata().ok().filter(|metadata| metadata.is_file()) else { return Ok(None) };
        let stamp = (metadata.modified().ok(), metadata.len());
        let mut kept = self.0.lock();
        if let Some((_, text)) = kept.get(path).filter(|(seen, _)| *seen == stamp) {
            return Ok(Some(text.clone()));
        }
        let bytes = std::fs::read(path).map_err(|cause| error!(Failed, "cannot read {}: {cause}", path.display()))?;
        if bytes.contains(&0) {
            bail!(Invalid, "{} is UTF-16 or binary; save it as UTF-8", path.display());
        }
        let text: Arc<str> = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into();
        if kept.len() >= MOST_KEPT {
            kept.clear();
        }
        kept.insert(path.into(), (stamp, text.clone()));
        Ok(Some(text))
    }
}
