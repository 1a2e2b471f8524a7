//! The transactions on participants, runs, ledgers, the inbox, questions and subscriptions.

use fabric_api::actions::lifecycle::{Lifecycle, Subscription};
use fabric_api::{
    Activity, DeliverAs, ErrorKind, Notice, Participant, ParticipantKind, Question, RunHandle, RunRecord, RunStatus,
    Usage,
};
use futures::future::join_all;

use crate::testing::{identity, on_each_backend};
use crate::{
    AgentMail, Charge, NewRun, Occurrence, Progress, Store, StoredRun, host_inbox, run_channel, run_notice_id,
};

const USAGE: Usage = Usage { input: 100, output: 10, cache_read: 2, cache_write: 1, cost: 0.25 };

fn participant(store: &Store, id: &str, kind: ParticipantKind) -> Participant {
    let (id, root_id, owner_host_id) = (id.into(), "root".into(), store.host_id().into());
    Participant { id, kind, root_id, owner_host_id, ..Participant::default() }
}

pub fn run_of(store: &Store, id: &str) -> StoredRun {
    let record = RunRecord::new(RunHandle { id: id.into(), ..RunHandle::default() }, "a\0task".into());
    StoredRun { record, summary: participant(store, id, ParticipantKind::Agent), worktree: None }
}

pub fn new_run(run: &StoredRun) -> NewRun<'_> {
    let (record, summary) = (&run.record, &run.summary);
    NewRun { record, summary, worktree: None, announce: true, again: false, quotas: &[], job: None }
}

pub fn ended(mut run: StoredRun, status: RunStatus) -> StoredRun {
    (run.record.handle.status, run.summary.finished_at) = (status, Some(5));
    run
}

async fn start(store: &Store, id: &str) -> StoredRun {
    let run = run_of(store, id);
    store.create_run(new_run(&run)).await.unwrap();
    run
}

fn notice(run: &StoredRun) -> Notice {
    let (id, from, deliver_as) = (run_notice_id(&run.summary), identity(&run.summary.id), DeliverAs::FollowUp);
    Notice { id, from, text: "done".into(), data: None, deliver_as, trigger_turn: true, held_by: None }
}

fn ids(participants: fabric_api::Result<Vec<Participant>>) -> Vec<String> {
    participants.unwrap().into_iter().map(|who| who.id).collect()
}

#[tokio::test]
async fn only_its_present_host_changes_a_participant_and_only_until_it_leaves() {
    on_each_backend(async |place| {
        let (a, b) = (place.open("a").await, place.open("b").await);
        let (former, present) =
            (participant(&a, "root", ParticipantKind::Root), participant(&b, "root", ParticipantKind::Root));
        a.enlist(&former).await.unwrap();
        b.enlist(&present).await.unwrap();
        assert_eq!(a.update_participant(&former).await, Ok(false));
        assert_eq!(a.directory().await, Ok(vec![present.clone()]));
        assert_eq!(b.update_participant(&Participant { finished_at: Some(5), ..present.clone() }).await, Ok(true));
        assert_eq!((b.update_participant(&present).await, a.directory().await), (Ok(false), Ok(vec![])));

        a.prune_roots(5).await.unwrap();
        assert_eq!(ids(a.participants_by_prefix("root").await), ["root"]);
        a.prune_roots(6).await.unwrap();
        assert_eq!(a.participants_by_prefix("root").await, Ok(vec![]));
    })
    .await;
}

#[tokio::test]
async fn a_prefix_is_literal_and_finds_the_exact_id_first() {
    on_each_backend(async |place| {
        let store = place.open("a").await;
        for id in ["abé", "ab", "AB", "a%", "ac"] {
            start(&store, id).await;
        }
        assert_eq!(ids(store.participants_by_prefix("ab").await), ["ab", "abé"]);
        assert_eq!(ids(store.participants_by_prefix("a%").await), ["a%"]);
        assert_eq!((ids(store.lineage("root").await).len(), store.lineage("other").await), (5, Ok(vec![])));
    })
    .await;
}

#[tokio::test]
async fn racing_hosts_cannot_exceed_a_quota() {
    on_each_backend(async |place| {
        let start_five = async |store: Store| {
            let (quotas, mut refused) = ([("wide".into(), 99), ("narrow".into(), 7)], Vec::new());
            for number in 0..5 {
                let run = run_of(&store, &format!("{}{number}", store.host_id()));
                refused.extend(
                    store.create_run(NewRun { quotas: &quotas, ..new_run(&run) }).await.err().map(|fault| fault.kind),
                );
            }
            refused
        };
        let refused = join_all(["a", "b", "c"].map(|host| place.spawn(host.into(), start_five))).await;
        assert_eq!(refused.concat(), [ErrorKind::Budget; 8]);
        let store = place.open("d").await;
        assert_eq!((store.ledger("wide").await.unwrap().agents, store.directory().await.unwrap().len()), (7, 7));
    })
    .await;
}

#[tokio::test]
async fn the_first_outcome_stands_and_is_announced_unless_somebody_waited() {
    on_each_backend(async |place| {
        let (store, other) = (place.open("a").await, place.open("b").await);
        let mut rung = other.watch(&run_channel("told")).await.unwrap();
        for id in ["told", "awaited", "awaited late"] {
            let run = start(&store, id).await;
            store.silence_run("awaited").await.unwrap();
            let (first, second) = (ended(run.clone(), RunStatus::Completed), ended(run, RunStatus::Stopped));
            assert_eq!(store.end_run(&first, Some(&notice(&first))).await, Ok(true));
            assert_eq!(other.end_run(&second, Some(&notice(&second))).await, Ok(false));
            assert_eq!(other.run(id).await, Ok(Some(first)));
        }
        rung.changed().await;
        store.silence_run("awaited late").await.unwrap();
        let letters = other.letters::<Notice>("root", 0).await.unwrap();
        assert_eq!(Vec::from_iter(letters.into_iter().map(|letter| letter.body)), [notice(&run_of(&store, "told"))]);
    })
    .await;
}

#[tokio::test]
async fn what_was_spent_is_reported_once_and_outlives_its_run() {
    on_each_backend(async |place| {
        let (store, other) = (place.open("a").await, place.open("b").await);
        let (run, _live) = (start(&store, "run").await, start(&store, "live").await);
        let charge = Charge { run_id: "run".into(), name: "name".into(), model: "model".into(), usage: USAGE };
        let progress = Progress {
            programs: vec![Activity { id: "program".into(), ..Activity::default() }],
            charges: vec![charge.clone()],
            ledgers: [("root".into(), USAGE), ("program".into(), USAGE)].into(),
            ..Progress::default()
        };
        for host in [&store, &other] {
            host.save_progress(&progress).await.unwrap();
            assert_eq!(store.take_unreported("root").await, Ok(USAGE));
            assert_eq!(other.take_unreported("root").await, Ok(Usage::default()));
        }
        assert_eq!(store.ledger("program").await.unwrap().usage.cost, 0.5);

        store.end_run(&ended(run, RunStatus::Completed), None).await.unwrap();
        assert_eq!(store.expired_runs(6, "").await, Ok(vec![("run".into(), None)]));
        assert_eq!([store.expired_runs(5, "").await, store.expired_runs(6, "run").await], [Ok(vec![]), Ok(vec![])]);
        store.forget_runs(&["run".into()], 6).await.unwrap();
        assert_eq!((store.run("run").await, store.ledger("program").await), (Ok(None), Ok(Default::default())));
        assert_eq!(
            Vec::from_iter(store.charges(0).await.unwrap().into_iter().map(|line| line.1)),
            [charge.clone(), charge]
        );
    })
    .await;
}

#[tokio::test]
async fn letters_keep_their_order_and_each_is_taken_once() {
    on_each_backend(async |place| {
        let (store, other) = (place.open("a").await, place.open("b").await);
        let mut rung = other.watch_inbox("you").await.unwrap();
        for (id, body) in [("z", 1), ("y", 2), ("z", 3), ("x", 4), ("w", 5)] {
            store.post("you", id, &body).await.unwrap();
        }
        rung.changed().await;
        let waiting = other.letters::<i32>("you", 0).await.unwrap();
        assert_eq!(Vec::from_iter(waiting.iter().map(|letter| letter.body)), [1, 2, 4, 5]);
        assert_eq!(other.letters("you", waiting[1].sequence).await.unwrap(), waiting[2..]);
        assert_eq!(store.remove_letters(&["w".into(), "unknown".into()]).await, Ok(1));
        let taken = join_all([&store, &other].map(async |host| host.take_letters::<i32>("you").await.unwrap())).await;
        assert_eq!(taken.concat(), waiting[..3]);
        store.post("you", "z", &6).await.unwrap();
        assert_eq!(other.letters::<i32>("you", waiting[3].sequence).await.unwrap().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn the_first_answer_wins_and_waits_for_an_asker_that_comes_back() {
    on_each_backend(async |place| {
        let (store, other) = (place.open("a").await, place.open("b").await);
        let (id, question, root_id) = ("q".into(), "Ship?".into(), "root".into());
        let question = Question { id, question, choices: Vec::new(), root_id, program_id: None, asked_at: 0 };
        store.ask(&question).await.unwrap();
        assert_eq!(other.questions().await, Ok(vec![question.clone()]));
        assert_eq!(
            [other.close_question("q", Some("yes")).await, store.close_question("q", Some("no")).await],
            [Ok(true), Ok(false)]
        );
        store.ask(&question).await.unwrap();
        assert_eq!((store.questions().await, store.take_answer("q").await), (Ok(vec![]), Ok(Some("yes".into()))));

        store.ask(&question).await.unwrap();
        store.post("root", "kept", &1).await.unwrap();
        store.prune_letters(i64::MAX).await.unwrap();
        assert_eq!((store.questions().await, store.letters::<i32>("root", 0).await.unwrap().len()), (Ok(vec![]), 1));
    })
    .await;
}

fn subscription(to: &str, events: &[Lifecycle], once: bool) -> Subscription {
    Subscription {
        id: format!("for {to}"),
        from: "source".into(),
        to: to.into(),
        events: events.into(),
        delivery: DeliverAs::Steer,
        trigger_turn: false,
        once,
        after_sequence: 0,
        created_at: 0,
        updated_at: 0,
        created_by: identity("root"),
        last_delivered_at: None,
        last_event_id: None,
    }
}

#[tokio::test]
async fn a_subscription_delivers_the_events_that_it_names_until_its_source_ends() {
    on_each_backend(async |place| {
        let (store, other) = (place.open("a").await, place.open("b").await);
        other.enlist(&participant(&other, "root", ParticipantKind::Root)).await.unwrap();
        let (source, _agent) = (start(&store, "source").await, start(&other, "agent").await);
        let wanted = [Lifecycle::ToolError, Lifecycle::RunCompleted];
        other.subscribe(subscription("root", &wanted, false)).await.unwrap();
        other.subscribe(subscription("agent", &wanted, true)).await.unwrap();
        let subscribed = store.subscribed_events().await.unwrap();
        assert_eq!(subscribed, [("source".into(), wanted.to_vec())]);
        assert_eq!(store.subscription("for root").await.unwrap().unwrap().to, "root");
        let occurrence = |event| Occurrence { source: "source".into(), event, at: 0, run: None, data: None };
        let occurrences = [Lifecycle::TurnEnd, Lifecycle::ToolError].map(occurrence).into();
        store.save_progress(&Progress { occurrences, ..Progress::default() }).await.unwrap();
        assert_eq!(Vec::from_iter(other.subscriptions().await.unwrap().into_iter().map(|left| left.to)), ["root"]);
        store.end_run(&ended(source, RunStatus::Completed), None).await.unwrap();

        let letters = other.letters::<Notice>("root", 0).await.unwrap();
        let events = Vec::from_iter(letters.into_iter().map(|letter| letter.body.data.unwrap()["event"].clone()));
        assert_eq!(events, ["pi.tool_error", "run.completed"]);
        assert_eq!(other.take_letters::<AgentMail>(&host_inbox("b")).await.unwrap().len(), 1);
        assert_eq!(other.unsubscribe("for root").await, Ok(false));
        let late = other.subscribe(subscription("root", &wanted, false)).await;
        assert_eq!(late.unwrap_err().kind, ErrorKind::Refused);
    })
    .await;
}

#[tokio::test]
async fn a_project_has_ten_thousand_subscriptions_at_most() {
    on_each_backend(async |place| {
        let store = place.open("a").await;
        let _live = (start(&store, "source").await, start(&store, "last").await, start(&store, "late").await);
        let tx = store.begin().await.unwrap();
        let sql = "WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 9999)
            INSERT INTO subscriptions SELECT CAST(n AS TEXT), 'a', 'b', '[]', 0, '' FROM counter";
        tx.execute(sql, crate::params![]).await.unwrap();
        tx.commit().await.unwrap();
        let subscribe = async |to| store.subscribe(subscription(to, &[Lifecycle::RunFailed], false)).await;
        subscribe("last").await.unwrap();
        assert!(subscribe("late").await.unwrap_err().message.contains("10000 subscriptions"));
    })
    .await;
}
