//! The hosts of one machine. Each holds a lock on a file of its own, and has a socket beside it.
//!
//! The system drops the lock with the process, and the descriptor closes on exec, so no child keeps it.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fabric_api::{Result, bail};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::engine::Key;

/// What leaves room for a socket's name within the 104 bytes that macOS allows for its path.
const LONGEST_SOCKET_DIRECTORY: usize = 80;

pub struct Hosts {
    pub me: Key,
    directory: PathBuf,
    /// The same directory, by a path that is short enough for sockets.
    sockets: PathBuf,
    _held_open: Option<File>,
    lock: Mutex<Option<File>>,
    /// Each closes when its host dies.
    awaited: Mutex<HashMap<Key, watch::Receiver<()>>>,
}

impl Hosts {
    pub async fn join(directory: PathBuf, me: Key) -> Result<Self> {
        let (sockets, _held_open) = match directory.as_os_str().len() {
            ..=LONGEST_SOCKET_DIRECTORY => (directory.clone(), None),
            _ => short_path(&directory)?,
        };
        let hosts = Self { me, directory, sockets, _held_open, lock: Mutex::default(), awaited: Mutex::default() };
        for _ in 0..200 {
            let file = File::create(hosts.lock_file(me))?;
            // A sweep may take the new file for a dead host's, in the moment before it is locked.
            if took(file.try_lock())? && file.metadata()?.nlink() > 0 {
                *hosts.lock.lock() = Some(file);
                return Ok(hosts);
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        bail!(Conflict, "a live host already has this id")
    }

    pub fn leave(&self) {
        if let Some(lock) = self.lock.lock().take() {
            self.remove_files(self.me);
            // A child between fork and exec shares the lock, so closing the file might not release it.
            let _ = lock.unlock();
        }
    }

    pub fn is_alive(&self, host: Key) -> io::Result<bool> {
        Ok(self.held_lock(host)?.is_some())
    }

    pub async fn died(&self, host: Key) {
        loop {
            match self.await_lock(host) {
                Ok(None) => return,
                Ok(Some(mut released)) => drop(released.changed().await),
                // Out of descriptors or threads, which says nothing about that host.
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }

    /// A wait for a lock cannot be cancelled, so all who wait for one host share a thread that ends with it.
    fn await_lock(&self, host: Key) -> io::Result<Option<watch::Receiver<()>>> {
        let Some(file) = self.held_lock(host)? else { return Ok(None) };
        let mut awaited = self.awaited.lock();
        awaited.retain(|_, released| released.has_changed().is_ok());
        if let Some(released) = awaited.get(&host) {
            return Ok(Some(released.clone()));
        }
        let (waiting, released) = watch::channel(());
        std::thread::Builder::new().stack_size(64 * 1024).spawn(move || {
            let _ = file.lock_shared();
            drop(waiting);
        })?;
        awaited.insert(host, released.clone());
        Ok(Some(released))
    }

    fn held_lock(&self, host: Key) -> io::Result<Option<File>> {
        match File::open(self.lock_file(host)) {
            Ok(file) => Ok((!took(file.try_lock_shared())?).then_some(file)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Removes the files of hosts that were killed.
    pub fn sweep(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.directory)? {
            if let Some(host) = entry?.file_name().to_str().and_then(Key::parse)
                && let Ok(file) = File::open(self.lock_file(host))
                && took(file.try_lock_shared())?
            {
                self.remove_files(host);
            }
        }
        Ok(())
    }

    pub fn socket(&self, host: Key) -> PathBuf {
        self.sockets.join(format!("{host}.sock"))
    }

    fn lock_file(&self, host: Key) -> PathBuf {
        self.directory.join(host.to_string())
    }

    fn remove_files(&self, host: Key) {
        let _ = fs::remove_file(self.socket(host));
        let _ = fs::remove_file(self.lock_file(host));
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        self.leave();
    }
}

fn took(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(target_os = "linux")]
fn short_path(directory: &Path) -> io::Result<(PathBuf, Option<File>)> {
    use std::os::fd::AsRawFd;
    let held = File::open(directory)?;
    Ok((format!("/proc/self/fd/{}", held.as_raw_fd()).into(), Some(held)))
}

/// On macOS each user has a private temporary directory.
#[cfg(not(target_os = "linux"))]
fn short_path(directory: &Path) -> io::Result<(PathBuf, Option<File>)> {
    let link = std::env::temp_dir().join(format!("fabric-{}", Key::of(&directory.to_string_lossy())));
    match std::os::unix::fs::symlink(directory, &link) {
        Err(error) if !fs::read_link(&link).is_ok_and(|target| target == directory) => Err(error),
        _ => Ok((link, None)),
    }
}
