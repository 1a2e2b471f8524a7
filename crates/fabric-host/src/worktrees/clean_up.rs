//! Removing a worktree: first save, then delete. If anything cannot be saved, nothing is deleted.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fabric_api::actions::agents::Cleaned;
use fabric_api::{Result, bail, error};

use super::commit::Snapshot;
use super::git::{Git, records};
use super::{Worktree, blocking};

impl Worktree {
    /// Removes the worktree, and the branch if asked. Doing it again is harmless.
    pub async fn clean_up(&self, delete_branch: bool) -> Result<Cleaned> {
        let [of_branch, off_branch] = self.save_and_remove(delete_branch).await?;
        Ok(Cleaned { cleaned: true, saved: of_branch.or(off_branch) })
    }

    /// Gives the ref that has saved the branch, and the first that has saved what is not on it.
    pub async fn save_and_remove(&self, delete_branch: bool) -> Result<[Option<String>; 2]> {
        let files = self.lock_files().await?;
        self.check_still_ours()?;
        let off_branch = match files {
            Some(_) => self.fetch_nested_repositories(self.commit_files(self.label()).await?).await?,
            // The files are gone, but a detached HEAD may still hold commits.
            None => Vec::from_iter(Git::explicit(&self.git_dir(), None).resolve("HEAD").await.unwrap_or_default()),
        };
        let tip = self.shared_git().resolve(&self.branch_ref()).await?;
        let saved = [self.save_unmerged(tip.as_slice()).await?, self.save_unmerged(&off_branch).await?];
        self.remove(delete_branch).await?;
        Ok(saved)
    }

    fn check_still_ours(&self) -> Result<()> {
        let path = self.path.display();
        match fs::read_to_string(self.git_dir().join("gitdir")).map(|link| self.git_dir().join(link.trim_end())) {
            Err(_) if self.path.exists() => {
                bail!(Refused, "git no longer knows {path}, so its files cannot be saved; move or delete it yourself")
            }
            Ok(link) if link.exists() && !self.path.exists() => {
                bail!(Refused, "{path} was moved to {}; use `git worktree remove`", link.with_file_name("").display())
            }
            _ => Ok(()),
        }
    }

    /// Saves each commit that the source checkout lacks, and names the first.
    async fn save_unmerged(&self, commits: &[String]) -> Result<Option<String>> {
        if commits.is_empty() {
            return Ok(None);
        }
        let git = self.shared_git();
        // A detached HEAD is no home: it can move away.
        let branch = Git::discover(&self.source).text(&["symbolic-ref", "HEAD"]).await.ok();
        let mut saved = None;
        for commit in commits.iter().filter(|commit| **commit != self.base) {
            let is_merged = match &branch {
                Some(branch) if *branch != self.branch_ref() => git.is_ancestor(commit, branch).await.unwrap_or(false),
                _ => false,
            };
            if !is_merged {
                saved.get_or_insert(self.save(commit).await?);
            }
        }
        Ok(saved)
    }

    /// Copies in what exists only in submodules and other repositories inside the worktree, as a commit for each.
    async fn fetch_nested_repositories(&self, untracked: Vec<PathBuf>) -> Result<Vec<String>> {
        let mut waiting = [untracked, submodules(&self.git()).await?].concat();
        let mut commits = Vec::new();
        while let Some(path) = waiting.pop() {
            let git = Git::explicit(&path.join(".git"), Some(&path));
            let snapshot = Snapshot::take(&git).await?;
            commits.extend(self.fetch_own_work(&git, &snapshot).await.map_err(|cause| {
                error!(Refused, "cannot save the repository {}; move or delete it first ({cause})", path.display())
            })?);
            waiting.extend([snapshot.nested, submodules(&git).await?].concat());
        }
        Ok(commits)
    }

    async fn fetch_own_work(&self, git: &Git, snapshot: &Snapshot) -> Result<Option<String>> {
        let within = git.dir().strip_prefix(&self.path).unwrap_or(git.dir());
        let message = format!("The repository at {}", within.display());
        let files = snapshot.commit(&message).await?;
        let tips = git.text(&["for-each-ref", "--format=%(objectname)", "refs/heads", "refs/stash"]).await?;
        let parents: Vec<&str> = std::iter::once(files.as_str()).chain(tips.lines()).collect();
        // The commit that a submodule was pinned to came from elsewhere, though no remote branch may hold it.
        let pinned = self.shared_git().resolve(&format!("{}:{}", self.base, within.display())).await?;
        let mut own = [&["rev-list", "-1", "--ignore-missing"], &parents[..], &["--not", "--remotes"]].concat();
        own.extend(pinned.as_deref());
        if git.text(&own).await?.is_empty() {
            return Ok(None);
        }
        let all = git.commit_tree(&format!("{files}^{{tree}}"), &parents, &message).await?;
        // Objects travel as a pack, since settings may forbid a fetch from a local path.
        let pack = git.feed(&["pack-objects", "--revs", "--stdout", "--quiet"], format!("{all}\n").as_bytes()).await?;
        self.shared_git().feed(&["index-pack", "--stdin"], &pack).await?;
        // A shallow clone's history has holes, and a ref to it would break this repository.
        self.shared_git().text(&["rev-list", "--quiet", "--objects", &all, "--"]).await?;
        Ok(Some(all))
    }

    /// Deletes without saving. `git worktree remove` would refuse a damaged worktree, and `prune` reaches the user's.
    pub(super) async fn remove(&self, delete_branch: bool) -> Result<()> {
        let _ = fs::remove_file(self.ready_file());
        delete(self.path.clone()).await?;
        let _turn = self.lock_repository().await?;
        delete(self.git_dir()).await?;
        let git = self.shared_git();
        if delete_branch && git.resolve(&self.branch_ref()).await?.is_some() {
            git.text(&["branch", "--delete", "--force", "--quiet", &self.branch]).await?;
        }
        Ok(())
    }
}

/// Those that are checked out.
async fn submodules(git: &Git) -> Result<Vec<PathBuf>> {
    let entries = git.bytes(&["ls-files", "-z", "--format=%(objectmode) %(path)"]).await?;
    let links = records(&entries).filter_map(|entry| entry.strip_prefix(b"160000 "));
    Ok(links.map(|path| git.dir().join(OsStr::from_bytes(path))).filter(|path| path.join(".git").exists()).collect())
}

async fn delete(dir: PathBuf) -> Result<()> {
    let doing = format!("cannot delete {}", dir.display());
    let deleted = blocking(move || match fs::remove_dir_all(&dir) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        // Build tools make their caches read-only.
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
            make_writable(&dir).and_then(|()| fs::remove_dir_all(&dir))
        }
        deleted => deleted,
    });
    deleted.await.map_err(|cause| cause.context(doing))
}

fn make_writable(dir: &Path) -> io::Result<()> {
    fs::set_permissions(dir, fs::Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_writable(&entry.path())?;
        }
    }
    Ok(())
}
