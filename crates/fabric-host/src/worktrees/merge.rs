//! Merging a worktree's branch into its source. The merge is made in memory, so a conflict touches no file.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use fabric_api::actions::agents::Merged;
use fabric_api::{Result, bail};

use super::Worktree;
use super::commit::{UNFINISHED, subject};
use super::git::{Git, records};

impl Worktree {
    /// Merges the branch, with any edits made in the worktree since the run, into the source checkout's HEAD.
    pub async fn merge(&self, name: &str) -> Result<Merged> {
        self.commit(name).await?;
        let _turn = self.lock_repository().await?;
        let (git, branch, source) = (Git::discover(&self.source), &self.branch, self.source.display());
        let Some(tip) = self.shared_git().resolve(&self.branch_ref()).await? else {
            bail!(NotFound, "branch {branch} is gone; `git for-each-ref refs/fabric/saved` lists what a cleanup saved");
        };
        if !self.source.join(".git").exists() {
            bail!(NotFound, "the checkout {source} is gone; run `git merge {branch}` in another");
        }
        let git_dir = git.text(&["rev-parse", "--absolute-git-dir"]).await?;
        if let Some((_, command)) = UNFINISHED.iter().find(|(state, _)| Path::new(&git_dir).join(state).exists()) {
            bail!(Refused, "a `git {command}` is under way in {source}; finish or abort it, then merge again");
        }

        let head = git.text(&["rev-parse", "--verify", "HEAD"]).await?;
        let ours = if tip == self.base { &tip } else { &head };
        let merged = match join(&git, ours, &tip, &subject("Merge the work of agent", name)).await? {
            Joined::Commit(merged) if merged == *ours => return Ok(Merged { merged: true, conflicts: Vec::new() }),
            Joined::Commit(merged) => merged,
            Joined::Conflicts(conflicts) => return Ok(Merged { merged: false, conflicts }),
        };
        let conflicts = in_the_way(&git, &head, &merged).await?;
        if conflicts.is_empty() {
            let careful = ["--no-autostash", "--no-overwrite-ignore", "--no-squash", "--no-verify-signatures"];
            git.text(&[&["merge", "--ff-only", "--quiet"], &careful[..], &[&merged]].concat()).await?;
        }
        Ok(Merged { merged: conflicts.is_empty(), conflicts })
    }
}

pub enum Joined {
    Commit(String),
    Conflicts(Vec<String>),
}

/// A commit that holds both. It moves no ref.
pub async fn join(git: &Git, ours: &str, theirs: &str, message: &str) -> Result<Joined> {
    for (older, newer) in [(ours, theirs), (theirs, ours)] {
        if git.is_ancestor(older, newer).await? {
            return Ok(Joined::Commit(newer.into()));
        }
    }
    let merge = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs];
    let (is_clean, output) = git.ask(&merge).await?;
    let mut fields = records(&output).map(|field| String::from_utf8_lossy(field).into_owned());
    match fields.next() {
        Some(tree) if is_clean => Ok(Joined::Commit(git.commit_tree(&tree, &[ours, theirs], message).await?)),
        _ => Ok(Joined::Conflicts(fields.collect())),
    }
}

/// The files that moving from `head` to `merged` would write over the user's own: edited, untracked or ignored.
async fn in_the_way(git: &Git, head: &str, merged: &str) -> Result<Vec<String>> {
    let (all, new) = ([head, merged], ["--diff-filter=A", head, merged]);
    let (edits, changed, added) = tokio::try_join!(git.local_edits(), git.changed(&all), git.changed(&new))?;
    let edits: HashSet<_> = edits.iter().map(Path::new).collect();
    let is_file = |path: &Path| git.dir().join(path).symlink_metadata().is_ok_and(|found| !found.is_dir());
    let is_edited = |path: &String| {
        let path = Path::new(path);
        edits.contains(path) || path.ancestors().any(|parent| edits.contains(parent) && is_file(parent))
    };
    let replaced: HashSet<_> = changed.iter().map(Path::new).collect();
    let mut blocked: BTreeSet<_> = changed.iter().filter(|path| is_edited(path)).cloned().collect();
    for name in added {
        let path = Path::new(&name);
        let is_taken = is_file(path)
            || path.ancestors().any(|parent| !replaced.contains(parent) && is_file(parent))
            || git.dir().join(path).is_dir() && git.has_untracked(&name).await?;
        blocked.extend(is_taken.then_some(name));
    }
    Ok(blocked.into_iter().collect())
}
