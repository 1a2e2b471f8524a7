//! Adding a worktree. Only its registration takes turns; the files are written in parallel.

use fabric_api::{Result, bail};

use super::commit::Snapshot;
use super::{BRANCH_PREFIX, Worktree, git, git::Git, setup};

impl Worktree {
    /// Checks the branch out and runs `setup` there, unless that is done already. A failure leaves nothing behind.
    pub async fn create(&mut self, setup: Option<&str>, env: &[(String, String)]) -> Result<()> {
        if self.is_ready() {
            return Ok(());
        }
        if self.path.exists() || self.git_dir().exists() {
            self.clean_up(false).await?;
        }
        let is_new = self.shared_git().resolve(&self.branch_ref()).await?.is_none();
        let created = self.fill(is_new, setup, env).await;
        if created.is_err() {
            // The first error is the one to report.
            let _ = self.remove(is_new).await;
        }
        created
    }

    async fn fill(&mut self, is_new: bool, setup: Option<&str>, env: &[(String, String)]) -> Result<()> {
        let source = Git::discover(&self.source);
        let (local_edits, checked_out) = tokio::join!(source.local_edits(), self.check_out(is_new));
        checked_out?;
        if is_new {
            self.not_carried = local_edits?;
        }
        let mut made_by_setup = Vec::new();
        if let Some(command) = setup.filter(|command| !command.trim().is_empty()) {
            setup::run(command, &self.path, &self.source, env).await?;
            made_by_setup = Snapshot::take(&self.git()).await?.changes().await?;
        }
        Ok(tokio::fs::write(self.ready_file(), made_by_setup).await?)
    }

    async fn check_out(&self, is_new: bool) -> Result<()> {
        let path = self.path.to_string_lossy();
        let what: &[&str] = if is_new { &["-b", &self.branch, &path, &self.base] } else { &[&path, &self.branch] };
        let add = [&["worktree", "add", "--quiet", "--no-checkout"], what].concat();
        let turn = self.lock_repository().await?;
        // From the source, whose sparse-checkout patterns git copies.
        if let Err(fault) = Git::discover(&self.source).text(&add).await {
            let folder = BRANCH_PREFIX.trim_end_matches('/');
            if self.shared_git().resolve(&format!("refs/heads/{folder}")).await?.is_some() {
                bail!(Conflict, "git cannot have both {} and your branch {folder}; rename yours", self.branch);
            }
            return Err(fault);
        }
        drop(turn);

        let reset = ["-c", "checkout.workers=0", "reset", "--hard", "--quiet"];
        git::succeeded(&reset[2..], self.git().command(&reset).kill_on_drop(true).output().await)?;
        // A sparse checkout may leave it out.
        Ok(tokio::fs::create_dir_all(&self.cwd).await?)
    }
}
