//! A command's output: its end in memory and, if it is too long for a result, the whole in a private file.

use std::io;
use std::path::PathBuf;

use fabric_api::text::tail;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempPath};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use crate::Toolbox;

/// An endless flood must not fill the disk.
const MAX_SAVED_BYTES: usize = 1 << 30;

pub struct Output<'a> {
    tools: &'a Toolbox,
    end: Vec<u8>,
    line_feeds: usize,
    saved: Option<io::Result<Saved>>,
}

impl<'a> Output<'a> {
    pub fn new(tools: &'a Toolbox) -> Self {
        Self { tools, end: Vec::new(), line_feeds: 0, saved: None }
    }

    pub async fn push(&mut self, chunk: &[u8]) {
        self.end.extend_from_slice(chunk);
        self.line_feeds += memchr::memchr_iter(b'\n', chunk).count();
        if let Some(Ok(saved)) = &mut self.saved
            && let Err(cause) = saved.append(chunk).await
        {
            self.saved = Some(Err(cause));
        }
        let keep = self.tools.max_bytes();
        if self.end.len() / 2 > keep {
            if self.saved.is_none() {
                self.saved = Some(Saved::create(&self.end).await);
            }
            self.end.drain(..self.end.len() - keep);
        }
    }

    /// The result's text and details.
    pub async fn finish(self) -> (String, Value) {
        let text = String::from_utf8_lossy(&self.end);
        let saved = match self.saved {
            Some(saved) => saved,
            None if text.chars().count() > self.tools.max_chars => Saved::create(&self.end).await,
            None => return (text.into_owned(), Value::Null),
        };
        let (whole, details) = match async { saved?.keep().await }.await {
            Ok((label, path)) => (format!("{label}: {}", path.display()), json!({ "fullOutputPath": path })),
            Err(cause) => (format!("Could not save the full output: {cause}"), Value::Null),
        };
        let last = self.line_feeds + usize::from(!text.ends_with('\n'));
        let end = tail(text.strip_suffix('\n').unwrap_or(&text), self.tools.room());
        let (end, shown) = match end.split_once('\n') {
            Some((_, lines)) => (lines, format!("lines {}-{last} of {last}", last - lines.matches('\n').count())),
            None => (end, format!("the end of line {last}")),
        };
        (format!("{end}\n\n[Showing {shown} ({} character limit). {whole}]", self.tools.max_chars), details)
    }
}

/// Removed unless kept, so a cancelled call leaves nothing.
struct Saved {
    file: File,
    path: TempPath,
    bytes: usize,
}

impl Saved {
    async fn create(start: &[u8]) -> io::Result<Self> {
        let (file, path) = NamedTempFile::with_prefix("fabric-output-")?.into_parts();
        let mut saved = Self { file: file.into(), path, bytes: 0 };
        saved.append(start).await?;
        Ok(saved)
    }

    async fn append(&mut self, chunk: &[u8]) -> io::Result<()> {
        let room = MAX_SAVED_BYTES.saturating_sub(self.bytes);
        self.bytes += chunk.len();
        self.file.write_all(&chunk[..chunk.len().min(room)]).await
    }

    /// What the file holds, and where it is.
    async fn keep(mut self) -> io::Result<(&'static str, PathBuf)> {
        self.file.flush().await?;
        Ok((if self.bytes > MAX_SAVED_BYTES { "First GiB of output" } else { "Full output" }, self.path.keep()?))
    }
}
