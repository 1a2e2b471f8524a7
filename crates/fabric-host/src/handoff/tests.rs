use fabric_api::ErrorKind;
use fabric_api::actions::handoff::Keep;
use fabric_api::pi_wire::ModelFamily;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::branch::Branch;
use super::fork::{Fork, frontier};
use super::summary::{Request, summarize};

fn user(text: &str) -> Value {
    json!({ "type": "message", "message": { "role": "user", "content": text } })
}

fn reply(content: Value) -> Value {
    let message = json!({ "role": "assistant", "content": content, "provider": "p", "api": "x", "model": "big" });
    json!({ "type": "message", "message": message })
}

fn call(id: &str) -> Value {
    json!({ "type": "toolCall", "id": id, "name": "fabric_exec", "arguments": { "code": "work()" } })
}

fn result(id: &str, text: &str) -> Value {
    let content = json!([{ "type": "text", "text": text }]);
    json!({ "type": "message", "message": { "role": "toolResult", "toolCallId": id, "toolName": "fabric_exec", "content": content } })
}

/// Gives the entries the ids `e0`, `e1` and so on.
fn chain(mut entries: Vec<Value>) -> Vec<Value> {
    for (at, entry) in entries.iter_mut().enumerate() {
        (entry["id"], entry["parentId"]) =
            (json!(format!("e{at}")), json!(at.checked_sub(1).map(|at| format!("e{at}"))));
    }
    entries
}

fn branch(entries: Vec<Value>) -> Branch {
    Branch::of(&chain(entries)).unwrap()
}

fn request(preserve: &[String], tail_tokens: usize) -> Request {
    Request { keep: Keep { instructions: None, preserve: Some(preserve.into()) }, running: Vec::new(), tail_tokens }
}

/// The child's entries, without the header.
fn fork(branch: Branch, call_id: &str, (provider, api): (&str, &str), compaction: Option<Request>) -> Vec<Value> {
    let executor = ModelFamily { provider: provider.into(), api: api.into(), id: "small".into(), reasoning: true };
    let (result, mut out) = (result(call_id, "frontier")["message"].take(), Vec::new());
    let fork = Fork { id: "child".into(), cwd: "/".into(), source_file: None, branch, result, executor, compaction };
    fork.write(&mut out).unwrap();
    String::from_utf8(out).unwrap().lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_branch_is_the_path_to_its_leaf_as_pi_wrote_it() {
    let lines = [
        "\u{feff}{\"type\":\"session\",\"id\":\"s\"}",
        r#"{"type":"message","id":"a","parentId":null,"message":{"role":"user","content":"half \ud83d", "n":1.0}}"#,
        r#"{"type":"message","id":"left","parentId":"a","message":{"role":"user","content":"abandoned"}}"#,
        r#"{"type":"message","id":"torn","#,
        r#"{"type":"from_the_future","id":"b","parentId":"a"}"#,
        r#"{"type":"custom","id":"loop","parentId":"loop"}"#,
    ];
    let branch = Branch::parse(lines.join("\r\n"), "b").unwrap();
    assert_eq!(branch.entries.iter().map(|entry| branch.line(entry)).collect::<Vec<_>>(), [lines[1], lines[4]]);
    assert!(branch.body(&branch.entries[0]).message.content.is_some());
    assert!(["torn", "loop"].iter().all(|leaf| Branch::parse(lines.join("\n"), leaf).is_none()));
}

#[test]
fn only_a_lone_unanswered_call_is_a_frontier() {
    let refusal = |entries| frontier(&branch(entries), "1").err().map(|fault| fault.kind);
    assert_eq!(refusal(vec![reply(json!([call("1")])), json!({ "type": "usage" })]), None);
    assert_eq!(refusal(vec![reply(json!([call("1"), call("2")]))]), Some(ErrorKind::Conflict));
    assert_eq!(refusal(vec![reply(json!([call("2")]))]), Some(ErrorKind::Refused));
    assert_eq!(refusal(vec![reply(json!([call("1")])), result("1", "")]), Some(ErrorKind::Refused));
    assert_eq!(refusal(vec![user("hello")]), Some(ErrorKind::Refused));
}

#[test]
fn thinking_follows_the_executors_family() {
    let mut signed_call = call("c|item");
    signed_call["thoughtSignature"] = json!("foreign");
    let content = json!([
        { "type": "thinking", "thinking": "weigh\nit", "thinkingSignature": "foreign" },
        { "type": "thinking", "thinking": "[hidden]", "thinkingSignature": "foreign", "redacted": true },
        signed_call,
    ]);
    let to = |family| fork(branch(vec![reply(content.clone())]), "c|item", family, None);
    let record = |entries: &[Value]| entries.last().unwrap()["data"]["thinkingTransfer"].clone();
    let expected = |policy, [preserved, re_signed, stripped]: [u8; 3], digest| {
        let blocks = json!({ "preserved": preserved, "reSigned": re_signed, "stripped": stripped });
        json!({ "policy": policy, "blocks": blocks, "digest": digest })
    };

    let preserved = to(("p", "x"));
    assert_eq!((&preserved[0]["message"]["content"], &preserved[0]["message"]["model"]), (&content, &json!("small")));
    assert_eq!(record(&preserved), expected("preserved", [2, 0, 0], false));

    let re_signed = to(("q", "openai-completions"));
    let (message, id) = (&re_signed[0]["message"], re_signed[1]["message"]["toolCallId"].as_str().unwrap());
    let thought = json!({ "type": "thinking", "thinking": "weigh\nit", "thinkingSignature": "reasoning_content" });
    assert_eq!((&message["content"], &message["provider"]), (&json!([thought, call(id)]), &json!("q")));
    assert!(!id.contains('|'));
    assert_eq!(record(&re_signed), expected("re-signed", [0, 1, 1], false));

    let stripped = to(("q", "anthropic-messages"));
    assert_eq!(stripped[0]["message"], reply(json!([call("c|item")]))["message"]);
    assert!(stripped[2]["content"].as_str().unwrap().ends_with("\n- [e0] weigh it"));
    assert_eq!(record(&stripped), expected("stripped", [0, 0, 2], true));
}

#[test]
fn a_digest_is_bounded_and_has_the_newest_thoughts() {
    let thought = |n| reply(json!([{ "type": "thinking", "thinking": format!("{n} ").repeat(2000) }]));
    let digest = super::thinking::digest(&branch((0..100).map(thought).collect()), 0, |_| true).unwrap();
    assert!(digest.len() < 8500 && digest.contains("[e99]") && !digest.contains("[e0]"));
}

#[test]
fn a_summary_sees_inside_programs_and_only_what_the_model_sees() {
    let trace = |reference, subject, error: Option<&str>| json!({ "index": 0, "ref": reference, "subject": subject, "startedAt": 0, "error": error });
    let (mut first, mut second) = (result("1", "it broke"), result("2", "{\n  \"tests\": 3\n}"));
    first["message"]["isError"] = json!(true);
    first["message"]["details"] = json!({ "calls": [trace("pi.read", "a.rs", None), trace("pi.write", "b.rs", None), trace("pi.edit", "c.rs", Some("no match"))] });
    second["message"]["details"] =
        json!({ "calls": [trace("pi.bash", "make", None), trace("agents.run", "audit", None)] });
    second["message"]["nestedCalls"] = json!({ "complete": true, "calls": [{ "name": "bash", "arguments": { "command": "make" }, "status": "error", "error": "exit 2" }] });
    let branch = branch(vec![
        user("long gone"),
        user("Fix it."),
        json!({ "type": "compaction", "summary": "A model wrote this.", "firstKeptEntryId": "e1" }),
        user("withdrawn"),
        json!({ "type": "context_edit", "targetId": "e3", "replacement": null }),
        json!({ "type": "custom_message", "content": "a hidden nudge", "display": false }),
        json!({ "type": "custom_message", "content": "audit has ended", "display": true }),
        reply(json!([call("1")])),
        first,
        reply(json!([call("2")])),
        second,
        reply(json!([call("3")])),
    ]);
    let summary = summarize(&branch, &Request { running: vec!["scout".into()], ..request(&["port 5433".into()], 0) });
    assert_eq!(summary.first_kept, 11);
    assert_eq!(
        summary.text.split("\n\n## ").skip(1).collect::<Vec<_>>(),
        [
            "What the user asked, oldest first\n- Fix it.",
            "To keep in mind\n- port 5433",
            "Earlier summary\n- A model wrote this.",
            "Files changed\n- b.rs",
            "Files read\n- a.rs",
            "Commands and their outcomes\n- fabric_exec work()\n  succeeded: { \"tests\": 3 }\n- bash make\n  failed: exit 2\n\
             - agents.run audit\n  succeeded",
            "Errors still open\n- edit c.rs\n  no match\n- bash make\n  exit 2",
            "Messages from agents and extensions, oldest first\n- audit has ended",
            "Agents and actors still running\n- scout",
        ]
    );
}

/// Exchanges of every kind, and then the call that hands off.
fn session() -> impl Strategy<Value = Vec<Value>> {
    let text =
        (prop::sample::select(vec!["word ", "é😀\n", "\"thinking\""]), 0..3000usize).prop_map(|(s, n)| s.repeat(n));
    let exchange = (0..6u8, text, 0..3usize).prop_map(|(kind, text, calls)| match kind {
        0 => vec![user(&text)],
        1 => vec![json!({ "type": "custom_message", "content": text, "display": calls > 0 })],
        2 => {
            vec![json!({ "type": "message", "message": { "role": "bashExecution", "command": "ls", "output": text } })]
        }
        _ => {
            let ids = || (0..calls).map(|id| id.to_string());
            let said = json!({ "type": if kind == 3 { "thinking" } else { "text" }, "thinking": text, "text": text });
            let asked = reply(std::iter::once(said).chain(ids().map(|id| call(&id))).collect());
            std::iter::once(asked)
                .chain(ids().flat_map(|id| [json!({ "type": "usage" }), result(&id, &text)]))
                .collect()
        }
    });
    prop::collection::vec(exchange, 0..12).prop_map(|mut exchanges| {
        exchanges.insert(0, vec![user("Fix the leak")]);
        exchanges.push(vec![reply(json!([call("last")]))]);
        exchanges.concat()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_compacted_fork_keeps_the_raw_branch_the_facts_and_every_call_with_its_result(
        entries in session(),
        facts in prop::collection::vec((1..1024usize).prop_map(|n| format!("{}{n}", "é\n".repeat(n))), 1..=16),
        tail_tokens in 0..8000usize,
    ) {
        let child = fork(branch(entries.clone()), "last", ("q", "y"), Some(request(&facts, tail_tokens)));
        let (source, compaction) = (chain(entries), child.iter().find(|entry| entry["type"] == "compaction").unwrap());
        let cut = source.iter().position(|entry| entry["id"] == compaction["firstKeptEntryId"]).unwrap();
        prop_assert_eq!(&child[..cut], &source[..cut]);
        prop_assert!(child.windows(2).all(|pair| pair[1]["parentId"] == pair[0]["id"]));

        let summary = compaction["summary"].as_str().unwrap();
        prop_assert!(facts.iter().all(|fact| summary.contains(&fact.replace('\n', "\n  "))));
        prop_assert!(cut == 0 || summary.contains("- Fix the leak"));
        let mut open = Vec::new();
        for message in child[cut..].iter().map(|entry| &entry["message"]) {
            if message["role"] == "toolResult" {
                prop_assert!(!open.is_empty() && open.remove(0) == &message["toolCallId"]);
            }
            let blocks = message["content"].as_array().into_iter().flatten();
            open.extend(blocks.filter(|block| block["type"] == "toolCall").map(|call| &call["id"]));
        }
        prop_assert!(open.is_empty());
    }
}
