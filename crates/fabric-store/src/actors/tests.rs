use fabric_api::actions::mesh::{Publish, Read};
use fabric_api::{ActorAction, DeliverAs, ErrorKind, Notice};
use futures::FutureExt;
use serde_json::json;

use super::*;
use crate::testing::{identity, on_each_backend};
use crate::{EVENTS, Letter, Revisions};

const OPEN: Gate = Gate { max_depth: 10, asks_only: false };

fn owner(host_id: &str) -> Owner {
    Owner { host_id: host_id.into(), identity_id: "root".into(), root_id: "root".into() }
}

async fn create(store: &Store, name: &str) -> Result<StoredActor> {
    let definition = ActorDefinition { name: name.into(), topics: vec!["news".into()], ..ActorDefinition::default() };
    store.create_actor(StoredActor { id: new_id(), definition, owner: owner("first"), ..StoredActor::default() }).await
}

fn mail(from: Identity) -> Mail {
    Mail::direct(from, "hello".into(), None)
}

fn ending(begun: &Begun) -> Ending {
    let reply = begun.actor.message(Direction::Out, begun.letter.body.source());
    let reply = ActorMessage { reply_to: Some(begun.letter.id.clone()), action: Some(ActorAction::Message), ..reply };
    let notice = Notice {
        id: reply.id.clone(),
        from: begun.actor.identity(),
        text: "done".into(),
        data: None,
        deliver_as: DeliverAs::Steer,
        trigger_turn: true,
        held_by: None,
    };
    let output = Publish { topic: "output".into(), ..Publish::default() };
    Ending { reply, refusal: None, notice: Some(notice), output: Some(output) }
}

/// Answers the next mail, and gives its data.
async fn work(store: &Store, id: &str) -> Option<Value> {
    let begun = store.begin_activation(id, 0, OPEN).await.unwrap()?;
    assert!(store.end_activation(0, &ending(&begun)).await.unwrap());
    Some(begun.letter.body.data)
}

#[tokio::test]
async fn a_conversation_grows_under_its_owner_alone_and_goes_with_its_actor() {
    on_each_backend(async |place| {
        let store = place.open("first").await;
        let id = create(&store, "clerk").await.unwrap().id;
        let mut expected: Vec<u8> = (0..=250).cycle().take(600_000).collect();
        store.write_conversation(&id, 0, 0, 0, &expected).await.unwrap();
        for byte in 0..100 {
            store.write_conversation(&id, 0, 0, expected.len(), &[byte]).await.unwrap();
            expected.push(byte);
        }
        store.adopt_actor(&id, 0, owner("second")).await.unwrap();
        store.write_conversation(&id, 0, 0, 0, b"from the former owner").await.unwrap();
        assert!(store.conversation(&id, 0).await.unwrap() == expected);
        store.write_conversation(&id, 1, 0, 0, b"rewritten").await.unwrap();
        assert_eq!(store.conversation(&id, 0).await.unwrap(), b"rewritten");
        store.stop_actor(&id, "stopped").await.unwrap();
        store.remove_actor(&id).await.unwrap();
        assert_eq!(store.conversation(&id, 0).await.unwrap(), b"");
    })
    .await;
}

#[tokio::test]
async fn one_host_adopts_and_the_mail_is_answered_once() {
    on_each_backend(async |place| {
        let store = place.open("first").await;
        let id = create(&store, "clerk").await.unwrap().id;
        assert_eq!(create(&store, "clerk").await.unwrap_err().kind, ErrorKind::Conflict);
        store.ask_actor(&id, "letter", mail(identity("root")), None, "root", 9).await.unwrap();
        let first = store.begin_activation(&id, 0, OPEN).await.unwrap().unwrap();

        let adopt = |number| {
            let id = id.clone();
            place.spawn(format!("heir {number}"), async move |heir| {
                heir.adopt_actor(&id, 0, owner(heir.host_id())).await.unwrap()
            })
        };
        assert_eq!(futures::future::join_all((0..4).map(adopt)).await.iter().flatten().count(), 1);
        let again = store.begin_activation(&id, 1, OPEN).await.unwrap().unwrap();
        assert_eq!((first.cut_off, again.cut_off, again.letter.id.as_str()), (None, Some(1), "letter"));
        assert!(!store.end_activation(0, &ending(&first)).await.unwrap(), "the former owner's write");
        assert_eq!(store.take_reply("letter").await.unwrap(), None);

        let end = ending(&again);
        assert!(store.end_activation(1, &end).await.unwrap() && !store.end_activation(1, &end).await.unwrap());
        assert_eq!(store.take_reply("letter").await.unwrap(), Some(Ok(end.reply)));
        let notices: Vec<Letter<Notice>> = store.letters("root", 0).await.unwrap();
        assert_eq!(notices.iter().map(|notice| notice.depth).collect::<Vec<_>>(), [2]);
        assert_eq!(store.events(&Read::default()).await.unwrap().len(), 1);
        assert_eq!(store.actor(&id).await.unwrap().unwrap().status(), ActorStatus::Idle);
    })
    .await;
}

#[tokio::test]
async fn each_event_for_an_actor_becomes_mail_once_and_in_order_despite_pruning() {
    on_each_backend(async |place| {
        let (store, mut random) = (place.open("first").await, fastrand::Rng::with_seed(11));
        let actor = create(&store, "reader").await.unwrap();
        let (mut expected, mut read) = (Vec::new(), Vec::new());
        for number in 0..150 {
            let topic = ["news", "other"][random.usize(..2)];
            let to = [None, None, Some(&*actor.id), Some("reader"), Some("another")][random.usize(..5)];
            let from = if random.u8(..5) == 0 { actor.identity() } else { identity("root") };
            if from.id != actor.id && (topic == "news" || to.is_some_and(|to| to != "another")) {
                expected.push(json!(number));
            }
            let event = Publish {
                topic: topic.into(),
                to: to.map(String::from),
                data: Some(json!(number)),
                ..Publish::default()
            };
            store.publish(&from, event).await.unwrap();
            if random.u8(..4) == 0 {
                store.pull_events(&actor.id, 0, 3).await.unwrap();
                store.prune_events(1).await.unwrap();
                read.extend(work(&store, &actor.id).await);
            }
        }
        loop {
            let has_more = store.pull_events(&actor.id, 0, 3).await.unwrap();
            match work(&store, &actor.id).await {
                None if !has_more => break,
                next => read.extend(next),
            }
        }
        assert_eq!(read.iter().map(|event| event["data"].clone()).collect::<Vec<_>>(), expected);
        assert_eq!(store.actor_messages(&actor.id, 500).await.unwrap().len(), 100);
    })
    .await;
}

#[tokio::test]
async fn a_waiting_event_is_replaced_and_a_running_one_is_not() {
    on_each_backend(async |place| {
        let store = place.open("first").await;
        let id = create(&store, "watcher").await.unwrap().id;
        let raise = async |name: &str| {
            let (step, letters) = (Revisions { main: 1, task: 1 }, vec![(id.clone(), name.into())]);
            let event = HostMail { event: HostEvent::Input, step, data: name.into(), letters };
            store.post_host_events("root", &[event], 1).await.unwrap()
        };
        raise("one").await;
        store.begin_activation(&id, 0, OPEN).await.unwrap();
        assert_eq!([raise("two").await, raise("three").await], [vec![], vec![(id.clone(), "two".into())]]);
        let full = store.tell_actor(&id, "letter", mail(identity("root")), "root", 1).await.unwrap_err();
        assert!(full.message.contains("actorQueueLimit"));
        let history = store.actor_messages(&id, 9).await.unwrap();
        assert_eq!(history.iter().map(|message| &message.id).collect::<Vec<_>>(), ["one", "three"]);
        assert_eq!(store.revisions("root").await.unwrap(), Revisions { main: 3, task: 3 });
        store.drop_host_events(&id).await.unwrap();
        assert_eq!(store.actor(&id).await.unwrap().unwrap().status(), ActorStatus::Idle);
    })
    .await;
}

#[tokio::test]
async fn deep_mail_waits_for_a_person_and_holds_up_no_other() {
    on_each_backend(async |place| {
        let store = place.open("first").await;
        let id = create(&store, "nag").await.unwrap().id;
        store.set_depth("looper", 10).await.unwrap();
        for sender in ["looper", "root"] {
            store
                .tell_actor(&id, sender, Mail::direct(identity(sender), sender.into(), None), "root", 9)
                .await
                .unwrap();
        }
        assert!(store.next_mail(&id, Gate { asks_only: true, ..OPEN }).await.unwrap().is_none());
        assert_eq!([work(&store, &id).await, work(&store, &id).await], [Some(json!({ "message": "root" })), None]);
        store.ask_actor(&id, "ask", mail(identity("looper")), None, "root", 9).await.unwrap();
        assert_eq!(work(&store, &id).await, Some(json!({ "message": "hello" })));
        store.release_mail("root").await.unwrap();
        assert_eq!(work(&store, &id).await, Some(json!({ "message": "looper" })));
    })
    .await;
}

#[tokio::test]
async fn asks_never_form_a_circle_and_a_stop_answers_them() {
    on_each_backend(async |place| {
        let store = place.open("first").await;
        let mut ring = Vec::new();
        for name in ["a", "b", "c"] {
            ring.push(create(&store, name).await.unwrap());
        }
        let ask = async |from: usize, to: usize| {
            let asker = ring[from].identity();
            store
                .ask_actor(&ring[to].id, &format!("{from}{to}"), mail(asker.clone()), Some(&asker), "root", 9)
                .await
                .is_ok()
        };
        assert_eq!([ask(0, 0).await, ask(0, 1).await, ask(1, 2).await, ask(2, 0).await], [false, true, true, false]);
        assert_eq!(store.next_mail(&ring[2].id, OPEN).await.unwrap().unwrap().awaited_by.as_ref(), Some(&ring[1].id));
        store.stop_actor(&ring[1].id, "stopped").await.unwrap();
        assert_eq!(store.take_reply("01").await.unwrap().unwrap().unwrap_err().kind, ErrorKind::Refused);
        store.abandon_ask(&ring[2].id, "12", None).await.unwrap();
        assert!(ask(2, 0).await && store.remove_actor(&ring[1].id).await.unwrap());
        assert_eq!(store.actor_hosts("").await.unwrap(), ["first"]);
        assert_eq!(store.observing_actors("root").await.unwrap(), Some(Vec::new()));
        assert_eq!(store.actors("").await.unwrap().len(), 2);
        let wait = async |from: usize, on: &str| store.begin_wait(on, on, &ring[from].identity()).await;
        wait(0, "agent").await.unwrap();
        assert_eq!(wait(0, &ring[2].id).await.unwrap_err().kind, ErrorKind::Refused);
        store.end_wait("agent").await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn other_sessions_wake_only_for_an_owner_s_first_and_last_actor() {
    on_each_backend(async |place| {
        let (store, peer) = (place.open("first").await, place.open("peer").await);
        let first = create(&store, "first").await.unwrap().id;
        let (mut actors, mut events) = (peer.watch(ACTORS).await.unwrap(), peer.watch(EVENTS).await.unwrap());
        store.stop_actor(&create(&store, "second").await.unwrap().id, "stopped").await.unwrap();
        // Rings arrive in order.
        store.publish(&identity("root"), Publish { topic: "after".into(), ..Publish::default() }).await.unwrap();
        events.changed().await;
        assert!(actors.changed().now_or_never().is_none());

        store.stop_actor(&first, "stopped").await.unwrap();
        actors.changed().await;
        create(&store, "first again").await.unwrap();
        actors.changed().await;
    })
    .await;
}
