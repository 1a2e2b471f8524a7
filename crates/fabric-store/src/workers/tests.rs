use fabric_api::{Participant, RunStatus, Waiting};
use futures::future::join_all;

use crate::testing::on_each_backend;
use crate::tests::{ended, new_run, run_of};
use crate::{NewJob, NewRun, Progress, Store};

async fn request(store: &Store, id: &str, queue: &str) {
    let mut run = run_of(store, id);
    run.summary.on = Some(queue.into());
    let job = Some(NewJob { queue: queue.into(), content: "7".into() });
    store.create_run(NewRun { job, ..new_run(&run) }).await.unwrap();
}

async fn claim(store: &Store, queue: &str, limit: usize) -> Vec<String> {
    let claims = store.claim_jobs(queue, limit, "name").await.unwrap();
    claims.into_iter().map(|claim| claim.run.summary.id).collect()
}

#[tokio::test]
async fn racing_workers_take_each_job_of_their_queue_once_and_in_order() {
    on_each_backend(async |place| {
        let requester = place.open("requester").await;
        let ids: Vec<String> = (10..50).map(|number| number.to_string()).collect();
        request(&requester, "elsewhere", "gpu").await;
        for id in &ids {
            request(&requester, id, "any").await;
        }
        let work = async |store: Store| {
            let mut taken = Vec::new();
            while store.has_jobs("any").await.unwrap() {
                taken.extend(claim(&store, "any", 3).await);
            }
            taken
        };
        let taken = join_all((0..3).map(|worker| place.spawn(worker.to_string(), work))).await;
        assert!(taken.iter().all(|own| own.is_sorted()));
        let mut all = taken.concat();
        all.sort();
        assert_eq!(all, ids);
    })
    .await;
}

#[tokio::test]
async fn a_job_waits_again_once_with_its_orders_and_its_former_worker_cannot_end_it() {
    on_each_backend(async |place| {
        let [requester, first, second] = [place.open("r").await, place.open("first").await, place.open("second").await];
        request(&requester, "run", "any").await;
        assert_eq!(requester.add_order("run", &"early\n").await, Ok(true));
        let taken = first.claim_jobs("any", 1, "name").await.unwrap().remove(0);
        assert_eq!((taken.is_repeat, taken.content(), &*taken.requester), (false, Ok(7), "r"));
        assert_eq!(
            (requester.add_order("run", &"no").await, requester.withdraw_job("run").await),
            (Ok(false), Ok(false))
        );
        first.note_order("run", &"late").await.unwrap();

        assert_eq!(
            [requester.requeue_job("run", "first").await, second.requeue_job("run", "first").await],
            [Ok(true), Ok(false)]
        );
        let Participant { owner_host_id, waiting, .. } = requester.run("run").await.unwrap().unwrap().summary;
        assert_eq!((&*owner_host_id, waiting), ("r", Some(Waiting::Worker)));
        let again = second.claim_jobs("any", 1, "name").await.unwrap().remove(0);
        assert_eq!((again.is_repeat, again.orders()), (true, Ok(vec!["early\n".to_owned(), "late".into()])));
        assert_eq!(first.end_run(&ended(taken.run, RunStatus::Completed), None).await, Ok(false));
        assert_eq!(requester.requeue_job("run", "second").await, Ok(false));
    })
    .await;
}

#[tokio::test]
async fn a_requester_hears_of_each_change_to_its_own_jobs_and_an_ended_job_is_not_taken() {
    on_each_backend(async |place| {
        let (requester, worker) = (place.open("r").await, place.open("w").await);
        for id in ["withdrawn", "ended", "run"] {
            request(&requester, id, "any").await;
        }
        assert_eq!(requester.withdraw_job("withdrawn").await, Ok(true));
        let waiting = requester.run("ended").await.unwrap().unwrap();
        worker.end_run(&ended(waiting, RunStatus::Failed), None).await.unwrap();
        assert_eq!(claim(&worker, "any", 9).await, ["run"]);
        let (revision, run) = requester.job_news(0).await.unwrap().pop().unwrap();
        assert_eq!(run.summary.worker.as_deref(), Some("name"));
        assert_eq!((requester.job_news(revision).await, worker.job_news(0).await), (Ok(vec![]), Ok(vec![])));
        let participants = vec![Participant { turns: Some(3), ..run.summary }];
        worker.save_progress(&Progress { participants, ..Progress::default() }).await.unwrap();
        assert_eq!(requester.job_news(revision).await.unwrap()[0].1.summary.turns, Some(3));
    })
    .await;
}

#[tokio::test]
async fn parcels_and_log_pages_come_back_whole_until_they_are_pruned() {
    on_each_backend(async |place| {
        let store = place.open("a").await;
        let bytes: Vec<u8> = (0..600_000).map(|index| (index % 251) as u8).collect();
        let id = store.send_parcel(&bytes).await.unwrap();
        assert!(store.parcel(&id).await.unwrap() == bytes);

        let log_lines = [("a", "é"), ("b", "other"), ("a", "two"), ("a", "three")];
        let log_lines = log_lines.map(|(log, line)| (log.into(), line.into())).into();
        store.save_progress(&Progress { log_lines, ..Progress::default() }).await.unwrap();
        let all = [(0, "é".to_owned()), (3, "two".into()), (7, "three".into())];
        assert_eq!(store.log_before("a", u64::MAX, 2, 99).await.unwrap(), all[1..]);
        assert_eq!(store.log_before("a", 7, 9, 99).await.unwrap(), all[..2]);
        assert_eq!(store.log_before("a", u64::MAX, 9, 1).await.unwrap(), all[2..]);
        assert_eq!(store.log_from("a", 1, 9, 99).await.unwrap(), all[1..]);
        assert_eq!(store.log_from("a", 1, 9, 1).await.unwrap(), all[1..2]);

        store.prune_shared_files(i64::MAX).await.unwrap();
        assert_eq!((store.parcel(&id).await, store.log_from("a", 1, 9, 99).await), (Ok(vec![]), Ok(vec![])));
    })
    .await;
}
