//! Runs a test on both back ends.

use std::time::Duration;

use fabric_api::{Identity, IdentityKind, new_id};
use futures::FutureExt;

use crate::{Location, Store};

/// An empty store, which any number of hosts can open.
pub struct Place(pub Location);

impl Place {
    pub async fn open(&self, host_id: &str) -> Store {
        Store::open(self.0.clone(), host_id).await.unwrap()
    }

    /// Runs a host on a thread of its own, so that it really races the others.
    pub fn spawn<T: Send + 'static>(
        &self,
        host_id: String,
        work: impl AsyncFnOnce(Store) -> T + Send + 'static,
    ) -> impl Future<Output = T> {
        let place = Self(self.0.clone());
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let host = move || runtime().block_on(async { work(place.open(&host_id).await).await });
        tokio::task::spawn_blocking(host).map(Result::unwrap)
    }
}

/// Runs `test` on SQLite, and on PostgreSQL too if `FABRIC_TEST_POSTGRES_URL` names a throwaway database.
pub async fn on_each_backend(test: impl AsyncFn(&Place)) {
    let directory = tempfile::tempdir().unwrap();
    eprintln!("on SQLite");
    soon(test(&Place(Location::Sqlite(directory.path().join("store"))))).await;
    if let Some(url) = postgres_url() {
        eprintln!("on PostgreSQL");
        soon(test(&Place(Location::Postgres { url, namespace: new_id() }))).await;
    }
}

pub fn postgres_url() -> Option<String> {
    std::env::var("FABRIC_TEST_POSTGRES_URL").ok()
}

/// Turns a hang into a failure.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("the test hangs")
}

pub fn identity(id: &str) -> Identity {
    Identity { id: id.to_owned(), name: id.to_owned(), kind: IdentityKind::Main, session_id: None }
}
