//! Changing a file safely.
//!
//! - Changes take turns: within a process in the order of their calls, between processes by a lock on the directory.
//! - New content is written beside the file and renamed over it, so the file is always whole.

use std::fs::{self, File, Metadata, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use fabric_api::{Result, bail};
use rustix::fs::Access;
use tokio::sync::Mutex;

use crate::toolbox::{blocking, cannot, require_file};

pub const MAX_EDITED_BYTES: u64 = 256 << 20;
/// Linux gives up after as many.
const MAX_LINKS: usize = 40;

/// Paths that hash alike share a queue.
static QUEUES: [Mutex<()>; 64] = [const { Mutex::const_new(()) }; 64];

/// A file that no other change can touch while this lives.
pub struct Locked {
    path: PathBuf,
    /// `None` for a file that does not exist yet.
    metadata: Option<Metadata>,
    _directory: File,
}

pub async fn change<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(Locked) -> Result<T> + Send + 'static,
) -> Result<T> {
    in_turn(path, false, work).await
}

pub async fn write(path: PathBuf, content: String) -> Result<()> {
    in_turn(path, true, move |file| file.replace(content.as_bytes())).await
}

async fn in_turn<T: Send + 'static>(
    path: PathBuf,
    make_directories: bool,
    work: impl FnOnce(Locked) -> Result<T> + Send + 'static,
) -> Result<T> {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&path);
    let turn = QUEUES[hash as usize % QUEUES.len()].lock().await;
    blocking(move |cancel| {
        let _turn = turn;
        let file = Locked::open(&path, make_directories).map_err(cannot("change", &path))?;
        file.metadata.iter().try_for_each(|metadata| require_file(&path, metadata))?;
        if cancel.is_cancelled() {
            bail!(Cancelled, "cancelled");
        }
        work(file)
    })
    .await
}

impl Locked {
    fn open(path: &Path, make_directories: bool) -> io::Result<Self> {
        // Unlike `canonicalize`, this also follows a link whose target is yet to be made.
        let follow = |link: &PathBuf| Some(parent(link).join(fs::read_link(link).ok()?));
        let path = std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS).last().unwrap_or_default();
        if make_directories && !parent(&path).exists() {
            fs::create_dir_all(parent(&path))?;
        }
        // The final `.` keeps a pipe in the directory's place from being opened.
        let directory = File::open(parent(&path).join("."))?;
        // Some network file systems cannot lock a directory; the queue still orders this process's changes.
        let _ = directory.lock();
        let metadata = match fs::metadata(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            metadata => Some(metadata?),
        };
        Ok(Self { path, metadata, _directory: directory })
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        if self.metadata.as_ref().is_some_and(|metadata| metadata.len() > MAX_EDITED_BYTES) {
            bail!(Invalid, "{} is over {} MiB; change it with bash", self.path.display(), MAX_EDITED_BYTES >> 20);
        }
        fs::read(&self.path).map_err(cannot("read", &self.path))
    }

    pub fn replace(&self, content: &[u8]) -> Result<()> {
        self.swap_in(content).map_err(cannot("write", &self.path))
    }

    fn swap_in(&self, content: &[u8]) -> io::Result<()> {
        // A new file's mode is left to the umask; an old one's content stays private until it has the old mode.
        let mode = Permissions::from_mode(if self.metadata.is_some() { 0o600 } else { 0o666 });
        let mut draft =
            tempfile::Builder::new().prefix(".fabric-").permissions(mode).tempfile_in(parent(&self.path))?;
        draft.as_file_mut().write_all(content)?;
        if let Some(old) = &self.metadata {
            // A rename would not respect a read-only file.
            rustix::fs::access(&self.path, Access::WRITE_OK)?;
            // Only root may keep another user as the owner.
            let _ = fchown(&draft, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&draft, None, Some(old.gid())));
            draft.as_file().set_permissions(old.permissions())?;
            rustix::fs::fsync(&draft)?;
        }
        draft.persist(&self.path)?;
        Ok(())
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
