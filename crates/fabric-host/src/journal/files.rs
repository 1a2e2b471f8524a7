//! The guard on stale writes: what a resumed program believes of a file has to be true when it writes there.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fabric_api::Action;
use fabric_api::actions::pi::{Edit, Read, Write};

use super::entry::{Key, digest};
use super::past::Asked;
use crate::dispatch::Call;

/// A larger file is known by its size and date, so that taking a fingerprint is always quick.
const HASHED_BYTES: u64 = 256 << 10;

/// The file that a call reads or writes.
pub(super) fn path_of(call: &Call, asked: Asked) -> Option<PathBuf> {
    let path =
        asked.arguments["path"].as_str().filter(|_| [Read::NAME, Write::NAME, Edit::NAME].contains(&asked.reference));
    Some(call.toolbox().resolve(path?))
}

pub(super) fn fingerprint(path: &Path) -> String {
    match path.metadata() {
        Ok(file) if file.is_file() && file.len() <= HASHED_BYTES => digest(&[&std::fs::read(path).unwrap_or_default()]),
        Ok(file) => format!("{} {}.{}", file.len(), file.mtime(), file.mtime_nsec()),
        Err(_) => "absent".into(),
    }
}

/// The files that the program knows only from replayed calls.
#[derive(Default)]
pub(super) struct Files(HashMap<PathBuf, Belief>);

#[derive(Default)]
struct Belief {
    fingerprint: String,
    /// The reads since the program last wrote there. To repeat an earlier one would be to repeat that write.
    reads: Vec<Key>,
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

impl Files {
    pub fn replayed_read(&mut self, path: &Path, fingerprint: String, key: Key) {
        let belief = self.0.entry(real(path)).or_default();
        belief.fingerprint = fingerprint;
        belief.reads.push(key);
    }

    pub fn replayed_write(&mut self, path: &Path, fingerprint: String) {
        if let Some(belief) = self.0.get_mut(&real(path)) {
            *belief = Belief { fingerprint, reads: Vec::new() };
        }
    }

    /// The program has seen the file as it is.
    pub fn refresh(&mut self, path: &Path) {
        if !self.0.is_empty() {
            self.0.remove(&real(path));
        }
    }

    /// If the file is not as the program believes, the reads that misled it.
    pub fn stale_reads(&self, path: &Path) -> Option<&[Key]> {
        let belief = if self.0.is_empty() { None } else { self.0.get(&real(path)) }?;
        (belief.fingerprint != fingerprint(path)).then_some(&belief.reads)
    }
}
