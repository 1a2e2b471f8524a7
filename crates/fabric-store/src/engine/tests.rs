use fabric_api::ErrorKind;
use futures::FutureExt;
use futures::future::join_all;
use serde_json::{Value, json};

use super::{Json, Store, Tx, params};
use crate::testing::on_each_backend;

impl Tx {
    pub async fn next(&self, counter: &'static str) -> fabric_api::Result<i64> {
        self.advance(counter).await?;
        self.query("SELECT value FROM counters WHERE name = ?1", params![counter]).await?[0].get(0)
    }
}

pub async fn ring(store: &Store, channel: &str) {
    let mut tx = store.begin().await.unwrap();
    tx.ring(channel);
    tx.commit().await.unwrap();
}

pub async fn count(store: &Store) -> i64 {
    let tx = store.begin().await.unwrap();
    let next = tx.next("test").await.unwrap();
    tx.commit().await.unwrap();
    next
}

/// Compiles only while these futures are `Send`.
fn _spawn(store: Store, location: super::Location) {
    tokio::spawn(async move {
        let other = Store::open(location, "a").await?;
        store.watch("a").await?.changed().await;
        tokio::join!(store.died("a"), store.close());
        store.copy_into(&other, "a", "b").await
    });
}

#[tokio::test]
async fn values_come_back_as_they_went_in() {
    on_each_backend(async |place| {
        let db = place.open("a").await.read().await.unwrap();
        let (text, value) = ("nul \0 one \x01\x02 '?1' é", json!({ "nul": "\0" }));
        let sql = "SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?6 IS NULL, '?1', 7";
        let params = params![i64::MIN, 0.1, true, text, Json(&value), None::<&str>];
        let row = db.first(sql, params).await.unwrap().unwrap();
        assert_eq!((row.get(0), row.get(1), row.get(2)), (Ok(i64::MIN), Ok(0.1), Ok(true)));
        assert_eq!(row.get::<String>(3).unwrap(), text);
        assert_eq!(row.get::<Json<Value>>(4).unwrap().0, value);
        assert_eq!((row.get(5), row.get(6)), (Ok(None::<String>), Ok(true)));
        assert_eq!((row.get(7), row.get(8)), (Ok("?1".to_owned()), Ok(7_i64)));
        assert!(row.get::<i64>(3).unwrap_err().message.contains("column 3"));
    })
    .await;
}

#[tokio::test]
async fn a_dropped_transaction_writes_nothing() {
    on_each_backend(async |place| {
        let store = place.open("a").await;
        let tx = store.begin().await.unwrap();
        assert_eq!(tx.next("test").await, Ok(1));
        assert!((tx.now() - fabric_api::now()).abs() < 60_000);
        drop(tx);
        let tx = store.begin().await.unwrap();
        tx.next("test").await.unwrap();
        tx.execute("INSERT INTO counters VALUES ('test', 1)", params![]).await.unwrap_err();
        drop(tx);
        assert_eq!(count(&place.open("b").await).await, 1);
        assert_eq!(count(&store).await, 2);
    })
    .await;
}

#[tokio::test]
async fn hosts_that_start_together_all_open_and_write_in_turn() {
    on_each_backend(async |place| {
        let host = |id: u8| place.spawn(id.to_string(), async |store| join_all((0..10).map(|_| count(&store))).await);
        let mut counted: Vec<_> = join_all((0..8).map(host)).await.concat();
        counted.sort_unstable();
        assert_eq!(counted, Vec::from_iter(1..=80));
    })
    .await;
}

#[tokio::test]
async fn synced_commits_that_arrive_together_all_land() {
    on_each_backend(async |place| {
        let store = place.open("a").await;
        let write = |store: Store| async move {
            let tx = store.begin().await?;
            tx.next("test").await?;
            tx.commit_synced().await
        };
        for written in join_all((0..100).map(|_| tokio::spawn(write(store.clone())))).await {
            written.unwrap().unwrap();
        }
        assert_eq!(count(&store).await, 101);
    })
    .await;
}

#[tokio::test]
async fn a_commit_wakes_the_watchers_of_its_channel_in_every_host() {
    on_each_backend(async |place| {
        let (a, b) = (place.open("a").await, place.open("b").await);
        let (mut here, mut there) = (a.watch("news").await.unwrap(), b.watch("news").await.unwrap());
        let mut other = b.watch("other").await.unwrap();
        drop(b.watch("news").await.unwrap());
        for _ in 0..3 {
            ring(&a, "news").await;
            here.changed().await;
            there.changed().await;
        }
        assert!(other.changed().now_or_never().is_none());

        drop(there);
        let mut again = b.watch("news").await.unwrap();
        tokio::task::yield_now().await;
        ring(&a, "news").await;
        again.changed().await;
    })
    .await;
}

#[tokio::test]
async fn a_host_is_alive_until_it_closes_and_writes_nothing_afterwards() {
    on_each_backend(async |place| {
        let (a, b) = (place.open("a").await, place.open("b").await);
        let alive = async || join_all(["a", "b", "../unknown"].map(|id| a.is_alive(id))).await;
        assert_eq!(alive().await, [Ok(true), Ok(true), Ok(false)]);
        assert_eq!(Store::open(place.0.clone(), "b").await.err().unwrap().kind, ErrorKind::Conflict);
        a.died("unknown").await;
        assert!(a.died("b").now_or_never().is_none());

        tokio::join!(a.died("b"), a.died("b"), b.close());
        assert_eq!(alive().await, [Ok(true), Ok(false), Ok(false)]);
        let late = async { b.begin().await?.next("test").await };
        assert_eq!(late.await.unwrap_err().kind, ErrorKind::Stale);
    })
    .await;
}
