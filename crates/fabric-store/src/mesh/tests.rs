use fabric_api::actions::mesh::{Delete, Deleted, Publish, Put, Read};
use fabric_api::{ErrorKind, MeshEntry, MeshEvent, Result};
use futures::FutureExt;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::testing::{identity, on_each_backend};
use crate::{EVENTS, Store, params};

async fn publish(store: &Store, topic: &str, to: Option<&str>) -> MeshEvent {
    let publish = Publish { topic: topic.to_owned(), to: to.map(str::to_owned), ..Publish::default() };
    store.publish(&identity("me"), publish).await.unwrap()
}

async fn put(store: &Store, key: &str, value: Value, if_version: Option<i64>) -> Result<MeshEntry> {
    store.put(&identity("me"), Put { key: key.to_owned(), value, if_version }).await
}

async fn delete(store: &Store, key: &str, if_version: Option<i64>) -> Result<Deleted> {
    store.delete(Delete { key: key.to_owned(), if_version }).await
}

async fn sequences(store: &Store, read: Value) -> Vec<i64> {
    let events = store.events(&serde_json::from_value(read).unwrap()).await.unwrap();
    events.iter().map(|event| event.sequence).collect()
}

#[tokio::test]
async fn events_are_read_whole_by_topic_recipient_and_cursor() {
    on_each_backend(async |place| {
        let (a, b) = (place.open("a").await, place.open("b").await);
        assert_eq!((a.last_sequence().await, a.topics().await), (Ok(0), Ok(vec![])));
        let (text, data) = (Some("a\0b".to_owned()), Some(json!({ "z": 1, "a": [null] })));
        let first = a.publish(&identity("me"), Publish { topic: "x".into(), text, data, ..Publish::default() }).await;
        assert_eq!(first.as_ref().unwrap().kind, "message");
        assert_eq!(b.events(&Read::default()).await, Ok(vec![first.unwrap()]));
        for (topic, to) in [("y", Some("ada")), ("x", Some("ada")), ("x", Some("bob")), ("y", None)] {
            publish(&a, topic, to).await;
        }
        assert_eq!(sequences(&b, json!({ "limit": 2 })).await, [4, 5]);
        assert_eq!(sequences(&b, json!({ "limit": 2, "after": 0 })).await, [1, 2]);
        assert_eq!(sequences(&b, json!({ "limit": 2, "topic": "x" })).await, [3, 4]);
        assert_eq!(sequences(&b, json!({ "limit": 1, "topic": "x", "after": 1 })).await, [3]);
        assert_eq!(sequences(&b, json!({ "to": "ada" })).await, [2, 3]);
        assert_eq!(sequences(&b, json!({ "to": "ada", "topic": "y" })).await, [2]);
        let topics: Vec<_> = b.topics().await.unwrap().into_iter().map(|t| (t.name, t.last_sequence)).collect();
        assert_eq!(topics, [("x".to_owned(), 4), ("y".to_owned(), 5)]);
    })
    .await;
}

#[tokio::test]
async fn a_wrong_version_changes_nothing_and_a_deleted_key_keeps_its_version() {
    on_each_backend(async |place| {
        let store = place.open("a").await;
        let written = put(&store, "task", Value::Null, Some(0)).await.unwrap();
        assert_eq!(written.version, 1);
        for lost in [put(&store, "task", json!(2), Some(7)).await.err(), delete(&store, "task", Some(7)).await.err()] {
            let lost = lost.unwrap();
            assert_eq!(lost.kind, ErrorKind::Conflict);
            assert!(lost.message.contains("task has version 1, not 7"));
        }
        assert_eq!(store.get("task").await, Ok(Some(written)));

        assert_eq!(delete(&store, "task", Some(1)).await, Ok(Deleted { deleted: true, version: Some(1) }));
        assert_eq!(delete(&store, "task", None).await, Ok(Deleted::default()));
        assert_eq!(store.get("task").await, Ok(None));
        assert!(put(&store, "task", json!(2), Some(0)).await.unwrap_err().message.contains("ifVersion: 1"));
        assert_eq!(put(&store, "task", json!(2), Some(1)).await.unwrap().version, 2);
    })
    .await;
}

#[tokio::test]
async fn entries_match_a_literal_prefix_in_byte_order() {
    on_each_backend(async |place| {
        let store = place.open("a").await;
        for key in ["a_b", "aab", "a_B", "a_-z", "A_c", "a_gone", "b"] {
            put(&store, key, json!(1), None).await.unwrap();
        }
        delete(&store, "a_gone", None).await.unwrap();
        let keys = async |prefix, after, limit| -> Vec<_> {
            store.entries(prefix, after, limit).await.unwrap().into_iter().map(|entry| entry.key).collect()
        };
        assert_eq!(keys("a_", "", 9).await, ["a_-z", "a_B", "a_b"]);
        assert_eq!(keys("", "", 2).await, ["A_c", "a_-z"]);
        assert_eq!(keys("a_", "a_-z", 9).await, ["a_B", "a_b"]);
    })
    .await;
}

#[tokio::test]
async fn pruning_never_passes_a_cursor_or_lets_a_sequence_be_reused() {
    on_each_backend(async |place| {
        let store = place.open("a").await;
        assert_eq!(store.prune_events(0).await, Ok(0));
        join_all((0..300).map(|_| publish(&store, "x", None))).await;
        let write = async |sql| {
            let tx = store.begin().await.unwrap();
            tx.execute(sql, params![]).await.unwrap();
            tx.commit().await.unwrap();
        };
        write("INSERT INTO cursors VALUES ('slow', 250), ('fast', 300)").await;
        assert_eq!(store.prune_events(10).await, Ok(250));
        write("DELETE FROM cursors").await;
        assert_eq!(store.prune_events(2).await, Ok(48));
        assert_eq!(sequences(&store, json!({})).await, [299, 300]);
        store.prune_events(0).await.unwrap();
        assert_eq!(publish(&store, "x", None).await.sequence, 301);
    })
    .await;
}

/// Hosts on threads of their own add to one counter and announce each win, while another follows the log.
#[tokio::test]
async fn racing_hosts_lose_no_update_and_a_follower_skips_no_event() {
    const HOSTS: u64 = 4;
    const WINS: u64 = 25;
    async fn race(store: Store, mut random: fastrand::Rng) {
        for _ in 0..WINS {
            loop {
                let seen = store.get("count").await.unwrap().unwrap();
                std::thread::sleep(std::time::Duration::from_micros(random.u64(..300)));
                match put(&store, "count", json!(seen.value.as_u64().unwrap() + 1), Some(seen.version)).await {
                    Ok(won) => break drop(publish(&store, &won.value.to_string(), None).await),
                    Err(lost) => assert_eq!(lost.kind, ErrorKind::Conflict),
                }
            }
        }
    }
    on_each_backend(async |place| {
        let follower = place.open("follower").await;
        put(&follower, "count", json!(0), None).await.unwrap();
        let mut watch = follower.watch(EVENTS).await.unwrap();
        let racer = |seed: u64| place.spawn(seed.to_string(), move |store| race(store, fastrand::Rng::with_seed(seed)));
        let racers = join_all((0..HOSTS).map(racer));
        let mut seen: Vec<MeshEvent> = Vec::new();
        while seen.len() < (HOSTS * WINS) as usize {
            watch.changed().await;
            let after = Some(seen.last().map_or(0, |event| event.sequence));
            seen.extend(follower.events(&Read { after, ..Read::default() }).await.unwrap());
        }
        racers.await;
        let mut wins: Vec<u64> = seen.iter().map(|event| event.topic.parse().unwrap()).collect();
        wins.sort_unstable();
        assert_eq!(wins, Vec::from_iter(1..=HOSTS * WINS));
    })
    .await;
}

#[tokio::test]
async fn an_event_wakes_those_who_wait_for_its_topic_or_recipient_and_no_others() {
    on_each_backend(async |place| {
        let (follower, writer) = (place.open("follower").await, place.open("writer").await);
        let mut watches = Vec::new();
        for (topic, to) in
            [(Some("a"), None), (None, Some("me")), (None, None), (Some("b"), None), (Some("a"), Some("you"))]
        {
            let read = Read { topic: topic.map(Into::into), to: to.map(Into::into), ..Read::default() };
            watches.push(follower.watch_events(&read).await.unwrap());
        }
        publish(&writer, "a", Some("me")).await;
        join_all(watches[..3].iter_mut().map(crate::Watch::changed)).await;
        assert!(watches[3..].iter_mut().all(|watch| watch.changed().now_or_never().is_none()));
    })
    .await;
}
