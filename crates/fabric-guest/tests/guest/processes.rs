//! The guest as a process: reused, killed and confined.

#[allow(dead_code)]
#[path = "../../src/child/platform.rs"]
mod platform;

use std::fs;
use std::io::ErrorKind::PermissionDenied;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;

use fabric_guest::{Execution, GuestEvent, Sandbox};
use rustix::process::{Pid, PidfdFlags, Signal, getpgid, kill_process, pidfd_open};
use serde_json::json;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::host::{program, run, sandbox, watch};

crate::tests![
    one_confined_process_serves_program_after_program,
    a_stuck_program_dies_when_dropped_and_blocks_no_other,
    a_stuck_program_dies_with_a_killed_host,
    a_crash_is_an_error_and_the_next_program_runs,
    large_messages_cross_without_deadlock,
    each_confinement_denies_by_itself,
];

/// What this binary does when a test starts it as another process.
pub fn play(role: &str, arguments: &[String]) -> ! {
    match role {
        "__host" => crate::block_on(async {
            let (mut execution, guest) = stuck(&sandbox()).await;
            println!("{}", guest.as_raw_pid());
            execution.next().await;
        }),
        "__landlock" => assert!(platform::deny_files()),
        "__seccomp" => {
            platform::deny_system_calls().unwrap();
            assert_eq!(UnixStream::connect(&arguments[1]).unwrap_err().kind(), PermissionDenied);
        }
        _ => panic!("no role {role}"),
    }
    assert_eq!(fs::read(&arguments[0]).unwrap_err().kind(), PermissionDenied);
    assert_eq!(fs::write(&arguments[0], "changed").unwrap_err().kind(), PermissionDenied);
    platform::exit(0)
}

fn children() -> Vec<Pid> {
    let listed = fs::read_to_string("/proc/thread-self/children").unwrap();
    listed.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
}

fn only_new_child(before: &[Pid]) -> Pid {
    let new: Vec<Pid> = children().into_iter().filter(|pid| !before.contains(pid)).collect();
    assert_eq!(new.len(), 1);
    new[0]
}

/// Starts to watch at once, so the future cannot miss the end.
fn end_of(process: Pid) -> impl Future<Output = ()> {
    // SAFETY: the descriptor is owned, so it stays open and the same.
    let handle = unsafe { AsyncFd::register(pidfd_open(process, PidfdFlags::NONBLOCK).unwrap()) }.unwrap();
    async move { drop(handle.readable().await.unwrap()) }
}

async fn stuck(sandbox: &Sandbox) -> (Execution, Pid) {
    let before = children();
    let mut execution = sandbox.start(program("print('in'); for (;;) Array(2 ** 32 - 1).join('')")).await.unwrap();
    std::assert_matches!(execution.next().await, GuestEvent::Print(_));
    (execution, only_new_child(&before))
}

async fn one_confined_process_serves_program_after_program() {
    let (before, sandbox) = (children(), sandbox());
    sandbox.warm();
    for code in ["return 1", "pi.ls(); throw 1", "refused(", "return pi.read('a')"] {
        let succeeded = watch(&sandbox, program(code)).await.outcome.is_ok();
        assert_eq!(succeeded, code.starts_with("return"));
    }
    let guest = only_new_child(&before);
    assert_eq!(getpgid(Some(guest)), Ok(guest));
    let status = fs::read_to_string(format!("/proc/{}/status", guest.as_raw_pid())).unwrap();
    assert!(status.contains("Seccomp:\t2") && status.contains("NoNewPrivs:\t1"), "{status}");
}

async fn a_stuck_program_dies_when_dropped_and_blocks_no_other() {
    let sandbox = sandbox();
    let (execution, guest) = stuck(&sandbox).await;
    assert_eq!(watch(&sandbox, program("return 1")).await.outcome, Ok(Some(json!(1))));
    let ended = end_of(guest);
    drop(execution);
    ended.await;
}

async fn a_stuck_program_dies_with_a_killed_host() {
    let mut host = Command::new(std::env::current_exe().unwrap()).arg("__host").stdout(Stdio::piped()).spawn().unwrap();
    let guest = BufReader::new(host.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let ended = end_of(Pid::from_raw(guest.parse().unwrap()).unwrap());
    host.kill().await.unwrap();
    ended.await;
}

async fn a_crash_is_an_error_and_the_next_program_runs() {
    let sandbox = sandbox();
    let (mut execution, guest) = stuck(&sandbox).await;
    kill_process(guest, Signal::KILL).unwrap();
    let GuestEvent::Finished(Err(error)) = execution.next().await else { panic!("it went on") };
    assert!(error.message.contains("SIGKILL"), "{error}");
    assert_eq!(watch(&sandbox, program("return 1")).await.outcome, Ok(Some(json!(1))));
}

async fn large_messages_cross_without_deadlock() {
    let seen =
        run("return parallel([1, 2, 3, 4], async (n) => (await pi.read('x'.repeat(n << 19))).length >> 19)").await;
    assert_eq!(seen.outcome, Ok(Some(json!([1, 2, 3, 4]))));
}

async fn each_confinement_denies_by_itself() {
    let directory = tempfile::tempdir().unwrap();
    let (file, socket) = (directory.path().join("file"), directory.path().join("socket"));
    fs::write(&file, "kept").unwrap();
    let _listener = UnixListener::bind(&socket).unwrap();
    UnixStream::connect(&socket).unwrap();
    let has_landlock = std::thread::spawn(platform::deny_files).join().unwrap();
    for role in ["__seccomp"].into_iter().chain(has_landlock.then_some("__landlock")) {
        let mut confined = Command::new(std::env::current_exe().unwrap());
        assert!(confined.arg(role).args([&file, &socket]).status().await.unwrap().success(), "{role}");
    }
    assert_eq!(fs::read_to_string(file).unwrap(), "kept");
}
