//! Wake-ups between the hosts of one machine, as datagrams to those that watch a channel.
//!
//! - A ring is sent before its commit, and the receiver waits for the write lock before it wakes anyone. So a
//!   host that is killed as it commits cannot leave a write unannounced.
//! - A sender never waits for a full queue. A receiver that finds many datagrams assumes that some were dropped.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fabric_api::{Result, error};

use super::{Sqlite, Transaction};
use crate::engine::Key;
use crate::engine::value::Param;

pub const TABLE: &str =
    "CREATE TABLE IF NOT EXISTS watchers (channel INTEGER, host INTEGER, PRIMARY KEY (channel, host)) WITHOUT ROWID";

/// Fewer than any system's queue holds. Linux's default, 10, is the smallest.
const MAYBE_FULL: usize = 8;

fn param(key: Key) -> Param<'static> {
    Param::Integer(Some(key.0))
}

impl Sqlite {
    pub(in crate::engine) async fn listen(self: &Arc<Self>, channel: Key) -> Result<()> {
        let tx = self.begin().await?;
        if self.receiver.get().is_none() {
            tx.forget_dead_hosts()?;
            let path = self.hosts.socket(self.hosts.me);
            let _ = std::fs::remove_file(&path);
            let socket = tokio::net::UnixDatagram::bind(&path).map_err(|error| {
                error!(Failed, "cannot open a socket for wake-ups in {}: {error}", self.directory.display())
            })?;
            self.receiver.get_or_init(|| tokio::spawn(receive(socket, Arc::downgrade(self))).abort_handle());
        }
        tx.run("INSERT OR IGNORE INTO watchers VALUES (?1, ?2)", &[param(channel), param(self.hosts.me)])?;
        tx.commit(&[], false).await
    }

    pub(in crate::engine) async fn unlisten(self: &Arc<Self>, channel: Key) -> Result<()> {
        let tx = self.begin().await?;
        tx.run("DELETE FROM watchers WHERE channel = ?1 AND host = ?2", &[param(channel), param(self.hosts.me)])?;
        tx.commit(&[], false).await
    }
}

impl Transaction {
    pub(super) fn ring_others(&self, channel: Key) -> Result<()> {
        let hosts = &self.sqlite.hosts;
        let sql = "SELECT host FROM watchers WHERE channel = ?1 AND host <> ?2";
        for row in self.run(sql, &[param(channel), param(hosts.me)])?.rows {
            let host = Key(row.get(0)?);
            let sent = send(channel, &hosts.socket(host));
            if sent.is_err_and(|error| error.kind() != ErrorKind::WouldBlock) {
                self.forget_if_dead(host)?;
            }
        }
        Ok(())
    }

    fn forget_dead_hosts(&self) -> Result<()> {
        self.sqlite.hosts.sweep()?;
        let registered = self.run("SELECT DISTINCT host FROM watchers", &[])?.rows;
        registered.iter().try_for_each(|row| self.forget_if_dead(Key(row.get(0)?)))
    }

    fn forget_if_dead(&self, host: Key) -> Result<()> {
        if self.sqlite.hosts.is_alive(host).is_ok_and(|alive| !alive) {
            self.run("DELETE FROM watchers WHERE host = ?1", &[param(host)])?;
        }
        Ok(())
    }
}

/// Uses a new socket each time: unread datagrams count against their sender, so with a shared one a suspended
/// host would block rings to all the others.
fn send(channel: Key, socket: &Path) -> io::Result<usize> {
    let sender = UnixDatagram::unbound()?;
    sender.set_nonblocking(true)?;
    sender.send_to(&channel.0.to_be_bytes(), socket)
}

async fn receive(socket: tokio::net::UnixDatagram, sqlite: Weak<Sqlite>) {
    while socket.readable().await.is_ok() {
        let mut datagram = [0; 8];
        let next = || socket.try_recv(&mut datagram).ok().map(|_| Key(i64::from_be_bytes(datagram)));
        let rung: Vec<Key> = std::iter::from_fn(next).collect();
        let Some(sqlite) = sqlite.upgrade() else { return };
        while !rung.is_empty() {
            let committed = sqlite.begin().await.is_ok();
            if rung.len() < MAYBE_FULL {
                rung.iter().for_each(|channel| sqlite.channels.wake(*channel));
            } else {
                sqlite.channels.wake_all();
            }
            if committed {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
