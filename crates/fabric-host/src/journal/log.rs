//! Writes a journal's entries, in order and in groups. They stay in memory until the log is opened.

use std::sync::Arc;
use std::time::Duration;

use fabric_api::{Result, bail};
use fabric_store::{JournalHead, JournalPage};
use parking_lot::Mutex;

use super::entry::{Entry, Outcome, Record, digest, text_of};
use crate::Host;

/// The longest that an entry waits if nothing depends on it.
const PAUSE: Duration = Duration::from_millis(50);
/// A log that outgrows this while in memory is given up.
const ENTRIES_IN_MEMORY: usize = 100_000;
const BYTES_IN_MEMORY: usize = 8 << 20;
/// Past this, only the digests of reads are kept.
const BYTES_ON_DISK: usize = 64 << 20;
/// More than this is encoded on another thread.
const BYTES_INLINE: usize = 64 << 10;

pub(super) struct Log {
    host: Arc<Host>,
    queue: Mutex<Queue>,
    written: tokio::sync::Mutex<Written>,
}

#[derive(Default)]
struct Queue {
    entries: Vec<Entry>,
    place: Place,
    pushed: usize,
    saved: usize,
    /// The size of the results in it so far.
    bytes: usize,
    wants_sync: bool,
    has_timer: bool,
    /// What a resume has to be given anew.
    missing: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Memory,
    Disk,
    Nowhere,
}

#[derive(Default)]
struct Written {
    head: JournalHead,
    pages: usize,
    /// Lines that a failed write left over.
    unsaved: String,
    wants_sync: bool,
}

pub(super) fn chain(digest_so_far: &str, page: &str) -> String {
    digest(&[digest_so_far.as_bytes(), page.as_bytes()])
}

impl Log {
    pub fn new(host: Arc<Host>, head: JournalHead, pages: usize) -> Arc<Self> {
        let queue = Queue { place: if pages > 0 { Place::Disk } else { Place::Memory }, ..Queue::default() };
        Arc::new(Self { host, queue: queue.into(), written: Written { head, pages, ..Written::default() }.into() })
    }

    pub fn open(&self) {
        let mut queue = self.queue.lock();
        if queue.place == Place::Memory {
            queue.place = Place::Disk;
        }
    }

    /// From now on nothing is kept.
    pub fn give_up(&self) {
        self.queue.lock().place = Place::Nowhere;
    }

    pub fn is_given_up(&self) -> bool {
        self.queue.lock().place == Place::Nowhere
    }

    pub fn is_on_disk(&self) -> bool {
        self.queue.lock().place == Place::Disk
    }

    pub fn missing(&self) -> Option<String> {
        self.queue.lock().missing.clone()
    }

    /// How many entries there have been.
    pub fn pushed(&self) -> usize {
        self.queue.lock().pushed
    }

    /// Whether a result of this size may be kept. On disk, that of an effect always may.
    pub fn has_room(&self, bytes: usize, is_read: bool) -> bool {
        let queue = self.queue.lock();
        match queue.place {
            Place::Disk => !is_read || queue.bytes + bytes <= BYTES_ON_DISK,
            _ => queue.bytes + bytes <= BYTES_IN_MEMORY,
        }
    }

    pub fn push(self: &Arc<Self>, entry: Entry) {
        let mut queue = self.queue.lock();
        (queue.pushed, queue.bytes) = (queue.pushed + 1, queue.bytes + size(&entry));
        match queue.place {
            Place::Memory if queue.pushed > ENTRIES_IN_MEMORY => {
                (queue.place, queue.entries) = (Place::Nowhere, Vec::new());
            }
            Place::Nowhere => {}
            Place::Memory | Place::Disk => queue.entries.push(entry),
        }
        if queue.place == Place::Disk && !std::mem::replace(&mut queue.has_timer, true) {
            let log = Arc::downgrade(self);
            self.host.spawn(async move {
                tokio::time::sleep(PAUSE).await;
                if let Some(log) = log.upgrade() {
                    log.queue.lock().has_timer = false;
                    // Whoever depends on these entries meets the same error.
                    _ = log.flush(false).await;
                }
                Ok(())
            });
        }
    }

    /// Returns once every entry so far is in the store, if the log is open. Callers that come together share a write.
    pub async fn flush(self: &Arc<Self>, synced: bool) -> Result<()> {
        let wanted = {
            let mut queue = self.queue.lock();
            if queue.place != Place::Disk || queue.saved == queue.pushed {
                return Ok(());
            }
            queue.wants_sync |= synced;
            queue.pushed
        };
        let log = self.clone();
        // In a task, so that a caller who goes away cuts no write in half.
        let writing = tokio::spawn(async move {
            let mut written = log.written.lock().await;
            if log.queue.lock().saved >= wanted { Ok(()) } else { log.write(&mut written, false).await }
        });
        writing.await.map_err(std::io::Error::from)?
    }

    /// Writes what is left, and releases the claim.
    pub async fn close(&self) -> Result<()> {
        let mut written = self.written.lock().await;
        if !self.is_on_disk() || written.head.host_id.is_none() {
            return Ok(());
        }
        self.write(&mut written, true).await
    }

    async fn write(&self, written: &mut Written, release: bool) -> Result<()> {
        if written.head.host_id.is_none() {
            bail!(Cancelled, "the program has ended");
        }
        let store = self.host.store().await?;
        let (entries, pushed) = {
            let mut queue = self.queue.lock();
            written.wants_sync |= std::mem::take(&mut queue.wants_sync);
            (std::mem::take(&mut queue.entries), queue.pushed)
        };
        let (lines, missing) = match entries.iter().map(size).sum() {
            0..=BYTES_INLINE => encode(entries)?,
            _ => tokio::task::spawn_blocking(|| encode(entries)).await.map_err(std::io::Error::from)??,
        };
        written.unsaved += &lines;
        let mut head = JournalHead { digest: chain(&written.head.digest, &written.unsaved), ..written.head.clone() };
        head.host_id.take_if(|_| release);
        let page = JournalPage { number: written.pages, entries: &written.unsaved, synced: written.wants_sync };
        store.write_journal(&head, page).await?;
        *written = Written { head, pages: written.pages + 1, ..Written::default() };
        let mut queue = self.queue.lock();
        (queue.saved, queue.missing) = (pushed, missing.or(queue.missing.take()));
        Ok(())
    }
}

fn size(entry: &Entry) -> usize {
    match entry {
        Entry::Call(_, Record { outcome: Outcome::Ended(result), .. }) => text_of(result).len(),
        _ => 0,
    }
}

/// Gives JSON lines, and what they leave out of the program.
fn encode(entries: Vec<Entry>) -> Result<(String, Option<String>)> {
    let (mut lines, mut missing) = (String::new(), None);
    for mut entry in entries {
        entry.screen()?;
        if let Entry::Began(stored) = &entry {
            missing = stored.missing();
        }
        lines += &serde_json::to_string(&entry)?;
        lines.push('\n');
    }
    Ok((lines, missing))
}
