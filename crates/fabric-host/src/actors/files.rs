//! An actor's private directory: its runner's session, its logs, and the images of its waiting mail.

use std::io::Write;
use std::path::{Path, PathBuf};

use fabric_api::{Image, Result, RunRecord};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Host;
use crate::config::Project;

pub(super) struct Files(PathBuf);

impl Host {
    pub(super) fn actor_files(&self, id: &str) -> Files {
        Files(self.config.project().state_dir().join("actors").join(id))
    }
}

impl Files {
    /// The runner's own record of the conversation.
    pub fn context(&self) -> PathBuf {
        self.0.join("context.jsonl")
    }

    pub fn transcript(&self) -> PathBuf {
        self.0.join("session.jsonl")
    }

    pub fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub fn run_log(&self, run_id: &str) -> PathBuf {
        self.runs().join(run_id).join("events.jsonl")
    }

    fn run_status(&self, run_id: &str) -> PathBuf {
        self.runs().join(run_id).join("status.json")
    }

    pub fn save_status(&self, host: &Host, record: &RunRecord) -> Result<()> {
        let mut record = serde_json::to_value(record)?;
        crate::redact::redact_value(&mut record);
        let path = self.run_status(record["id"].as_str().unwrap_or_default());
        let written = write(&path, &record);
        host.share_entry(&path, &record);
        written
    }

    pub async fn status(&self, host: &Host, run_id: &str) -> Option<RunRecord> {
        host.fetch_log(&self.run_status(run_id)).await;
        read(&self.run_status(run_id)).await
    }

    pub fn forget_run(&self, run_id: &str) {
        _ = std::fs::remove_dir_all(self.runs().join(run_id));
    }

    fn media(&self, mail_id: &str) -> PathBuf {
        self.0.join("media").join(format!("{mail_id}.json"))
    }

    /// Images stay out of the store, and are deleted with their mail.
    pub fn save_images(&self, mail_id: &str, images: &[Image]) -> Result<()> {
        write(&self.media(mail_id), &images)
    }

    pub async fn images(&self, mail_id: &str) -> Vec<Image> {
        read(&self.media(mail_id)).await.unwrap_or_default()
    }

    pub fn forget_images(&self, mail_id: &str) {
        _ = std::fs::remove_file(self.media(mail_id));
    }

    pub fn forget_all_images(&self) {
        _ = std::fs::remove_dir_all(self.0.join("media"));
    }

    pub async fn remove(self) {
        _ = tokio::fs::remove_dir_all(self.0).await;
    }
}

fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    Ok(Project::append_private(path)?.write_all((serde_json::to_string(value)? + "\n").as_bytes())?)
}

async fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&tokio::fs::read(path).await.ok()?).ok()
}
