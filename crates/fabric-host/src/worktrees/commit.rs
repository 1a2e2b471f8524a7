//! Putting a worktree's files on its branch, from whatever state an agent left git in.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use fabric_api::{Changes, Result, text};
use tempfile::TempDir;

use super::git::{Git, records};
use super::merge::{Joined, join};
use super::{Worktree, blocking};

impl Worktree {
    /// Commits every edit, and leaves the worktree on its branch.
    pub async fn commit(&self, name: &str) -> Result<Changes> {
        if let Some(_turn) = self.lock_files().await? {
            self.commit_files(name).await?;
        }
        let git = self.shared_git();
        let commit = git.resolve(&self.branch_ref()).await?.unwrap_or_else(|| self.base.clone());
        let files = git.changed(&[&self.base, &commit]).await?;
        Ok(Changes { base: self.base.clone(), commit, files })
    }

    /// Needs `lock_files`. Gives the untracked repositories, which it left out.
    pub(super) async fn commit_files(&self, name: &str) -> Result<Vec<PathBuf>> {
        let (git, git_dir, branch) = (self.git(), self.git_dir(), self.branch_ref());
        let snapshot = Snapshot::take(&git).await?;
        snapshot.leave_out(&tokio::fs::read(self.ready_file()).await?).await?;
        let on_disk = snapshot.commit(&subject("Work of agent", name)).await?;

        // The branch holds more than that when the agent left it after a commit.
        let mut tip = on_disk.clone();
        if let Some(former) = git.resolve(&branch).await? {
            match join(&git, &former, &on_disk, &subject("Join the branches of agent", name)).await {
                Ok(Joined::Commit(joined)) => tip = joined,
                // They conflict, or have no history in common.
                Ok(Joined::Conflicts(_)) | Err(_) => drop(self.save(&former).await?),
            }
        }
        if tip != on_disk {
            snapshot.git.text(&["read-tree", "--reset", "-u", &tip]).await?;
        }

        // A git that was killed with the agent leaves its locks.
        for lock in [git_dir.join("index"), git_dir.join("HEAD"), self.repository.join(&branch)] {
            let _ = fs::remove_file(lock.with_added_extension("lock"));
        }
        git.text(&["update-ref", "-m", "fabric: commit", &branch, &tip]).await?;
        git.text(&["symbolic-ref", "HEAD", &branch]).await?;
        fs::rename(snapshot.index(), git_dir.join("index"))?;
        for (state, command) in UNFINISHED {
            if git_dir.join(state).exists() {
                // It refuses only state that is damaged, and the commit is made by now.
                let _ = git.text(&[command, "--quit"]).await;
            }
        }
        Ok(snapshot.nested)
    }
}

/// The files by which git remembers an operation that is under way, and its command.
pub const UNFINISHED: [(&str, &str); 6] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply/rebasing", "rebase"),
    ("rebase-apply/applying", "am"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

pub fn subject(lead: &str, name: &str) -> String {
    format!("{lead} {}", text::clip(name, 60).replace(char::is_control, " "))
}

/// A checkout's files, staged in a copy of its index so that the real one and its lock play no part.
pub struct Snapshot {
    git: Git,
    scratch: TempDir,
    /// Untracked repositories, which are left out: git would record a link to a commit that only they hold.
    pub nested: Vec<PathBuf>,
}

impl Snapshot {
    pub async fn take(git: &Git) -> Result<Snapshot> {
        let git_dir = PathBuf::from(git.text(&["rev-parse", "--absolute-git-dir"]).await?);
        let scratch = blocking(move || {
            let scratch = tempfile::tempdir_in(&git_dir)?;
            if let Ok(mut index) = File::open(git_dir.join("index")) {
                let mut copy = File::create(scratch.path().join("index"))?;
                std::io::copy(&mut index, &mut copy)?;
                // Git rereads the files that are as new as the index; a fresh date would hide their edits.
                copy.set_modified(index.metadata()?.modified()?)?;
            }
            Ok(scratch)
        })
        .await?;
        let git = git.with("GIT_INDEX_FILE", scratch.path().join("index"));
        // Git does not look at a file that it assumes unchanged, as `core.ignoreStat` has it do with all.
        let tagged = git.bytes(&["ls-files", "-z", "-v"]).await?;
        let assumed: Vec<_> = records(&tagged).filter_map(|entry| entry.strip_prefix(b"h ")).collect();
        if !assumed.is_empty() {
            git.feed(&["update-index", "--no-assume-unchanged", "-z", "--stdin"], &assumed.join(&0)).await?;
        }
        git.text(&["add", "--update", "--sparse"]).await?;
        let untracked = git.bytes(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        let (nested, files): (Vec<_>, Vec<_>) = records(&untracked).partition(|path| path.ends_with(b"/"));
        if !files.is_empty() {
            git.feed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &files.join(&0)).await?;
        }
        let nested = nested.into_iter().map(|path| git.dir().join(OsStr::from_bytes(path))).collect();
        Ok(Snapshot { git, scratch, nested })
    }

    fn index(&self) -> PathBuf {
        self.scratch.path().join("index")
    }

    /// How the files differ from HEAD, in git's raw format.
    pub async fn changes(&self) -> Result<Vec<u8>> {
        self.git.bytes(&["diff-index", "--cached", "--raw", "-z", "--no-renames", "HEAD", "--"]).await
    }

    /// Unstages those of some earlier `changes` that are still as they were.
    async fn leave_out(&self, earlier: &[u8]) -> Result<()> {
        if earlier.is_empty() || self.git.resolve("HEAD").await?.is_none() {
            return Ok(());
        }
        let now = self.changes().await?;
        let (earlier, now): (Vec<_>, Vec<_>) = (records(earlier).collect(), records(&now).collect());
        let earlier: HashSet<_> = earlier.as_chunks::<2>().0.iter().collect();
        let mut entries = Vec::new();
        for change in now.as_chunks::<2>().0.iter().filter(|change| earlier.contains(change)) {
            // ":<old mode> <new mode> <old id> <new id> <status>"; a mode of 0 removes the entry.
            let fields: Vec<_> = change[0][1..].split(|byte| *byte == b' ').collect();
            entries.extend([fields[0], b" ", fields[2], b"\t", change[1], b"\0"].concat());
        }
        self.git.feed(&["update-index", "-z", "--index-info"], &entries).await.map(drop)
    }

    /// A commit of the files on top of HEAD and any half-done merge, or HEAD itself if that says it all.
    pub async fn commit(&self, message: &str) -> Result<String> {
        let git = &self.git;
        let (tree, head, head_tree, merging) = tokio::try_join!(
            git.text(&["write-tree"]),
            git.resolve("HEAD"),
            git.resolve("HEAD^{tree}"),
            git.resolve("MERGE_HEAD"),
        )?;
        let parents: Vec<&str> = head.iter().chain(&merging).map(String::as_str).collect();
        match parents[..] {
            [head] if head_tree.as_ref() == Some(&tree) => Ok(head.into()),
            _ => git.commit_tree(&tree, &parents, message).await,
        }
    }
}
