use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fabric_api::actions::mesh::{Publish, Put, Read};
use fabric_api::{ErrorKind, new_id};
use futures::FutureExt;
use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::engine::tests::{count, ring};
use crate::testing::{Place, identity, postgres_url, soon};
use crate::{Location, Store, params};

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Up,
    Down,
    /// Breaks the connection that commits next, once the server has answered.
    LosesCommitReply,
}

/// A namespace on the test's server, reached directly or over a link that the test can break.
struct Network {
    direct: Place,
    linked: Place,
    link: watch::Sender<Link>,
    round_trips: Arc<AtomicUsize>,
}

async fn on_postgres(test: impl AsyncFnOnce(&Network)) {
    let Some(url) = postgres_url() else { return };
    let (mut linked, namespace) = (url::Url::parse(&url).unwrap(), new_id());
    let server = linked.socket_addrs(|| Some(5432)).unwrap()[0];
    let listener = TcpListener::bind((server.ip(), 0)).await.unwrap();
    linked.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    linked.set_query(Some("sslmode=disable"));
    let network = Network {
        direct: Place(Location::Postgres { url, namespace: namespace.clone() }),
        linked: Place(Location::Postgres { url: linked.into(), namespace }),
        link: watch::Sender::new(Link::Up),
        round_trips: Arc::default(),
    };
    let (link, round_trips) = (network.link.clone(), network.round_trips.clone());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, TcpStream::connect(server).await.unwrap(), link.clone(), round_trips.clone()));
        }
    });
    soon(test(&network)).await;
}

async fn relay(mut client: TcpStream, mut server: TcpStream, link: watch::Sender<Link>, trips: Arc<AtomicUsize>) {
    let (mut up, mut down, mut state) = ([0; 8192], [0; 8192], link.subscribe());
    let mut answered = true;
    client.set_nodelay(true).unwrap();
    loop {
        tokio::select! {
            biased;
            () = state.wait_for(|state| *state == Link::Down).map(drop) => return,
            read = client.read(&mut up) => {
                let Ok(length @ 1..) = read else { return };
                trips.fetch_add(usize::from(std::mem::take(&mut answered)), SeqCst);
                let _ = server.write_all(&up[..length]).await;
            }
            read = server.read(&mut down) => {
                let Ok(length @ 1..) = read else { return };
                if *link.borrow() == Link::LosesCommitReply && down[..length].windows(6).any(|word| word == b"COMMIT") {
                    link.send_replace(Link::Up);
                    return;
                }
                answered = true;
                let _ = client.write_all(&down[..length]).await;
            }
        }
    }
}

impl Network {
    async fn break_connections(&self) {
        self.link.send_replace(Link::Down);
        self.link.closed().await;
    }
}

#[tokio::test]
async fn a_wrong_url_is_refused_without_showing_the_password() {
    let closed = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    for (url, cause) in [
        (format!("postgres://me:hunter2@{closed}/db"), "refused"),
        (format!("postgres://me:a@hunter2@{closed}/db"), "%40"),
        (format!("postgres://{closed}/db?password=a@hunter2"), "%40"),
        (format!("mysql://me:hunter2@{closed}/db"), "postgres://"),
        (format!("postgres://me:hunter2@{closed}/db?sslmode=yes"), "verify-full"),
        (format!("postgres://me:hunter2@{closed}/db?colour=red"), "colour"),
        (format!("postgres://me:hunter2@{closed}/db?sslmode=verify-ca&sslrootcert=%2Fno%2Ffile"), "/no/file"),
    ] {
        let opened = Store::open(Location::Postgres { url, namespace: "x".into() }, "a").await;
        let message = opened.err().unwrap().message;
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn namespaces_share_no_rows_hosts_or_rings() {
    on_postgres(async |network| {
        let (url, namespace) = (postgres_url().unwrap(), format!("/it's \"{}\"", new_id()));
        let (a, b) = (network.direct.open("a").await, Place(Location::Postgres { url, namespace }).open("b").await);
        let (mut news, mut marker) = (b.watch("news").await.unwrap(), b.watch("marker").await.unwrap());
        assert_eq!((count(&a).await, count(&b).await), (1, 1));
        assert_eq!(b.is_alive("a").await, Ok(false));
        ring(&a, "news").await;
        ring(&b, "marker").await;
        marker.changed().await;
        assert!(news.changed().now_or_never().is_none());
    })
    .await;
}

#[tokio::test]
async fn a_newer_store_is_refused_with_the_fix() {
    on_postgres(async |network| {
        let tx = network.direct.open("a").await.begin().await.unwrap();
        tx.execute("UPDATE format SET version = 999", params![]).await.unwrap();
        tx.commit().await.unwrap();
        assert!(Store::open(network.direct.0.clone(), "b").await.err().unwrap().message.contains("update Fabric"));
    })
    .await;
}

#[tokio::test]
async fn a_publish_takes_two_round_trips() {
    on_postgres(async |network| {
        let store = network.linked.open("a").await;
        count(&store).await;
        network.round_trips.store(0, SeqCst);
        store.publish(&identity("me"), Publish::default()).await.unwrap();
        assert_eq!(network.round_trips.load(SeqCst), 2);
    })
    .await;
}

#[tokio::test]
async fn a_page_of_a_journal_takes_one_round_trip() {
    on_postgres(async |network| {
        let store = network.linked.open("a").await;
        count(&store).await;
        network.round_trips.store(0, SeqCst);
        for (number, host_id) in [Some("a".into()), Some("a".into()), None].into_iter().enumerate() {
            let head = crate::JournalHead { host_id, ..crate::JournalHead::default() };
            store.write_journal(&head, crate::JournalPage { number, entries: "entry", synced: true }).await.unwrap();
        }
        assert_eq!(network.round_trips.load(SeqCst), 3);
    })
    .await;
}

#[tokio::test]
async fn a_post_takes_one_round_trip_and_lands_once_though_its_reply_is_lost() {
    on_postgres(async |network| {
        let store = network.linked.open("a").await;
        network.link.send_replace(Link::LosesCommitReply);
        store.post("you", "first", &1).await.unwrap();
        network.round_trips.store(0, SeqCst);
        store.post("you", "second", &2).await.unwrap();
        assert_eq!(network.round_trips.load(SeqCst), 1);
        let letters = store.letters::<i32>("you", 0).await.unwrap();
        assert_eq!(Vec::from_iter(letters.iter().map(|letter| letter.sequence)), [1, 2]);
    })
    .await;
}

#[tokio::test]
async fn deferred_statements_are_not_committed_after_an_error_or_for_a_host_that_was_given_up() {
    on_postgres(async |network| {
        let (a, b) = (network.direct.open("a").await, network.direct.open("b").await);
        let tx = a.begin().await.unwrap();
        tx.advance("test").await.unwrap();
        tx.defer("DELETE FROM nowhere", params![]).await.unwrap();
        assert!(tx.commit().await.unwrap_err().message.contains("nowhere"));
        assert_eq!(count(&a).await, 1);

        let tx = a.begin().await.unwrap();
        tx.execute("DELETE FROM hosts WHERE last_commit = 0", params![]).await.unwrap();
        tx.commit().await.unwrap();
        assert_eq!(b.post("you", "late", &1).await.unwrap_err().kind, ErrorKind::Stale);
        assert_eq!(a.letters::<i32>("you", 0).await, Ok(vec![]));
    })
    .await;
}

#[tokio::test]
async fn a_host_that_reconnects_in_time_stays_alive_and_misses_no_ring() {
    on_postgres(async |network| {
        let (a, b) = (network.linked.open("a").await, network.direct.open("b").await);
        let mut watch = a.watch("news").await.unwrap();
        network.break_connections().await;
        ring(&b, "news").await;
        network.link.send_replace(Link::Up);
        assert_eq!(b.is_alive("a").await, Ok(true));
        watch.changed().await;
        ring(&b, "news").await;
        watch.changed().await;
    })
    .await;
}

#[tokio::test]
async fn a_transaction_that_loses_its_connection_lands_once_unless_it_was_overtaken() {
    on_postgres(async |network| {
        let (a, b) = (network.linked.open("a").await, network.direct.open("b").await);
        network.link.send_replace(Link::LosesCommitReply);
        assert_eq!(count(&a).await, 1);
        assert!(*network.link.borrow() == Link::Up);

        let tx = a.begin().await.unwrap();
        assert_eq!(tx.next("test").await, Ok(2));
        network.break_connections().await;
        network.link.send_replace(Link::Up);
        tx.commit().await.unwrap();

        let tx = a.begin().await.unwrap();
        assert_eq!(tx.next("test").await, Ok(3));
        network.break_connections().await;
        assert_eq!(count(&b).await, 3);
        network.link.send_replace(Link::Up);
        assert!(tx.commit().await.unwrap_err().message.contains("nothing was written"));
        assert_eq!(count(&a).await, 4);
    })
    .await;
}

#[tokio::test]
async fn a_host_that_is_cut_off_past_the_grace_dies_and_cannot_write_when_it_returns() {
    on_postgres(async |network| {
        let (a, b) = (network.linked.open("a").await, network.direct.open("b").await);
        let late = a.begin().await.unwrap();
        late.next("test").await.unwrap();
        network.break_connections().await;
        b.died("a").await;
        network.link.send_replace(Link::Up);
        a.died("a").await;
        assert_eq!(late.commit().await.unwrap_err().kind, ErrorKind::Stale);
        assert_eq!(a.publish(&identity("me"), Publish::default()).await.unwrap_err().kind, ErrorKind::Stale);
        assert_eq!((b.is_alive("a").await, count(&b).await), (Ok(false), 1));
    })
    .await;
}

#[tokio::test]
async fn a_copy_carries_every_table_and_only_into_an_empty_namespace() {
    on_postgres(async |network| {
        let directory = tempfile::tempdir().unwrap();
        let source = Place(Location::Sqlite(directory.path().into())).open("a").await;
        let (me, _watch) = (identity("me"), source.watch("news").await.unwrap());
        let publish = |index| Publish { text: Some(format!("{index}\0")), ..Publish::default() };
        join_all((0..450).map(|index| source.publish(&me, publish(index)))).await;
        let entry = source.put(&me, Put { key: "key".into(), value: 1.into(), if_version: None }).await.unwrap();
        count(&source).await;

        let target = network.direct.open("a").await;
        assert_eq!(source.copy_into(&target, "a", "b").await, Ok(452));
        assert_eq!(target.events(&Read::default()).await, source.events(&Read::default()).await);
        assert_eq!((target.get("key").await, count(&target).await), (Ok(Some(entry)), 2));
        assert_eq!(source.copy_into(&target, "a", "b").await.unwrap_err().kind, ErrorKind::Conflict);
    })
    .await;
}
