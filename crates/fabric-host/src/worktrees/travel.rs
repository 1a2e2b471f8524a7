//! Carrying a worktree's commits between two clones of its repository, as git packs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use fabric_api::{Result, bail, error, text};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::git::{self, Git};
use super::{Worktree, lock};

const MAX_PACK_MIB: usize = 32;
const FETCH_LIMIT: Duration = Duration::from_secs(300);

/// A commit, and the id under which its pack is kept.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Parcel {
    pub id: String,
    pub commit: String,
}

impl Worktree {
    /// Whether this machine has its repository.
    pub fn is_here(&self) -> bool {
        self.repository.exists()
    }

    /// The same branch and work, for the clone at `checkout`.
    pub async fn in_clone(self, checkout: &Path, parent_dir: &Path) -> Result<Self> {
        let Self { path, source, repository, .. } = Self::plan(checkout, parent_dir, "", "").await?;
        let path = path.with_file_name(self.label());
        Ok(Self { cwd: self.cwd_under(&path), path, source, repository, ..self })
    }

    fn cwd_under(&self, root: &Path) -> PathBuf {
        root.components().chain(self.cwd.components().skip(self.path.components().count())).collect()
    }

    /// Makes way for work in another clone, and gives the commit that it starts from.
    pub async fn depart(&mut self) -> Result<String> {
        self.arriving = None;
        if self.git_dir().exists() {
            self.clean_up(false).await?;
        }
        if let Some(tip) = self.shared_git().resolve(&self.branch_ref()).await? {
            return Ok(tip);
        }
        self.not_carried = Git::discover(&self.source).local_edits().await?;
        Ok(self.base.clone())
    }

    /// The commits that another clone can fetch for itself.
    pub async fn pushed(&self) -> Result<Vec<String>> {
        Ok(self.shared_git().text(&["rev-parse", "--remotes=origin"]).await?.lines().map(String::from).collect())
    }

    /// What it takes to have `commit`, for a clone that has `known`.
    pub async fn pack(&self, commit: &str, known: &[String]) -> Result<Vec<u8>> {
        let (args, limit) = (["pack-objects", "--revs", "--stdout", "--quiet"], MAX_PACK_MIB << 20);
        let mut child = self.shared_git().command(&args).stdin(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let revisions: String =
            known.iter().map(|known| format!("^{known}\n")).chain([format!("{commit}\n")]).collect();
        // A write fails only when git has quit, and then its own message says more.
        _ = input.write_all(revisions.as_bytes()).await;
        drop(input);
        let mut pack = Vec::new();
        if output.take(limit as u64 + 1).read_to_end(&mut pack).await? > limit {
            bail!(Refused, "the commits have more than the {MAX_PACK_MIB} MiB that may travel through the store");
        }
        git::succeeded(&args, child.wait_with_output().await).map(|_| pack)
    }

    /// Whether the commit is here with all that it refers to.
    async fn has(&self, commit: &str) -> bool {
        let walk = ["rev-list", "--quiet", "--objects", "--not", "--all", "--not", "--end-of-options", commit, "--"];
        self.shared_git().text(&walk).await.is_ok()
    }

    /// Gives whether the commit is here now.
    async fn unpack(&self, commit: &str, pack: impl Future<Output = Result<Vec<u8>>>) -> Result<bool> {
        if self.has(commit).await {
            return Ok(true);
        }
        let pack = pack.await?;
        if pack.is_empty() {
            bail!(NotFound, "the store no longer keeps the commit {commit}; see retention.runDays");
        }
        self.shared_git().feed(&["index-pack", "--stdin"], &pack).await?;
        Ok(self.has(commit).await)
    }

    async fn fetch(&self) -> Result<()> {
        let (args, _turn) = (["fetch", "--quiet", "origin"], self.lock_repository().await?);
        let mut fetch = Git::discover(&self.source).with("GIT_TERMINAL_PROMPT", "0").command(&args);
        let output = tokio::time::timeout(FETCH_LIMIT, fetch.kill_on_drop(true).output()).await;
        git::succeeded(&args, output.map_err(|_| error!(Failed, "git fetch timed out"))?).map(drop)
    }

    /// Turns a planned worktree into the counterpart of one in another clone, with its branch at `start`.
    pub async fn stand_in_for(
        &mut self,
        home: &Worktree,
        start: &Parcel,
        pack: impl Future<Output = Result<Vec<u8>>>,
    ) -> Result<()> {
        if !self.unpack(&start.commit, pack).await? {
            let cause = self.fetch().await.map_or_else(|fault| fault.message, |()| "its origin lacks it too".into());
            if !self.has(&start.commit).await {
                let commit = text::head(&start.commit, 12);
                bail!(
                    NotFound,
                    "the worker's clone lacks the history of {commit} ({cause}); give both the same origin"
                );
            }
        }
        self.shared_git().text(&["update-ref", &self.branch_ref(), &start.commit]).await?;
        self.cwd = home.cwd_under(&self.path);
        (self.base, self.not_carried) = (home.base.clone(), home.not_carried.clone());
        Ok(())
    }

    /// Puts the branch at the parcel's commit and checks it out: once, and only where the repository is.
    pub async fn receive(&self, parcel: &Parcel, pack: impl Future<Output = Result<Vec<u8>>>) -> Result<()> {
        if !self.is_here() {
            return Ok(());
        }
        let receipts = self.repository.join("fabric-received");
        fs::create_dir_all(&receipts)?;
        let receipt =
            lock(File::options().create(true).append(true).open(receipts.join(super::slug(&parcel.id)))?).await?;
        if receipt.metadata()?.len() > 0 {
            return Ok(());
        }
        if !self.unpack(&parcel.commit, pack).await? {
            bail!(NotFound, "this clone lacks the commit {} that the work started from", self.base);
        }
        self.shared_git().text(&["update-ref", &self.branch_ref(), &parcel.commit]).await?;
        self.clone().create(None, &[]).await?;
        Ok(receipt.set_len(1)?)
    }
}
