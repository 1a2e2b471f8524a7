use fabric_api::{LogLine, LogPage, Participant, RunLog, RunRecord, SettingsFile, Topic, error};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::*;

const NOW: i64 = 100_000;

/// A record with `fields` put over its defaults.
fn record<T: DeserializeOwned>(mut defaults: Value, fields: Value) -> T {
    defaults.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(defaults).unwrap()
}

fn usage(tokens: u64) -> Value {
    json!({ "input": tokens, "output": 0, "cacheRead": 0, "cacheWrite": 0, "cost": tokens as f64 / 50_000.0 })
}

fn agent(name: &str, status: &str, fields: Value) -> Participant {
    let own = json!({
        "id": name, "name": name, "status": status, "kind": "agent", "rootId": "session:1", "parentId": "session:1",
        "programId": "audit", "phase": 1, "runner": "pi", "model": "anthropic/sonnet", "usage": usage(12_000),
        "capabilities": ["steer", "followUp", "stop"], "startedAt": 40_000, "runningAt": 40_000, "turns": 3,
    });
    record(record(json!(Participant::default()), own), fields)
}

fn overview() -> Overview {
    let program = |fields| record(json!(Activity { root_id: "session:1".into(), ..Activity::default() }), fields);
    let audit = json!({
        "id": "audit", "name": "Audit", "startedAt": 10_000, "usage": usage(72_000),
        "agents": { "total": 7, "completed": 1, "failed": 1, "reused": 0 },
        "phases": [{ "name": "Plan" }, { "name": "Review", "total": 8 }],
        "items": [{ "id": "i", "label": "Index", "status": "running", "phase": "Review", "total": 40, "completed": 9 }],
        "feed": [{ "at": 39_000, "level": "success", "text": "Found 8 files" }],
    });
    let earlier =
        json!({ "id": "old", "name": "Migrate", "status": "failed", "error": "tests fail", "finishedAt": 9000 });
    let definition = json!({ "name": "critic", "instructions": "Find faults.", "topics": ["drafts"] });
    let outside = |kind| json!({ "kind": kind, "programId": null, "phase": null, "turns": null });
    let participants = vec![
        Participant { parent_id: None, usage: None, ..agent("session:1", "running", outside("root")) },
        agent(
            "planner",
            "completed",
            json!({ "phase": 0, "startedAt": 10_000, "runningAt": 10_000, "finishedAt": 38_000, "branch": "b" }),
        ),
        agent("auth.rs", "running", json!({ "currentTool": "bash" })),
        agent("helper", "completed", json!({ "parentId": "auth.rs", "programId": "inner", "finishedAt": 60_000 })),
        agent("請求書.py", "running", json!({ "waiting": "rate_limit", "model": "openai/gpt" })),
        agent("db\x1b[2J.rs", "failed", json!({ "finishedAt": 55_000 })),
        agent("net.rs", "running", json!({ "waiting": "retry", "runningAt": 55_000 })),
        agent("ui.rs", "queued", json!({ "waiting": "place", "runningAt": null, "usage": usage(0) })),
        agent("critic", "idle", outside("actor")),
    ];
    let file = |scope, path: &str, values| SettingsFile { scope, path: path.into(), values, ignored: false };
    Overview {
        session: Some("session:1".into()),
        programs: vec![program(audit), program(earlier)],
        participants,
        actors: vec![("critic".into(), record(json!({}), definition.clone()))],
        templates: vec![record(definition, json!({ "id": "template", "createdAt": 0 }))],
        topics: vec![Topic { name: "drafts".into(), last_sequence: 12, last_at: 0 }],
        settings: vec![
            file(
                SettingsScope::Global,
                "/home/me/.pi/agent/fabric.json",
                json!({ "agents": { "maxDepth": 1 }, "mesh": { "url": "[redacted]" } }),
            ),
            file(SettingsScope::Project, "/src/.pi/fabric.json", json!({ "agents": { "maxDepth": 3 } })),
        ],
        ..Overview::default()
    }
}

fn open(overview: Overview, width: u16, height: u16) -> Dashboard {
    let mut dashboard = Dashboard::new(View::Activity, true);
    dashboard.input(ScreenInput::Resize { width, height });
    dashboard.update(overview);
    dashboard
}

/// Presses the keys that `keys` names, types a word that starts with `'`, and gives the last request.
fn press(dashboard: &mut Dashboard, keys: &str) -> Option<Request> {
    let input = |key: &str| match key.strip_prefix('\'') {
        Some(text) => ScreenInput::Paste { text: text.into() },
        None => ScreenInput::Key { name: key.into() },
    };
    keys.split(' ').filter_map(|key| dashboard.input(input(key))).last()
}

fn screen(dashboard: &mut Dashboard) -> String {
    let unstyled = |line: &String| {
        let mut parts = line.split("\x1b[");
        parts.next().into_iter().chain(parts.map(|part| part.split_once('m').unwrap().1)).collect::<String>()
    };
    let lines: Vec<String> = dashboard.frame(NOW).lines.iter().map(unstyled).collect();
    assert_eq!(lines.len(), usize::from(dashboard.area.height));
    for line in &lines {
        assert!(line.width() == usize::from(dashboard.area.width) && !line.contains(char::is_control), "{line:?}");
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

fn screen_after(keys: &str) -> String {
    let mut dashboard = open(overview(), 80, 24);
    press(&mut dashboard, keys);
    screen(&mut dashboard)
}

/// Answers the dashboard's requests for pages of `log`, and gives how many there were.
fn serve_log(dashboard: &mut Dashboard, log: &[Value]) -> usize {
    let mut served = 0;
    while let Some(request) = dashboard.next_page() {
        let (size, after) = (request.lines.unwrap(), request.after.map(|after| after as usize + 1));
        let end = after
            .map_or(request.before.map_or(log.len(), |before| before as usize), |start| log.len().min(start + size));
        let line = |index: usize| LogLine {
            offset: index as u64,
            raw: record::<Value>(json!({ "at": 0 }), log[index].clone()).to_string(),
            parsed: None,
        };
        let page = LogPage {
            events: (after.unwrap_or(end.saturating_sub(size))..end).map(line).collect(),
            ..LogPage::default()
        };
        let (id, run_directory, log_file) = Default::default();
        let view = LogView::Run(Box::new(RunLog { id, run_directory, log_file, status: RunRecord::default(), page }));
        dashboard.add_page(&request, Ok(view));
        dashboard.frame(NOW);
        served += 1;
    }
    served
}

#[test]
fn the_screens() {
    insta::assert_snapshot!("activity", screen_after("j"));
    insta::assert_snapshot!("wide", screen(&mut open(overview(), 140, 18)));
    insta::assert_snapshot!("earlier", screen_after("["));
    insta::assert_snapshot!("topology", screen_after("2 / 'critic enter j escape"));
    insta::assert_snapshot!("timeline", screen_after("3"));
    insta::assert_snapshot!("settings", screen_after("4 / 'agents.max enter j right"));
    insta::assert_snapshot!("delivery", screen_after("G y"));
    insta::assert_snapshot!("help", screen_after("?"));
    insta::assert_snapshot!("empty", screen(&mut open(Overview::default(), 80, 10)));
}

#[test]
fn a_transcript_has_markdown_tools_and_diffs() {
    let text = "# Findings\n\nTwo **faults** in `login`&#27;[2J:\n\n1. No limit\n   - on tries\n2. See [the RFC](http://r)\n\n\
        | file | line |\n|-|-|\n| 日本.rs | 7 |\n\n```rust\nlet a = 1;\n```";
    let edit = json!({ "path": "auth.rs", "edits": [{ "oldText": "a\nb", "newText": "a\nc" }] });
    let log = [
        json!({ "type": "user", "text": "Review auth.rs" }),
        json!({ "type": "tool_call", "id": "1", "name": "edit", "args": edit }),
        json!({ "type": "tool_result", "id": "1", "output": "1\n2\n\x1b]0;title\x07\n4\n5\n6\n7\n8", "isError": false }),
        json!({ "type": "assistant", "text": text, "thinking": "Hm.", "usage": usage(1) }),
        json!({ "type": "end", "status": "failed", "error": "out of time" }),
    ];
    let mut dashboard = open(overview(), 80, 44);
    press(&mut dashboard, "enter");
    serve_log(&mut dashboard, &log);
    insta::assert_snapshot!("transcript", screen(&mut dashboard));
}

#[test]
fn a_long_log_is_paged_and_stays_put_while_it_grows() {
    let entry = |index| json!({ "type": "notice", "text": format!("entry {index}.") });
    let mut log: Vec<Value> = (0..500).map(entry).collect();
    let mut dashboard = open(overview(), 80, 24);
    press(&mut dashboard, "enter");
    assert_eq!(serve_log(&mut dashboard, &log), 2);
    assert!(screen(&mut dashboard).contains("entry 499."));

    let mut seen = String::new();
    for _ in 0..100 {
        press(&mut dashboard, "pageUp");
        dashboard.frame(NOW);
        serve_log(&mut dashboard, &log);
        seen += &screen(&mut dashboard);
    }
    assert_eq!((0..485).find(|index| !seen.contains(&format!("entry {index}."))), None);

    log.extend((500..700).map(entry));
    dashboard.update(overview());
    serve_log(&mut dashboard, &log);
    assert!(screen(&mut dashboard).contains("entry 0."));
    press(&mut dashboard, "G");
    assert!(screen(&mut dashboard).contains("entry 699."));
}

#[test]
fn keys_become_actions() {
    let template = "2 / 'find enter";
    for (keys, reference, arguments) in [
        ("s 'hi left ! enter", "agents.steer", json!({ "id": "auth.rs", "message": "h!i" })),
        ("j j u 'a\r\nb enter", "agents.followUp", json!({ "id": "請求書.py", "message": "a\nb" })),
        ("/ 'retry enter x y", "agents.stop", json!({ "id": "net.rs" })),
        ("G m 'mock/b enter", "agents.setModel", json!({ "id": "critic", "model": "mock/b", "scope": "session" })),
        ("G M enter", "agents.setModel", json!({ "id": "critic", "scope": "project" })),
        ("G E 'high enter", "agents.setThinking", json!({ "id": "critic", "thinking": "high", "scope": "project" })),
        (
            "G o 'read,ls enter",
            "agents.setTools",
            json!({ "id": "critic", "tools": ["read", "ls"], "scope": "project" }),
        ),
        (
            "G y 'next enter",
            "agents.setDeliveryPolicy",
            json!({ "id": "critic", "delivery": "nextTurn", "triggerTurn": false, "scope": "project" }),
        ),
        ("G t y", "agents.export", json!({ "id": "critic", "overwrite": true })),
        (&format!("{template} n 2 enter"), "agents.import", json!({ "id": "template", "as": "critic2" })),
        (
            &format!("{template} i ctrl+w 'bugs enter"),
            "agents.setInstructions",
            json!({ "id": "template", "instructions": "Find bugs", "scope": "global" }),
        ),
        (&format!("{template} d y"), "agents.remove", json!({ "id": "template", "scope": "global" })),
    ] {
        let intent = press(&mut open(overview(), 80, 24), keys).map(|request| request.intent);
        let Some(Intent::Act { reference: given, arguments: passed, .. }) = intent else {
            panic!("{keys}: {intent:?}")
        };
        assert_eq!((given, passed), (reference, arguments), "{keys}");
    }
    let set =
        |scope, path: &str, value: Option<&str>| Intent::Set { scope, path: path.into(), value: value.map(Into::into) };
    for (keys, intent) in [
        ("x n", None),
        ("j x y", None),
        ("r y", None),
        ("[ r y", Some(Intent::Resume { id: "old".into() })),
        ("/ 'planner enter m y", Some(Intent::Merge { id: "planner".into(), name: "planner".into() })),
        ("4 / 'maxDepth enter right enter 0 enter", Some(set(SettingsScope::Project, "agents.maxDepth", Some("30")))),
        ("4 / 'maxDepth enter d", Some(set(SettingsScope::Global, "agents.maxDepth", None))),
        ("4 / 'mesh.url enter enter 'x enter", Some(set(SettingsScope::Global, "mesh.url", Some("x")))),
        ("4 / 'mesh.url enter enter enter", None),
    ] {
        assert_eq!(press(&mut open(overview(), 80, 24), keys).map(|request| request.intent), intent, "{keys}");
    }
}

#[test]
fn the_cursor_stays_on_its_agent_and_a_failed_message_comes_back() {
    let (mut dashboard, mut later) = (open(overview(), 80, 24), overview());
    press(&mut dashboard, "j j j");
    later.participants.retain(|who| who.name != "請求書.py");
    dashboard.update(later);
    let request = press(&mut dashboard, "s 'careful enter").unwrap();
    dashboard.finish(request, Err(error!(Timeout, "its owner timed out")));
    let shown = screen(&mut dashboard);
    assert!(["Steer net.rs", "> careful", "its owner timed out"].iter().all(|text| shown.contains(text)), "{shown}");
}

#[test]
fn only_a_running_time_needs_a_clock() {
    assert!(open(overview(), 80, 24).frame(NOW).is_ticking);
    let mut still = overview();
    still.programs[0].finished_at = Some(NOW);
    still.participants.retain(|who| who.kind != ParticipantKind::Agent || who.finished_at.is_some());
    for view in ["1", "2", "3"] {
        let mut dashboard = open(still.clone(), 80, 24);
        press(&mut dashboard, view);
        assert!(!dashboard.frame(NOW).is_ticking, "{view}");
    }
}

#[test]
fn any_keys_at_any_size_give_a_whole_frame() {
    let keys = "1 2 3 4 j k G g [ ] / ? s x m y i o a r v left right enter escape escape pageUp backspace '日本\n語";
    let (keys, mut random) = (keys.split(' ').collect::<Vec<_>>(), fastrand::Rng::with_seed(9));
    let mut dashboard = open(overview(), 80, 24);
    for _ in 0..1500 {
        dashboard.input(ScreenInput::Resize { width: random.u16(1..90), height: random.u16(1..20) });
        press(&mut dashboard, random.choice(&keys).unwrap());
        serve_log(&mut dashboard, &[json!({ "type": "assistant", "text": "> > - 日本語", "usage": usage(1) })]);
        screen(&mut dashboard);
    }
}
