use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

/// A user's message, or a reply with its calls: tool, arguments, result and whether it failed.
#[derive(Clone, Debug)]
enum Step {
    User(String),
    Reply(String, Vec<(&'static str, Map<String, Value>, String, bool)>),
}

fn object(value: Value) -> Map<String, Value> {
    serde_json::from_value(value).unwrap()
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let pieces =
        prop::sample::select(vec!["word ", "é😀", "\n", "\n\n## Files read", "\n- x", "\n  ", "\r\n", "longer words "]);
    let text = prop::collection::vec(pieces, 0..40).prop_map(|pieces| pieces.concat());
    let tool = prop::sample::select(vec![("read", "path"), ("edit", "path"), ("bash", "command"), ("other", "key")]);
    let call = (tool, 0..4, text.clone(), any::<bool>()).prop_map(|((tool, key), subject, text, failed)| {
        (tool, object(json!({ key: format!("s{subject}") })), text, failed)
    });
    let reply = (text.clone(), prop::collection::vec(call, 0..4)).prop_map(|(text, calls)| Step::Reply(text, calls));
    prop::collection::vec(prop_oneof![1 => text.prop_map(Step::User), 3 => reply], 0..20)
}

/// Ids repeat from reply to reply, as they do on some local servers.
fn transcript(steps: &[Step]) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for step in steps {
        match step {
            Step::User(text) => entries.push(Entry::User(text)),
            Step::Reply(text, calls) => {
                entries.push(Entry::Assistant(text));
                let calls = calls.iter().enumerate().map(|(id, call)| (Cow::from(id.to_string()), call));
                entries.extend(calls.clone().map(|(id, (tool, arguments, ..))| Entry::Call { id, tool, arguments }));
                entries.extend(calls.map(|(id, (.., text, failed))| Entry::Result { id, text, is_error: *failed }));
            }
        }
    }
    entries
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_summary_fits_and_compacting_it_again_changes_nothing(steps in steps(), max_bytes in 0..4000usize) {
        let summary = summarize(&transcript(&steps), &[], max_bytes);
        prop_assert!(summary.len() <= max_bytes);
        prop_assert_eq!(summarize(&[Entry::Summary(&summary)], &[], max_bytes), summary);
    }

    #[test]
    fn compacting_in_two_steps_equals_compacting_once(steps in steps(), tail_bytes in 0..3000usize) {
        let entries = transcript(&steps);
        let (old, tail) = entries.split_at(cut(&entries, tail_bytes));
        let first = summarize(old, &[], usize::MAX);
        let again = [&[Entry::Summary(&first)], tail].concat();
        prop_assert_eq!(summarize(&again, &[], usize::MAX), summarize(&entries, &[], usize::MAX));
    }

    #[test]
    fn the_tail_fits_and_holds_whole_exchanges(steps in steps(), max_bytes in 0..3000usize) {
        let entries = transcript(&steps);
        let tail = &entries[cut(&entries, max_bytes)..];
        prop_assert!(tail.iter().map(Entry::bytes).sum::<usize>() <= max_bytes);
        prop_assert!(matches!(tail.first(), None | Some(Entry::User(_) | Entry::Assistant(_))));
        prop_assert_eq!(cut(&entries, usize::MAX), 0);
    }

    #[test]
    fn the_task_and_preserved_facts_outlive_many_compactions(rounds in prop::collection::vec(steps(), 1..6)) {
        let keep = Section { title: "Keep".into(), items: vec!["port 5433".into()] };
        let mut summary = summarize(&[Entry::User("Fix the leak; never touch vendor/")], &[keep], 1500);
        for steps in &rounds {
            summary = summarize(&[vec![Entry::Summary(&summary)], transcript(steps)].concat(), &[], 1500);
        }
        prop_assert!(summary.contains("\n- Fix the leak; never touch vendor/") && summary.contains("## Keep\n- port 5433"));
    }
}

#[test]
fn a_summary_tells_what_happened() {
    let call = |tool, arguments, text: &str, failed| {
        Step::Reply(String::new(), vec![(tool, object(arguments), text.into(), failed)])
    };
    let steps = [
        Step::User("Make the tests pass.\nKeep the API.".into()),
        call("read", json!({ "file_path": "a.rs" }), "fn a() {}", false),
        call("bash", json!({ "command": "make test" }), "1 failed", true),
        call("edit", json!({ "path": "a.rs" }), "done", false),
        call("bash", json!({ "command": "make test" }), "running\n3 passed\n", false),
        call("write", json!({ "path": "/b.rs" }), "permission denied", true),
    ];
    let agents =
        |items: &[&str]| Section { title: "Running".into(), items: items.iter().map(|id| id.to_string()).collect() };
    let earlier = summarize(&[Entry::Summary("A model wrote this.")], &[agents(&["ended"])], 1000);
    let summary =
        summarize(&[vec![Entry::Summary(&earlier)], transcript(&steps)].concat(), &[agents(&["audit"])], 1000);
    assert_eq!(
        summary.split("\n\n## ").skip(1).collect::<Vec<_>>(),
        [
            "What the user asked, oldest first\n- Make the tests pass.\n  Keep the API.",
            "Earlier summary\n- A model wrote this.",
            "Files changed\n- a.rs",
            "Files read\n- a.rs",
            "Commands and their outcomes\n- bash make test\n  succeeded: 3 passed",
            "Errors still open\n- write /b.rs\n  permission denied",
            "Running\n- audit",
        ]
    );
}

#[test]
fn a_message_between_a_call_and_its_result_is_no_cut_point() {
    let arguments = object(json!({ "command": "a long command" }));
    let entries = [
        Entry::Call { id: "1".into(), tool: "bash", arguments: &arguments },
        Entry::User("hurry"),
        Entry::Result { id: "1".into(), text: "ok", is_error: false },
        Entry::Assistant("done"),
    ];
    assert_eq!(cut(&entries, 12), 3);
}
