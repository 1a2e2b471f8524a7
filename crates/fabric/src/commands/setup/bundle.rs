//! A directory that setup owns inside a client's.

use std::path::PathBuf;

use fabric_api::{Result, bail};

use crate::embedded;

const MARKER: &str = ".fabric-setup";

pub struct Bundle {
    pub directory: PathBuf,
    files: Vec<(String, String)>,
}

impl Bundle {
    pub fn new(
        directory: PathBuf,
        executable: &str,
        files: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        if directory.symlink_metadata().is_ok() && !directory.join(MARKER).exists() {
            bail!(Conflict, "{} was not made by `fabric setup`; move it away first", directory.display());
        }
        let marker = (MARKER.into(), format!("`{executable} setup` replaces or removes this whole directory.\n"));
        Ok(Self { directory, files: [marker].into_iter().chain(files).collect() })
    }

    pub fn exists(&self) -> bool {
        self.directory.exists()
    }

    pub fn is_current(&self) -> bool {
        let read = |path| std::fs::read_to_string(self.directory.join(path));
        self.files.iter().all(|(path, content)| read(path).is_ok_and(|found| found == *content))
    }

    pub fn write(&self) -> Result<()> {
        self.remove()?;
        Ok(embedded::write_directory(&self.directory, &self.files)?)
    }

    pub fn remove(&self) -> Result<()> {
        if self.exists() {
            std::fs::remove_dir_all(&self.directory)?;
            // The parent goes only if nothing else is in it.
            _ = self.directory.parent().map(std::fs::remove_dir);
        }
        Ok(())
    }
}
