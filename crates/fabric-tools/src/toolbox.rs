//! What every core tool shares: where it works, how it reads a path, and how it leaves the runtime's thread.

use std::fs::Metadata;
use std::io;
use std::path::{Component, Path, PathBuf};

use fabric_api::{Error, Result, bail, error};
use tokio_util::sync::CancellationToken;

/// What a cut result keeps free for the notice that says so.
const NOTICE_CHARS: usize = 300;

#[derive(Clone, Debug)]
pub struct Toolbox {
    pub cwd: PathBuf,
    /// Added to the environment of commands.
    pub env: Vec<(String, String)>,
    /// The longest result. A longer one is cut, with a notice that says how to get the rest.
    pub max_chars: usize,
}

impl Toolbox {
    /// The absolute path that a tool takes `path` for. As in Pi, `..` is resolved by name, not through links.
    pub fn resolve(&self, path: &str) -> PathBuf {
        resolve(&self.cwd, path)
    }

    /// The characters that a cut result may keep.
    pub(crate) fn room(&self) -> usize {
        self.max_chars - NOTICE_CHARS.min(self.max_chars / 2)
    }

    /// Text with more bytes than this is surely too long.
    pub(crate) fn max_bytes(&self) -> usize {
        self.max_chars.saturating_mul(char::MAX_LEN_UTF8)
    }
}

/// A path as a person writes one: relative to `cwd`, absolute, under `~`, or a `file://` URL.
pub fn resolve(cwd: &Path, path: &str) -> PathBuf {
    let from_home = || Some(std::env::home_dir()?.join(Path::new(path).strip_prefix("~").ok()?));
    let from_url = || url::Url::parse(path).ok().filter(|_| path.starts_with("file://"))?.to_file_path().ok();
    let mut resolved = PathBuf::new();
    for component in cwd.join(from_home().or_else(from_url).unwrap_or_else(|| path.into())).components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            name => resolved.push(name),
        }
    }
    resolved
}

/// Runs `work` on another thread. Its token is cancelled when the future is dropped.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Result<T> + Send + 'static,
) -> Result<T> {
    let cancel = CancellationToken::new();
    let _on_drop = cancel.clone().drop_guard();
    tokio::task::spawn_blocking(move || work(&cancel)).await.map_err(|cause| error!(Failed, "{cause}"))?
}

/// A reader that fails once its call is cancelled, so that a huge file holds no thread.
pub(crate) struct Cancellable<'a, R>(pub R, pub &'a CancellationToken);

impl<R: io::Read> io::Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::Error::other("cancelled")) } else { self.0.read(buffer) }
    }
}

/// Names the path in an I/O error.
pub(crate) fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error + Copy {
    move |cause| match cause.kind() {
        io::ErrorKind::NotFound => error!(NotFound, "Path not found: {}", path.display()),
        _ => error!(Failed, "Cannot {verb} {}: {cause}", path.display()),
    }
}

/// Refuses all but regular files: opening a pipe or a device could block for ever.
pub(crate) fn require_file(path: &Path, metadata: &Metadata) -> Result<()> {
    match metadata {
        _ if metadata.is_file() => Ok(()),
        _ if metadata.is_dir() => bail!(Invalid, "{} is a directory, not a file; list it with ls", path.display()),
        _ => bail!(Invalid, "{} is a device, pipe or socket, not a file; use bash for it", path.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_pi_reads_them() {
        let home = std::env::home_dir().unwrap();
        let resolved = |path| resolve(Path::new("/p/q"), path);
        assert_eq!([resolved("~"), resolved("~/a")], [home.clone(), home.join("a")]);
        for (path, expected) in
            [("", "/p/q"), ("./a/../../b", "/p/b"), ("/../a", "/a"), ("file:///a%20b", "/a b"), ("@t/~", "/p/q/@t/~")]
        {
            assert_eq!(resolved(path), Path::new(expected));
        }
    }
}
