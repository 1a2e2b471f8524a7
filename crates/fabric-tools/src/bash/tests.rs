use std::os::unix::fs::PermissionsExt;

use fabric_api::ErrorKind;
use serde_json::json;

use crate::testing::{Project, args};

#[tokio::test]
async fn output_and_errors_keep_their_order_and_input_is_closed() {
    let mut project = Project::new(&[]);
    project.tools.env.push(("MARKER".into(), "m".into()));
    let done = project.bash(args(json!({"command": "echo $MARKER; echo 2 >&2; cat; pwd"}))).await.unwrap();
    assert_eq!((done.ok, done.output), (true, format!("m\n2\n{}\n", project.cwd.display())));
}

#[tokio::test]
async fn only_a_nonzero_exit_settles() {
    let project = Project::new(&[]);
    let run = async |command, settle| project.bash(args(json!({"command": command, "settle": settle}))).await;
    let settled = run("printf a; exit 7", true).await.unwrap();
    assert_eq!((settled.ok, settled.exit_code, &*settled.output), (false, Some(7), "a"));
    assert_eq!(run("printf a; exit 7", false).await.unwrap_err().message, "a\n\nCommand exited with code 7");
    assert_eq!(run("kill -9 $$", true).await.unwrap_err().message, "Command terminated by signal 9");
    let late = project.bash(args(json!({"command": "sleep 600", "timeout": 0.05, "settle": true}))).await.unwrap_err();
    assert_eq!((late.kind, &*late.message), (ErrorKind::Timeout, "Command timed out after 0.05 seconds"));
}

#[tokio::test]
async fn dropping_the_call_kills_what_the_command_started() {
    let project = Project::new(&[]);
    ["held", "started"].iter().for_each(|name| project.make_fifo(name));
    let call = project.bash(args(json!({"command": "exec 3>held; echo up >&3; sleep 600 & : >started; wait"})));
    let cancel = async {
        tokio::select! {
            ended = call => panic!("{ended:?}"),
            _ = project.drain_fifo("started") => {}
        }
    };
    assert_eq!(tokio::join!(project.drain_fifo("held"), cancel).0, "up\n");
}

#[tokio::test]
async fn a_background_job_neither_holds_the_call_nor_dies_of_it() {
    let project = Project::new(&[]);
    ["go", "done"].iter().for_each(|name| project.make_fifo(name));
    let command = "(cat go; echo more; echo alive >done) & echo started";
    assert_eq!(project.bash(args(json!({"command": command}))).await.unwrap().output, "started\n");
    project.put("go", "late");
    assert_eq!(project.drain_fifo("done").await, "alive\n");
}

#[tokio::test]
async fn long_output_keeps_its_end_and_is_saved_whole() {
    let project = Project::new(&[]);
    for count in [1000, 200_000] {
        let done = project.bash(args(json!({"command": format!("seq {count}")}))).await.unwrap();
        let path = done.details["fullOutputPath"].as_str().unwrap();
        let (whole, mode) = (project.text(path), std::fs::metadata(path).unwrap().permissions().mode());
        std::fs::remove_file(path).unwrap();
        assert!(whole == (1..=count).map(|number| format!("{number}\n")).collect::<String>());
        let first = done.output.lines().next().unwrap();
        let notice = format!("[Showing lines {first}-{count} of {count} (2000 character limit). Full output: {path}]");
        assert!(done.output.ends_with(&format!("\n{count}\n\n{notice}")), "{}", done.output);
        assert!(done.output.len() <= project.max_chars && mode & 0o077 == 0);
    }
}

#[tokio::test]
async fn a_command_may_be_longer_than_an_argument() {
    let project = Project::new(&[]);
    let command = format!("wc -c <<'END'\n{}\nEND", "x".repeat(299_999));
    assert_eq!(project.bash(args(json!({"command": command}))).await.unwrap().output.trim(), "300000");
}
