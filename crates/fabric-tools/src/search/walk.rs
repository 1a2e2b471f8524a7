//! A parallel walk that gives the first results in path order, whichever thread finds what first.
//!
//! Once enough results are in hand, every path that sorts after them is skipped, whole directories included.

use std::collections::BTreeMap;
use std::ops::{Add, Sub};
use std::path::{Path, PathBuf};

use fabric_api::Result;
use ignore::overrides::Override;
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::listing::limit_notice;
use crate::toolbox::blocking;

/// Each walk has a thread for every core, so a thousand agents must take turns.
static WALKS: Semaphore = Semaphore::const_new(8);

/// Runs `work`, which walks, when its turn comes.
pub async fn in_turn(work: impl FnOnce(&CancellationToken) -> Result<String> + Send + 'static) -> Result<String> {
    let _turn = WALKS.acquire().await;
    blocking(work).await
}

/// An amount of results.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub hits: usize,
    pub bytes: usize,
}

impl Amount {
    pub fn exceeds(self, limit: Amount) -> bool {
        self.hits > limit.hits || self.bytes > limit.bytes
    }
}

impl Add for Amount {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { hits: self.hits + other.hits, bytes: self.bytes + other.bytes }
    }
}

impl Sub for Amount {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { hits: self.hits - other.hits, bytes: self.bytes - other.bytes }
    }
}

/// The fewest first results that exceed the limit, or all of them.
pub struct Found<T> {
    pub results: BTreeMap<PathBuf, (Amount, T)>,
    total: Amount,
    limit: Amount,
    unreadable: Option<String>,
}

impl<T> Found<T> {
    fn add(&mut self, path: PathBuf, amount: Amount, result: T) {
        self.results.insert(path, (amount, result));
        self.total = self.total + amount;
        while let Some(last) = self.results.last_entry()
            && (self.total - last.get().0).exceeds(self.limit)
        {
            self.total = self.total - last.remove().0;
        }
    }

    fn is_past(&self, path: &Path) -> bool {
        self.total.exceeds(self.limit) && self.results.last_key_value().is_some_and(|(last, _)| path > last)
    }

    /// What the results leave out.
    pub fn notices(&self, things: &str) -> Vec<String> {
        match &self.unreadable {
            _ if self.total.hits > self.limit.hits => {
                vec![format!("{}, or refine pattern", limit_notice(self.limit.hits, things))]
            }
            Some(cause) if !self.total.exceeds(self.limit) => vec![format!("Skipped unreadable paths: {cause}")],
            _ => Vec::new(),
        }
    }
}

pub struct Walk<'a> {
    pub root: &'a Path,
    pub globs: Override,
    pub limit: Amount,
    pub cancel: &'a CancellationToken,
}

impl Walk<'_> {
    /// Each thread gets its own visitor from `visitor`.
    pub fn run<T, V>(self, visitor: impl Fn() -> V) -> Found<T>
    where
        T: Send + Sync,
        V: FnMut(&DirEntry) -> std::io::Result<Option<(Amount, T)>> + Send,
    {
        let found = Found { results: BTreeMap::new(), total: Amount::default(), limit: self.limit, unreadable: None };
        let found = RwLock::new(found);
        // Inside a repository, git's own rule holds: an outer `.gitignore` stops at a nested repository.
        let in_repository = self.root.ancestors().any(|directory| directory.join(".git").exists());
        let mut walk = WalkBuilder::new(self.root);
        walk.hidden(false).require_git(in_repository).overrides(self.globs).current_dir(self.root);
        walk.filter_entry(|entry| entry.file_name() != ".git");
        walk.build_parallel().run(|| {
            let (mut visit, found, cancel) = (visitor(), &found, self.cancel.child_token());
            let skipped = |cause: String| {
                let unreadable = &mut found.write().unreadable;
                *unreadable = unreadable.take().into_iter().chain([cause]).min();
            };
            Box::new(move |entry| {
                match entry {
                    _ if cancel.is_cancelled() => return WalkState::Quit,
                    Ok(entry) if found.read().is_past(entry.path()) => return WalkState::Skip,
                    Ok(entry) => match visit(&entry) {
                        Ok(Some((amount, result))) => found.write().add(entry.into_path(), amount, result),
                        Ok(None) => {}
                        Err(cause) => skipped(format!("{}: {cause}", entry.path().display())),
                    },
                    Err(cause) if cause.is_io() => skipped(cause.to_string()),
                    // Git too passes over a line of an ignore file that it cannot parse.
                    Err(_) => {}
                }
                WalkState::Continue
            })
        });
        found.into_inner()
    }
}

/// How results name `path`: from the root of the search, or by its name if it is the root.
pub fn shown<'a>(root: &Path, path: &'a Path) -> &'a Path {
    let relative = path.strip_prefix(root).ok().filter(|relative| *relative != Path::new(""));
    relative.or(path.file_name().map(Path::new)).unwrap_or(path)
}
