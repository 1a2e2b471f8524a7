//! The `git` command, aimed at one repository whatever the environment says.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use fabric_api::{Result, error, git_env, text};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

#[derive(Clone)]
pub struct Git {
    dir: PathBuf,
    env: Vec<(&'static str, OsString)>,
}

impl Git {
    /// In whichever repository holds `dir`.
    pub fn discover(dir: &Path) -> Self {
        Self { dir: dir.into(), env: Vec::new() }
    }

    pub fn explicit(git_dir: &Path, work_tree: Option<&Path>) -> Self {
        let dir = work_tree.unwrap_or(git_dir);
        Self::discover(dir).with("GIT_DIR", git_dir).with("GIT_WORK_TREE", dir)
    }

    pub fn with(&self, variable: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.env.push((variable, value.into()));
        git
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.dir).arg("--no-optional-locks");
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "core.safecrlf=false"]);
        command.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "submodule.recurse=false"]).args(args);
        for variable in git_env::LOCATIONS {
            command.env_remove(variable);
        }
        #[cfg(test)]
        command.envs(super::tests::NO_USER_CONFIG);
        command.envs(self.env.iter().cloned()).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub async fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        succeeded(args, self.command(args).output().await)
    }

    pub async fn text(&self, args: &[&str]) -> Result<String> {
        Ok(line(&self.bytes(args).await?))
    }

    /// For a command that prints a list under `-z`.
    pub async fn list(&self, args: &[&str]) -> Result<Vec<String>> {
        Ok(records(&self.bytes(args).await?).map(|record| String::from_utf8_lossy(record).into()).collect())
    }

    /// For a command that answers no by exit status 1.
    pub async fn ask(&self, args: &[&str]) -> Result<(bool, Vec<u8>)> {
        match self.command(args).output().await {
            Ok(output) if output.status.code() == Some(1) => Ok((false, output.stdout)),
            output => Ok((true, succeeded(args, output)?)),
        }
    }

    pub async fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn()?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        // A write fails only when git has quit, and then its own message says more.
        let (_, output) = tokio::join!(async move { stdin.write_all(input).await }, child.wait_with_output());
        succeeded(args, output)
    }

    /// The object that `name` stands for, if any.
    pub async fn resolve(&self, name: &str) -> Result<Option<String>> {
        let (found, id) = self.ask(&["rev-parse", "--verify", "--quiet", name]).await?;
        Ok(found.then(|| line(&id)))
    }

    pub async fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(older == newer || self.ask(&["merge-base", "--is-ancestor", older, newer]).await?.0)
    }

    /// The files that `git diff-tree` finds for `args`. A rename counts as both of its names.
    pub async fn changed(&self, args: &[&str]) -> Result<Vec<String>> {
        self.list(&[&["diff-tree", "-r", "-z", "--name-only", "--no-renames"], args, &["--"]].concat()).await
    }

    /// What is edited, staged or untracked. A directory that is untracked as a whole is one entry.
    pub async fn local_edits(&self) -> Result<Vec<String>> {
        let entries = self.list(&["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"]).await?;
        Ok(entries.iter().map(|entry| entry[3..].to_owned()).collect())
    }

    /// Whether a directory holds a file that git does not track, ignored or not.
    pub async fn has_untracked(&self, dir: &str) -> Result<bool> {
        Ok(!self.list(&["ls-files", "--others", "-z", "--", &format!(":(literal){dir}/")]).await?.is_empty())
    }

    /// Makes a commit that no ref points to yet: as the user, or as Fabric where git knows no user.
    pub async fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut args = vec!["commit-tree", "--no-gpg-sign", tree, "-m", message];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        if let Ok(commit) = self.text(&args).await {
            return Ok(commit);
        }
        let named = self.with("GIT_AUTHOR_NAME", "Fabric").with("GIT_COMMITTER_NAME", "Fabric");
        let address = "fabric@localhost";
        named.with("GIT_AUTHOR_EMAIL", address).with("GIT_COMMITTER_EMAIL", address).text(&args).await
    }
}

pub fn succeeded(args: &[&str], output: std::io::Result<Output>) -> Result<Vec<u8>> {
    let output = output.map_err(|cause| error!(Failed, "cannot run git: {cause}; install it or add it to PATH"))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(error!(Failed, "git {} failed: {}", args[0], text::clip(said.trim(), 2000)))
}

pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

fn line(output: &[u8]) -> String {
    String::from_utf8_lossy(output.strip_suffix(b"\n").unwrap_or(output)).into()
}
