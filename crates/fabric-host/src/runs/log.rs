//! A run's log: JSON lines, appended as things happen and read back a page at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fabric_api::actions::agents;
use fabric_api::{LogEntry, LogEvent, LogLine, LogPage, Result, now};

use crate::Host;
use crate::config::Project;
use crate::redact::{redact, redact_value};

const DEFAULT_LINES: usize = 200;
const MAX_LINES: usize = 5000;
const BLOCK: u64 = 64 << 10;
/// A page ends early once it is this large, unless it is still empty.
const PAGE_BYTES: usize = 4 << 20;

pub(crate) struct Log {
    host: Arc<Host>,
    /// Each gets every line, and is opened for the first.
    files: Vec<(PathBuf, Option<File>)>,
    /// After a failed write, which may have left half a line, nothing more is written.
    pub fault: Option<std::io::Error>,
}

impl Log {
    pub fn new(host: &Host, path: PathBuf) -> Self {
        Self { host: host.arc(), files: vec![(path, None)], fault: None }
    }

    pub fn copied_to(mut self, path: PathBuf) -> Self {
        self.files.push((path, None));
        self
    }

    /// A full disk fails the log, never the run.
    pub fn append(&mut self, entry: &LogEntry) {
        self.files.iter().for_each(|(path, _)| self.host.share_entry(path, entry));
        if self.fault.is_none() {
            self.fault = self.write(entry).err();
        }
    }

    fn write(&mut self, entry: &LogEntry) -> std::io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        self.files.iter_mut().try_for_each(|(path, file)| match file {
            Some(file) => file.write_all(&line),
            None => file.insert(Project::append_private(path)?).write_all(&line),
        })
    }
}

/// An event as it may be kept and shown.
pub(crate) fn entry(mut event: LogEvent) -> LogEntry {
    let hide = |text: &mut String| {
        if let std::borrow::Cow::Owned(redacted) = redact(text) {
            *text = redacted;
        }
    };
    match &mut event {
        LogEvent::User { text } | LogEvent::Notice { text } | LogEvent::ToolResult { output: text, .. } => hide(text),
        LogEvent::Assistant { text, thinking, .. } => thinking.iter_mut().chain([text]).for_each(hide),
        LogEvent::ToolCall { args, .. } => redact_value(args),
        LogEvent::End { error, .. } => error.iter_mut().for_each(hide),
    }
    LogEntry { at: now(), event }
}

/// Reads the page that `request` asks for.
pub(crate) async fn read_page(host: &Host, path: PathBuf, request: &agents::Log) -> Result<LogPage> {
    let (lines, before, after) =
        (request.lines.unwrap_or(DEFAULT_LINES).clamp(1, MAX_LINES), request.before, request.after);
    if let Some((store, log)) = host.shared_log(&path) {
        host.recorder.save(store).await?;
        let found = match after {
            Some(after) => store.log_from(&log, after.saturating_add(1), lines, PAGE_BYTES).await?,
            None => store.log_before(&log, before.unwrap_or(u64::MAX), lines, PAGE_BYTES).await?,
        };
        // The answer names the file.
        host.fetch_log(&path).await;
        // A log from before the move to PostgreSQL is only in its file.
        if !found.is_empty() || !store.log_before(&log, u64::MAX, 1, 0).await?.is_empty() {
            return Ok(page_of(found.iter().map(|(offset, line)| line_at(*offset, line.as_bytes())).collect()));
        }
    }
    let read = move || after.map_or_else(|| page(&path, lines, before), |after| page_after(&path, lines, after));
    match tokio::task::spawn_blocking(read).await.map_err(std::io::Error::from)? {
        Err(fault) if fault.kind() == std::io::ErrorKind::NotFound => Ok(LogPage::default()),
        page => Ok(page?),
    }
}

fn line_at(offset: u64, bytes: &[u8]) -> LogLine {
    let raw = String::from_utf8_lossy(bytes).into_owned();
    LogLine { offset, parsed: serde_json::from_str(&raw).ok(), raw }
}

fn page_of(events: Vec<LogLine>) -> LogPage {
    let before = events.first().map(|first| first.offset).filter(|offset| *offset > 0);
    LogPage { events, has_more: before.is_some(), before }
}

fn page_after(path: &Path, lines: usize, after: u64) -> std::io::Result<LogPage> {
    let mut reader = BufReader::new(File::open(path)?);
    let start = reader.seek(SeekFrom::Start(after))? + reader.skip_until(b'\n')? as u64;
    let (mut events, mut offset, mut line) = (Vec::new(), start, Vec::new());
    while events.len() < lines && offset - start < PAGE_BYTES as u64 {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        let Some(whole) = line.strip_suffix(b"\n") else { break };
        events.push(line_at(offset, whole));
        offset += line.len() as u64;
    }
    Ok(page_of(events))
}

/// The last whole lines before the offset `before`.
fn page(path: &Path, lines: usize, before: Option<u64>) -> std::io::Result<LogPage> {
    let file = File::open(path)?;
    let end = file.metadata()?.len().min(before.unwrap_or(u64::MAX));
    let (mut start, mut bytes) = (end, Vec::new());
    let line_ends = |bytes: &[u8]| bytes.iter().filter(|byte| **byte == b'\n').count();
    while start > 0 && line_ends(&bytes) <= if bytes.len() < PAGE_BYTES { lines } else { 1 } {
        start = start.saturating_sub(BLOCK.max(end - start));
        bytes.resize((end - start) as usize, 0);
        file.read_exact_at(&mut bytes, start)?;
    }
    let mut offset = start;
    let located = bytes.split_inclusive(|byte| *byte == b'\n').map(|line| {
        offset += line.len() as u64;
        (offset - line.len() as u64, line)
    });
    // The first piece may be the end of an earlier line, and the last may still be being written.
    let whole: Vec<(u64, &[u8])> = located
        .skip(usize::from(start > 0))
        .filter_map(|(offset, line)| Some((offset, line.strip_suffix(b"\n")?)))
        .collect();
    let last = &whole[whole.len().saturating_sub(lines)..];
    Ok(page_of(last.iter().map(|(offset, line)| line_at(*offset, line)).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_give_every_whole_line_once() {
        let mut random = fastrand::Rng::with_seed(7);
        let lines: Vec<String> = (0..200).map(|i| format!("{i}{}", "é".repeat(random.usize(..3).pow(15)))).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, lines.join("\n") + "\nhalf a li").unwrap();
        for size in [1, 7, 500] {
            let mut pages = vec![page(file.path(), size, None).unwrap()];
            while pages[0].has_more {
                pages.insert(0, page(file.path(), size, pages[0].before).unwrap());
            }
            let read: Vec<String> = pages.into_iter().flat_map(|page| page.events).map(|line| line.raw).collect();
            assert!(read == lines, "pages of {size}");
            let following = page_after(file.path(), size, 0).unwrap().events;
            assert!(following.iter().map(|line| &line.raw).eq(lines[1..].iter().take(size)), "{size} after the first");
        }
    }
}
