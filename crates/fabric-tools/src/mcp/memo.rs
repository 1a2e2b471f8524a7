//! A server's tools as it last listed them, so that a prompt can name them without starting it.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use fabric_api::actions::tools::ActionInfo;

pub struct Memo {
    file: PathBuf,
    recalled: OnceLock<Option<Vec<ActionInfo>>>,
    written: OnceLock<()>,
}

impl Memo {
    pub fn new(file: PathBuf) -> Self {
        Self { file, recalled: OnceLock::new(), written: OnceLock::new() }
    }

    /// Always what the first call found, since a prompt that changes loses the provider's cache.
    pub fn recall(&self) -> Option<Vec<ActionInfo>> {
        self.recalled.get_or_init(|| serde_json::from_slice(&fs::read(&self.file).ok()?).ok()).clone()
    }

    pub fn is_due(&self) -> bool {
        self.written.get().is_none()
    }

    pub fn write(&self, tools: &[ActionInfo]) -> std::io::Result<()> {
        if self.written.set(()).is_err() {
            return Ok(());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(self.file.with_file_name(""))?;
        fs::write(&self.file, serde_json::to_vec(tools)?)
    }
}
