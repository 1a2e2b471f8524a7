//! A throwaway project for tests.

use std::fs;
use std::ops::Deref;

use serde_json::Value;
use tempfile::TempDir;

use crate::Toolbox;

pub struct Project {
    pub tools: Toolbox,
    _directory: TempDir,
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let directory = TempDir::new().unwrap();
        let tools = Toolbox { cwd: directory.path().canonicalize().unwrap(), env: Vec::new(), max_chars: 2000 };
        let project = Self { tools, _directory: directory };
        files.iter().for_each(|(path, content)| project.put(path, content));
        project
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.cwd.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn text(&self, path: &str) -> String {
        fs::read_to_string(self.cwd.join(path)).unwrap()
    }

    pub fn make_fifo(&self, name: &str) {
        assert!(std::process::Command::new("mkfifo").arg(self.cwd.join(name)).status().unwrap().success());
    }

    /// Reads the FIFO `name` until its last writer has closed it.
    pub async fn drain_fifo(&self, name: &str) -> String {
        tokio::fs::read_to_string(self.cwd.join(name)).await.unwrap()
    }
}

impl Deref for Project {
    type Target = Toolbox;

    fn deref(&self) -> &Toolbox {
        &self.tools
    }
}

pub fn args<A: serde::de::DeserializeOwned>(arguments: Value) -> A {
    serde_json::from_value(arguments).unwrap()
}
