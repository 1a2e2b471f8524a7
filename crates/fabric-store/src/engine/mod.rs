//! Transactions, wake-ups and liveness over SQLite or PostgreSQL.

mod channels;
mod copy;
mod db;
mod postgres;
mod sqlite;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fabric_api::Result;
use sha2::{Digest, Sha256};

use channels::Channels;
pub use channels::Watch;
pub use db::{Db, Tx};
use postgres::Postgres;
use sqlite::Sqlite;
pub(crate) use value::params;
pub use value::{Json, Row, ToParam};

/// Not `Debug`, since a URL may hold a password.
#[derive(Clone)]
pub enum Location {
    /// A private directory, which is created if need be.
    Sqlite(PathBuf),
    Postgres {
        url: String,
        namespace: String,
    },
}

/// One host's handle on a store.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    host_id: String,
    backend: Backend,
    channels: Arc<Channels>,
}

enum Backend {
    Sqlite(Arc<Sqlite>),
    Postgres(Arc<Postgres>),
}

impl Store {
    /// Opens a store, creating or migrating it. This host is alive from now until it closes the store or ends.
    pub async fn open(location: Location, host_id: &str) -> Result<Self> {
        let channels = Arc::<Channels>::default();
        let backend = match location {
            Location::Sqlite(directory) => {
                let opened = Sqlite::open(&directory, Key::of(host_id), channels.clone()).await;
                let doing = format!("opening the store in {}", directory.display());
                Backend::Sqlite(opened.map_err(|error| error.context(doing))?)
            }
            Location::Postgres { url, namespace } => {
                Backend::Postgres(Box::pin(Postgres::open(&url, namespace, host_id, channels.clone())).await?)
            }
        };
        Ok(Self(Arc::new(Shared { host_id: host_id.to_owned(), backend, channels })))
    }

    pub fn host_id(&self) -> &str {
        &self.0.host_id
    }

    /// Whether other machines can reach it.
    pub fn is_shared(&self) -> bool {
        matches!(self.0.backend, Backend::Postgres(_))
    }

    pub fn exists_in(directory: &Path) -> bool {
        directory.join(sqlite::FILE).exists()
    }

    /// Ends this host's life in the store. Its later writes are refused.
    pub async fn close(&self) {
        match &self.0.backend {
            Backend::Sqlite(sqlite) => sqlite.close().await,
            Backend::Postgres(postgres) => postgres.close().await,
        }
    }

    /// Whether that host can still write. A suspended host is alive, and an unknown one is not.
    /// On PostgreSQL this waits out the few seconds in which a host that has lost its connection may return.
    pub async fn is_alive(&self, host_id: &str) -> Result<bool> {
        match &self.0.backend {
            Backend::Sqlite(sqlite) => Ok(sqlite.hosts.is_alive(Key::of(host_id))?),
            Backend::Postgres(postgres) => postgres.is_alive(host_id).await,
        }
    }

    /// Returns once that host is not alive. Cancel-safe.
    pub async fn died(&self, host_id: &str) {
        match &self.0.backend {
            Backend::Sqlite(sqlite) => sqlite.hosts.died(Key::of(host_id)).await,
            Backend::Postgres(postgres) => postgres.died(host_id, self.watch(postgres::DEPARTURES).await.ok()).await,
        }
    }
}

impl Backend {
    async fn listen(&self, channel: Key) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.listen(channel).await,
            Self::Postgres(postgres) => postgres.listen(channel).await,
        }
    }

    async fn unlisten(&self, channel: Key) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.unlisten(channel).await,
            Self::Postgres(postgres) => postgres.unlisten(channel).await,
        }
    }
}

/// Stands for a name of any length and content in file names, datagrams, identifiers and lock numbers.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
struct Key(i64);

impl Key {
    fn of(name: &str) -> Self {
        let digest = Sha256::digest(name);
        Self(i64::from_be_bytes(std::array::from_fn(|index| digest[index])))
    }

    fn parse(hex: &str) -> Option<Self> {
        u64::from_str_radix(hex, 16).ok().map(|bits| Self(bits as i64))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
