use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use fabric_api::ErrorKind;
use futures::FutureExt;
use futures::future::join_all;

use crate::engine::Key;
use crate::engine::tests::{count, ring};
use crate::testing::soon;
use crate::{Location, Store, params};

async fn open(directory: &Path, host: &str) -> Store {
    Store::open(Location::Sqlite(directory.into()), host).await.unwrap()
}

async fn registrations(store: &Store) -> usize {
    store.read().await.unwrap().query("SELECT * FROM watchers", params![]).await.unwrap().len()
}

#[tokio::test]
async fn rings_work_in_a_private_directory_whose_path_is_too_long_for_a_socket() {
    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join("long".repeat(50));
    let (a, b) = (open(&directory, "a").await, open(&directory, "b").await);
    assert_eq!(directory.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let mut watch = b.watch("news").await.unwrap();
    ring(&a, "news").await;
    soon(watch.changed()).await;
}

#[tokio::test]
async fn a_ring_that_finds_the_queue_full_still_wakes_its_watcher() {
    let root = tempfile::tempdir().unwrap();
    let (a, b) = (open(root.path(), "a").await, open(root.path(), "b").await);
    let (_noise, mut rare) = (b.watch("noise").await.unwrap(), b.watch("rare").await.unwrap());
    // This never yields, so the receiver does not run meanwhile.
    let flood = tokio::task::unconstrained(async {
        for _ in 0..600 {
            ring(&a, "noise").await;
        }
        ring(&a, "rare").await;
    });
    flood.now_or_never().unwrap();
    soon(rare.changed()).await;
}

#[tokio::test]
async fn what_dropped_watches_and_dead_hosts_leave_is_cleaned_up() {
    let root = tempfile::tempdir().unwrap();
    let (a, b, c) = (open(root.path(), "a").await, open(root.path(), "b").await, open(root.path(), "c").await);
    let _watches = (b.watch("news").await.unwrap(), c.watch("other").await.unwrap());
    tokio::join!(b.close(), c.close());
    ring(&a, "news").await;
    assert_eq!(registrations(&a).await, 1);

    // A kill leaves a lock file that nobody holds.
    let killed = Key::of("killed");
    let left = [format!("hosts/{killed}"), format!("hosts/{killed}.sock")].map(|name| root.path().join(name));
    left.iter().for_each(|file| std::fs::write(file, "").unwrap());
    assert_eq!(a.is_alive("killed").await, Ok(false));
    drop(a.watch("news").await.unwrap());
    assert!(!left.iter().any(|file| file.exists()));
    soon(async {
        while registrations(&a).await > 0 {
            tokio::task::yield_now().await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_store_that_stays_locked_refuses_every_queued_write_but_can_be_opened_and_read() {
    let root = tempfile::tempdir().unwrap();
    let a = open(root.path(), "a").await;
    let stuck = a.begin().await.unwrap();
    let b = open(root.path(), "b").await;
    let (writes, read) = soon(async { tokio::join!(join_all((0..100).map(|_| b.begin())), b.get("key")) }).await;
    assert_eq!(read, Ok(None));
    for error in writes.into_iter().map(|write| write.err().unwrap()) {
        assert_eq!(error.kind, ErrorKind::Timeout);
        assert!(error.message.contains("store.db"));
    }
    drop(stuck);
    assert_eq!(count(&b).await, 1);
}

#[tokio::test]
async fn a_newer_or_damaged_store_is_refused_with_the_fix() {
    let root = tempfile::tempdir().unwrap();
    let refusal = async |directory: &Path| Store::open(Location::Sqlite(directory.into()), "a").await.err().unwrap();
    let file = root.path().join("store.db");
    std::fs::write(&file, "not a database, but long enough to be taken for one".repeat(9)).unwrap();
    assert!(refusal(root.path()).await.message.contains("move its directory away"));

    std::fs::remove_file(&file).unwrap();
    rusqlite::Connection::open(file).unwrap().execute_batch("PRAGMA user_version = 999").unwrap();
    assert!(refusal(root.path()).await.message.contains("update Fabric"));
}
