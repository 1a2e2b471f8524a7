//! A project's directories. Its state lives outside it, so a clone cannot plant any and `git clean` cannot lose any.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use fabric_api::{Result, error};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Project {
    /// The repository's main working tree, else the directory itself.
    pub root: PathBuf,
    /// The working tree that the session is in.
    pub checkout: PathBuf,
    /// The directory whose `.pi/` and `config/` count, and for which trust is decided.
    pub config_dir: PathBuf,
    /// Pi's agent directory.
    pub agent_dir: PathBuf,
}

impl Project {
    /// `cwd` must be canonical.
    pub fn locate(cwd: &Path) -> Result<Self> {
        let moved = std::env::var_os("PI_CODING_AGENT_DIR").filter(|dir| !dir.is_empty());
        let agent_dir = Self::expand(Path::new(&moved.unwrap_or("~/.pi/agent".into())), cwd)?;
        let checkout = cwd.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(cwd);
        let has_config = |dir: &&Path| dir.join(".pi").is_dir() || servers_file_in(dir).is_file();
        let config_dir = cwd.ancestors().take_while(|dir| dir.starts_with(checkout)).find(has_config);
        Ok(Self {
            root: main_working_tree(checkout).unwrap_or_else(|| checkout.into()),
            checkout: checkout.into(),
            config_dir: config_dir.unwrap_or(checkout).into(),
            agent_dir,
        })
    }

    /// A path as Pi reads one in its settings: `~` is the home directory, and a relative one starts at `base`.
    pub(crate) fn expand(path: &Path, base: &Path) -> Result<PathBuf> {
        let home = || std::env::home_dir().ok_or_else(|| error!(Invalid, "there is no home directory; set HOME"));
        Ok(if let Ok(rest) = path.strip_prefix("~") { home()?.join(rest) } else { base.join(path) })
    }

    /// For what is written to JSON together with its directory.
    pub(crate) fn require_utf8(directory: &Path) -> Result<&str> {
        let fault = || error!(Invalid, "the name of {} is not UTF-8; rename that directory", directory.display());
        directory.to_str().ok_or_else(fault)
    }

    pub fn user_settings_file(&self) -> PathBuf {
        self.agent_dir.join("fabric.json")
    }

    pub fn settings_file(&self) -> PathBuf {
        self.config_dir.join(".pi/fabric.json")
    }

    pub fn user_programs_dir(&self) -> PathBuf {
        self.agent_dir.join("fabric/programs")
    }

    pub fn programs_dir(&self) -> PathBuf {
        self.config_dir.join(".pi/fabric/programs")
    }

    pub fn servers_file(&self) -> PathBuf {
        servers_file_in(&self.config_dir)
    }

    /// What counts only in a trusted project.
    pub(crate) fn guarded_files(&self) -> [PathBuf; 3] {
        [self.settings_file(), self.programs_dir(), self.servers_file()]
    }

    pub fn state_dir(&self) -> PathBuf {
        let digest = Sha256::digest(self.root.as_os_str().as_encoded_bytes());
        let hash = hex::encode(&digest[..8]);
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(24).collect();
        self.agent_dir.join("fabric/projects").join(format!("{name}-{hash}"))
    }

    pub(crate) fn logs_dir(&self) -> PathBuf {
        self.state_dir().join("logs")
    }

    pub(crate) fn log_file(&self, run_id: &str) -> PathBuf {
        self.logs_dir().join(format!("{run_id}.jsonl"))
    }

    pub(crate) fn outputs_dir(&self) -> PathBuf {
        self.state_dir().join("outputs")
    }

    /// The session files of handoffs' children.
    pub(crate) fn forks_dir(&self) -> PathBuf {
        self.state_dir().join("forks")
    }

    pub(crate) fn worktrees_dir(&self) -> PathBuf {
        self.state_dir().join("worktrees")
    }

    /// Opens a file for appending that only its owner can read, and makes its directory if need be.
    pub(crate) fn append_private(path: &Path) -> std::io::Result<File> {
        let open = || OpenOptions::new().create(true).append(true).mode(0o600).open(path);
        open().or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
            open()
        })
    }
}

fn servers_file_in(dir: &Path) -> PathBuf {
    let [plain, commented] = ["config/mcporter.json", "config/mcporter.jsonc"].map(|name| dir.join(name));
    if !plain.exists() && commented.exists() { commented } else { plain }
}

/// Follows a linked worktree's `.git` file, which costs far less than starting git.
fn main_working_tree(checkout: &Path) -> Option<PathBuf> {
    let link = std::fs::read_to_string(checkout.join(".git")).ok()?;
    let git_dir = checkout.join(link.strip_prefix("gitdir:")?.trim());
    // A real worktree is pointed back at. Without that, an unpacked archive could join another project's store.
    let back = git_dir.join(std::fs::read_to_string(git_dir.join("gitdir")).ok()?.trim());
    let common = git_dir.join(std::fs::read_to_string(git_dir.join("commondir")).ok()?.trim()).canonicalize().ok()?;
    let linked =
        back.canonicalize().ok()? == checkout.join(".git") && git_dir.canonicalize().ok()?.starts_with(&common);
    linked.then(|| if common.ends_with(".git") { common.parent().unwrap_or(&common).into() } else { common })
}
