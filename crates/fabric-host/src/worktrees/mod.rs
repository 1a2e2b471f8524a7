//! A git worktree and a branch for one run.
//!
//! - Nothing is removed before what it holds is reachable from a ref. Files that git ignores are the exception.
//! - The source checkout changes only in `merge`, and there by one fast-forward or not at all.
//! - No hook runs and nothing is signed, since nobody is there to answer either.
//!
//! This module knows no runs and no store: a `Worktree` is plain data that any process can act on.

mod clean_up;
mod commit;
mod create;
pub(crate) mod git;
mod merge;
mod setup;
#[cfg(test)]
mod tests;
mod travel;

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use fabric_api::{Result, error, text};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard};

use git::Git;
pub use travel::Parcel;

const BRANCH_PREFIX: &str = "pi-fabric/";

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    /// Its root.
    pub path: PathBuf,
    /// Where the agent works: the counterpart of the directory that it asked for, else the root.
    pub cwd: PathBuf,
    pub branch: String,
    /// The commit that it started from.
    pub base: String,
    /// What had local edits in the source checkout when the worktree was created.
    pub not_carried: Vec<String>,
    /// The work that was done in another clone, if it was.
    pub arriving: Option<Parcel>,
    /// The root of the checkout that it came from.
    source: PathBuf,
    /// The git directory that all of the repository's worktrees share.
    repository: PathBuf,
}

impl Worktree {
    /// Decides where a run's worktree goes, and creates nothing.
    pub async fn plan(source_cwd: &Path, parent_dir: &Path, name: &str, run_id: &str) -> Result<Worktree> {
        let git = Git::discover(source_cwd);
        let (source, repository, base, directory) = tokio::join!(
            git.text(&["rev-parse", "--show-toplevel"]),
            git.text(&["rev-parse", "--git-common-dir"]),
            git.resolve("HEAD"),
            git.resolve("HEAD:./"),
        );
        let shown = source_cwd.display();
        let source = source.map_err(|cause| {
            error!(Invalid, "`worktree` needs a git repository at {shown}; run `git init` or drop `worktree` ({cause})")
        })?;
        let base = base?.ok_or_else(|| {
            error!(Invalid, "`worktree` needs a commit to start from, and the repository at {shown} has none; make one")
        })?;
        let source = Path::new(&source).canonicalize()?;
        let label = format!("{}-{}", slug(name), text::head(&slug(run_id), 8).trim_end_matches('-'));
        let path = canonical(parent_dir)?.join(&label);
        let cwd = match source_cwd.canonicalize()?.strip_prefix(&source) {
            Ok(within) if directory?.is_some() => path.components().chain(within.components()).collect(),
            _ => path.clone(),
        };
        let repository = source_cwd.join(repository?).canonicalize()?;
        let branch = format!("{BRANCH_PREFIX}{label}");
        Ok(Worktree { path, cwd, branch, base, not_carried: Vec::new(), arriving: None, source, repository })
    }

    fn label(&self) -> &str {
        self.branch.trim_start_matches(BRANCH_PREFIX)
    }

    fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// Where git keeps this worktree's HEAD and index.
    fn git_dir(&self) -> PathBuf {
        self.repository.join("worktrees").join(self.label())
    }

    /// Exists only while the files are whole, so that half a checkout is never taken for deletions.
    /// It lists what the set-up command changed.
    fn ready_file(&self) -> PathBuf {
        self.git_dir().join("fabric-ready")
    }

    fn is_ready(&self) -> bool {
        self.ready_file().exists() && self.path.exists()
    }

    /// Git in the worktree. Both directories are named, as an agent may have removed or replaced `.git`.
    fn git(&self) -> Git {
        Git::explicit(&self.git_dir(), Some(&self.path))
    }

    /// Git for refs and objects, which works when the worktree or its source is gone.
    fn shared_git(&self) -> Git {
        Git::explicit(&self.repository, None)
    }

    /// Keeps `commit` reachable for good. The name ends in the commit, so no ref is ever overwritten.
    async fn save(&self, commit: &str) -> Result<String> {
        let name = format!("refs/fabric/saved/{}-{}", self.label(), text::head(commit, 8));
        self.shared_git().text(&["update-ref", &name, commit]).await?;
        Ok(name)
    }

    /// Takes turns with every Fabric process on this repository. Git does not wait for its own locks, and
    /// fails on a sibling worktree that is half added.
    async fn lock_repository(&self) -> Result<(File, MutexGuard<'static, ()>)> {
        // Waiters queue here, or a wide fan-out would fill the pool of blocking threads.
        static QUEUE: Mutex<()> = Mutex::const_new(());
        let turn = QUEUE.lock().await;
        let path = self.repository.join("fabric-lock");
        let file = File::options().create(true).append(true).open(&path);
        Ok((lock(file.map_err(|cause| error!(Failed, "cannot open {}: {cause}", path.display()))?).await?, turn))
    }

    /// Keeps other commits and cleanups off the files. `None` if they are not whole.
    async fn lock_files(&self) -> Result<Option<File>> {
        let file = match File::options().append(true).open(self.ready_file()) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            file => lock(file?).await?,
        };
        Ok(self.is_ready().then_some(file))
    }
}

/// The lock holds until the file is closed or the process dies.
async fn lock(file: File) -> Result<File> {
    blocking(move || file.lock().map(|()| file)).await
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)??)
}

/// The part of a name that is safe in a branch, a directory and a shell.
fn slug(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match text::head(&words.join("-"), 40).trim_end_matches('-') {
        "" => "agent".into(),
        slug => slug.to_ascii_lowercase(),
    }
}

/// Resolves the links in a path whose end may not exist yet.
fn canonical(path: &Path) -> std::io::Result<PathBuf> {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(_), Some(parent), Some(name)) => Ok(canonical(parent)?.join(name)),
        (resolved, ..) => resolved,
    }
}
