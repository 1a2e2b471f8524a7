use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Duration;

use fabric_api::actions::mcp::McpResult;
use fabric_api::{ErrorKind, Result};
use futures::future::try_join_all;
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

use super::Servers;
use crate::testing::{Project, args};

const STDIO: &str = "\u{feff}{ // saved by hand\r\n\"mcpServers\": {\r\n\
    \"my-server\": { \"command\": \"node '../server.mjs'\", \"env\": { \"GIVEN\": \"<${KEY}>\" }, }, } }";

struct World {
    project: Project,
    servers: Servers,
    states: mpsc::UnboundedReceiver<String>,
}

impl World {
    fn new(config: &str) -> Self {
        Self::with_timeout(config, Duration::from_secs(60))
    }

    fn with_timeout(config: &str, timeout: Duration) -> Self {
        let project =
            Project::new(&[("server.mjs", include_str!("test-server.mjs")), ("config/mcporter.json", config)]);
        let (state, states) = mpsc::unbounded_channel();
        let servers = Servers::new(
            ["home.json", "absent.json", "config/mcporter.json"].map(Into::into).into(),
            project.cwd.clone(),
            project.cwd.join("memos"),
            vec![("KEY".into(), "secret".into()), ("WHOLE".into(), "Bearer secret".into())],
            timeout,
            Box::new(move |server, now| _ = state.send(format!("{server} {now}"))),
        );
        Self { project, servers, states }
    }

    /// The signature also proves that a call may move between threads.
    fn call(&self, tool: &str) -> impl Future<Output = Result<McpResult>> + Send {
        self.servers.call("my_server", tool, args(json!({"n": 1})))
    }

    async fn who(&self) -> Value {
        self.call("who_am_i").await.unwrap().structured_content
    }

    async fn next_state(&mut self) -> String {
        self.states.recv().await.unwrap()
    }

    fn register(&self, mut server: Value) {
        (server["name"], server["overwrite"]) = ("my-server".into(), true.into());
        self.servers.register(args(server)).unwrap();
    }

    async fn serve_http(&self, port: &str) -> (Child, String) {
        let mut node = Command::new("node");
        node.args(["server.mjs", "http", port]).current_dir(&self.project.cwd).kill_on_drop(true);
        let mut child = node.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        (child, port)
    }

    async fn assert_a_dropped_call_is_cancelled(&self) {
        tokio::select! {
            ended = self.call("hang") => panic!("{ended:?}"),
            reached = self.call("await-hang") => assert_eq!(reached.unwrap().text, "hanging"),
        }
        assert_eq!(self.call("await-cancel").await.unwrap().text, "cancelled");
    }
}

#[tokio::test]
async fn first_calls_share_one_process_which_closing_ends() {
    let mut world = World::new(STDIO);
    world.project.put("home.json", r#"{"mcpServers": {"my-server": {"url": "lost"}, "other": {"command": ["x"]}}}"#);
    assert_eq!(Vec::from_iter(world.servers.list().unwrap().iter().map(|server| &server.name)), ["my-server", "other"]);
    let results = try_join_all((0..20).map(|_| world.call("who-am-i"))).await.unwrap();
    let pid = results[0].structured_content["pid"].as_i64().unwrap();
    let expected =
        json!({"pid": pid, "cwd": world.project.resolve("config"), "env": "<secret>", "args": {"n": 1}, "listings": 1});
    assert!(results.iter().all(|result| result.structured_content == expected), "{results:?}");
    assert_eq!(results[0].content, [json!({"type": "text", "text": "a server"})]);
    assert_eq!(world.call("fail").await.unwrap_err().message, "out of paper");
    assert!(world.call("fial").await.unwrap_err().message.contains("did you mean `fail`"));
    world.assert_a_dropped_call_is_cancelled().await;
    world.servers.close().await;
    assert!(test_kill_process(Pid::from_raw(pid as i32).unwrap()).is_err());
    assert_eq!([world.next_state().await, world.next_state().await], ["my-server connected", "my-server closed"]);
}

#[tokio::test]
async fn every_page_of_tools_is_kept_until_the_list_changes() {
    let world = World::new(STDIO);
    let tools = world.servers.tools("my-server").await.unwrap();
    assert_eq!((tools.len(), &*tools[0].reference), (7, "mcp.my_server.who_am_i"));
    assert_eq!(world.who().await["listings"], 1);
    world.call("grow").await.unwrap();
    world.who().await;
    assert_eq!(world.servers.tools("my-server").await.unwrap().len(), 8);
}

#[tokio::test]
async fn a_filtered_tool_is_neither_listed_nor_called_under_any_spelling() {
    for (filter, listed) in [
        (r#""blockedTools": ["who-am-i"]"#, 6),
        (r#""blocked_tools": ["who-am-i", "crash"]"#, 5),
        (r#""blockedTools": ["who_am_i"]"#, 6),
        (r#""allowedTools": ["grow"]"#, 1),
        (r#""allowedTools": ["grow", "await_hang"]"#, 2),
        (r#""allowed_tools": []"#, 0),
    ] {
        let world = World::new(&STDIO.replace("\"env\"", &format!("{filter}, \"env\"")));
        assert_eq!(world.servers.tools("my-server").await.unwrap().len(), listed);
        assert_eq!(world.call("who-am-i").await.unwrap_err().kind, ErrorKind::Denied);
        assert!(!world.call("who-am-j").await.unwrap_err().message.contains("who-am-i"));
        world.register(json!({"command": "node server.mjs"}));
        assert_eq!(world.call("who_am_i").await.unwrap_err().kind, ErrorKind::Denied);
        assert_eq!(world.call("grow").await.is_ok(), listed > 0);
    }
}

#[tokio::test]
async fn a_crash_is_reported_and_not_repeated_and_the_next_call_reconnects() {
    let mut world = World::new(STDIO);
    let before = world.who().await;
    let error = world.call("crash").await.unwrap_err();
    assert!(error.kind == ErrorKind::Uncertain && error.message.ends_with("the roof fell in"), "{error}");
    assert_eq!([world.next_state().await, world.next_state().await], ["my-server connected", "my-server failed"]);
    assert_ne!(world.who().await["pid"], before["pid"]);
    assert_eq!(world.project.text("config/crashes"), "x");
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let world = World::new("");
    for (server, cause) in [
        (json!({"command": "sh", "args": ["-c", "echo no licence >&2; exit 3"]}), "no licence"),
        (json!({"command": "./absent"}), "`./absent` did not start"),
        (json!({"command": "node ${NOT_SET}"}), "NOT_SET is not set"),
        (json!({"baseUrl": "file:///x"}), "http://"),
    ] {
        world.register(server);
        let error = world.call("any").await.unwrap_err();
        assert!(error.message.contains("`my-server`") && error.message.contains(cause), "{error}");
    }
    let taken = world.servers.register(args(json!({"name": "my-server", "command": "x"}))).unwrap_err();
    assert_eq!(taken.kind, ErrorKind::Conflict);
    world.servers.close().await;
    assert_eq!(world.servers.list().unwrap(), []);
}

#[tokio::test]
async fn a_command_that_names_a_file_is_not_split() {
    let world = World::new(r#"{"mcpServers": {"my-server": {"command": "./my tools/run"}}}"#);
    world.project.put("config/my tools/run", "#!/bin/sh\nexec node ../server.mjs\n");
    std::fs::set_permissions(world.project.resolve("config/my tools/run"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(world.who().await["args"], json!({"n": 1}));
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let world =
        World::with_timeout(r#"{"mcpServers": {"my-server": {"command": "sleep 600"}}}"#, Duration::from_millis(50));
    assert_eq!(world.call("any").await.unwrap_err().kind, ErrorKind::Timeout);
}

#[test]
fn a_broken_file_is_named_with_its_line() {
    let error = World::new("{\n\"mcpServers\": {\n\"a\": {\"command\": }\n}\n}").servers.list().unwrap_err();
    assert!(error.message.contains("config/mcporter.json, line 3"), "{error}");
}

#[tokio::test]
async fn a_broken_entry_fails_alone_and_is_named() {
    for (entry, cause) in [
        (json!({"comand": "x"}), "needs `command`"),
        (json!({"command": "x", "args": 1}), "args: invalid type"),
        (json!({"command": "x", "allowedTools": [], "blockedTools": []}), "not both"),
        (json!({"command": "x", "blockedTools": ["del-*"]}), "no patterns"),
        (json!("x"), "must be an object"),
    ] {
        let good = json!({"command": "node", "args": ["../server.mjs", 8080], "env": {"GIVEN": 8080}});
        let world = World::new(&json!({"mcpServers": {"bad": entry, "my-server": good}}).to_string());
        assert_eq!(world.who().await["env"], "8080");
        let message = world.servers.tools("bad").await.unwrap_err().message;
        assert!(["`bad`", "config/mcporter.json", cause].iter().all(|part| message.contains(part)), "{message}");
    }
}

#[test]
fn a_disabled_server_is_gone_even_if_an_earlier_file_has_it() {
    let world = World::new(
        r#"{"mcpServers": {
            "a": {"disabled": true}, "b": {"command": "x", "enabled": false}, "d": {"command": "x", "disabled": "true"}
        }}"#,
    );
    world
        .project
        .put("home.json", r#"{"mcpServers": {"a": {"command": "x"}, "c": {"command": "x", "disabled": false}}}"#);
    assert_eq!(Vec::from_iter(world.servers.list().unwrap().iter().map(|server| &server.name)), ["c"]);
}

#[tokio::test]
async fn an_http_server_gets_its_headers_and_may_restart() {
    let world = World::new("");
    let (mut server, port) = world.serve_http("0").await;
    let headers = json!({"X-Key": "${KEY}", "Accept": "application/json"});
    world.register(json!({"baseUrl": format!("http://127.0.0.1:{port}/mcp?key=${{KEY}}"), "headers": headers}));
    assert_eq!(world.who().await["headers"]["x-key"], "secret");
    world.assert_a_dropped_call_is_cancelled().await;

    server.kill().await.unwrap();
    let (mut server, _) = world.serve_http(&port).await;
    assert_eq!(world.who().await["pid"], server.id().unwrap());

    let error = world.call("crash").await.unwrap_err();
    assert!(error.kind == ErrorKind::Uncertain && !error.message.contains("secret"), "{error}");
    server.wait().await.unwrap();
    let (server, _) = world.serve_http(&port).await;
    assert_eq!(world.who().await["pid"], server.id().unwrap());
    assert_eq!(world.project.text("crashes"), "x");
}

#[tokio::test]
async fn a_token_is_sent_with_one_scheme() {
    let world = World::new("");
    let (_server, port) = world.serve_http("0").await;
    for variable in ["KEY", "WHOLE"] {
        let server = json!({"url": format!("http://127.0.0.1:{port}/mcp"), "bearerTokenEnv": variable});
        let world = World::new(&json!({"mcpServers": {"my-server": server}}).to_string());
        assert_eq!(world.who().await["headers"]["authorization"], "Bearer secret");
    }
}

#[tokio::test]
async fn a_redirect_is_followed_only_on_the_same_host() {
    let world = World::new("");
    let (_server, port) = world.serve_http("0").await;
    world.register(json!({"baseUrl": format!("http://127.0.0.1:{port}/moved")}));
    world.who().await;
    world.register(json!({"baseUrl": format!("http://127.0.0.1:{port}/away")}));
    let error = world.call("who-am-i").await.unwrap_err();
    assert!(error.message.contains("307"), "{error}");
}
