use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use fabric_api::actions::pi::Replacement;
use futures::future::try_join_all;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::replace_all_as_edits;
use super::splice::Document;
use crate::testing::{Project, args};

fn replacement(old: &str, new: &str, all: bool) -> Replacement {
    Replacement { old_text: old.into(), new_text: new.into(), all: Some(all) }
}

fn edited(text: &str, replacements: &[Replacement]) -> fabric_api::Result<String> {
    let document = Document::new(text.as_bytes());
    Ok(String::from_utf8(document.apply(&document.splices("f", replacements)?)).unwrap())
}

#[test]
fn lines_keep_their_ends() {
    for (text, old, new, expected) in [
        ("a\r\nb\r\n", "a\nb", "a\nx\ny", "a\r\nx\r\ny\r\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", "a\r\nB\nc\r\n"),
        ("a\r\nab\r\n", "a\r", "x\r", "x\r\nab\r\n"),
        ("a\r\nab\r\n", "a\r", "x", "x\r\nab\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\nb\n", "a\r\n", "x\r\ny\r\n", "x\ny\nb\n"),
        ("\u{feff}a", "\u{feff}a", "b", "\u{feff}b"),
    ] {
        assert_eq!(edited(text, &[replacement(old, new, false)]).unwrap(), expected);
    }
}

#[test]
fn one_of_many_edits_is_matched_as_one_of_few() {
    let text: String = (0..100).map(|i| format!("<{i}>\r\n")).chain(["xxx b b\r\nend\r\n".into()]).collect();
    let outcome = |first: &Replacement, others: usize| {
        let others = (0..others).map(|i| format!("<{i}>\n")).map(|line| replacement(&line, &line, false));
        let edits = Vec::from_iter([first.clone()].into_iter().chain(others));
        edited(&text, &edits).map_err(|error| error.message)
    };
    for old in ["end", "b\nend", "end\r", "b", "xx", "absent", "<0", ""] {
        for first in [replacement(old, "new", false), replacement(old, "new", true)] {
            assert_eq!(outcome(&first, 100), outcome(&first, 1), "{old:?}");
        }
    }
}

#[tokio::test]
async fn a_refused_edit_says_why_and_changes_nothing() {
    let project = Project::new(&[("f", "one xxx b b b")]);
    for (old, cause) in [
        ("b", "Found 3 occurrences of edits[1] in f"),
        ("xx", "Found 2 occurrences"),
        ("absent", "Could not find edits[1] in f"),
        ("ne x", "edits[0] and edits[1] overlap"),
        ("", "must not be empty"),
    ] {
        let edits = [replacement("one", "1", false), replacement(old, "2", false)];
        let error = project.edit(args(json!({"path": "f", "edits": edits}))).await.unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
    assert_eq!(project.text("f"), "one xxx b b b");
}

#[tokio::test]
async fn an_edit_keeps_the_link_the_mode_and_foreign_bytes() {
    let project = Project::new(&[]);
    project.put("real/f", b"caf\xe9\nold\n");
    let real = project.resolve("real/f");
    fs::set_permissions(&real, Permissions::from_mode(0o751)).unwrap();
    symlink("real/f", project.resolve("link")).unwrap();
    let done = project.edit(args(json!({"path": "link", "oldText": "old", "newText": "new"}))).await.unwrap();
    assert_eq!(done.output, "Successfully replaced 1 block(s) in link.");
    assert_eq!(done.details["diff"], " 1 caf\u{fffd}\n-2 old\n+2 new");
    assert_eq!(fs::read(&real).unwrap(), b"caf\xe9\nnew\n");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o751);
    assert_eq!(fs::read_dir(project.resolve("real")).unwrap().count(), 1);
}

#[tokio::test]
async fn write_makes_directories_follows_links_and_refuses_all_but_files() {
    let project = Project::new(&[]);
    project.make_fifo("fifo");
    symlink("new/deep/f", project.resolve("link")).unwrap();
    symlink("loop", project.resolve("loop")).unwrap();
    let write = async |path| project.write(args(json!({"path": path, "content": "text"}))).await;
    write("link").await.unwrap();
    assert_eq!(project.text("new/deep/f"), "text");
    for (path, cause) in [("new", "is a directory"), ("fifo", "pipe"), ("fifo/f", "Not a directory"), ("loop", "links")]
    {
        let error = write(path).await.unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

/// Each link has a queue of its own, so only the lock that also holds between processes keeps these apart.
#[tokio::test]
async fn parallel_edits_of_one_file_all_land() {
    let lines = |mark: &str| (0..40).map(|number| format!("{mark}{number};\n")).collect::<String>();
    let project = Project::new(&[("f", &lines("old"))]);
    let edits = (0..40).map(|number| {
        let (link, old, new) = (format!("link{number}"), format!("old{number};"), format!("new{number};"));
        symlink("f", project.resolve(&link)).unwrap();
        project.edit(args(json!({"path": link, "oldText": old, "newText": new})))
    });
    try_join_all(edits).await.unwrap();
    assert_eq!(project.text("f"), lines("new"));
}

#[test]
fn expanded_edits_leave_distant_text_alone() {
    let text = format!("let a = x;\n{}let b = x;\n", "filler\n".repeat(50));
    let edits = replace_all_as_edits("f", &text, &[replacement("x", "y", true)]).unwrap();
    assert!(edits.len() == 2 && edits.iter().all(|edit| edit.old_text.len() < 20), "{edits:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn replacing_all_is_plain_replacement_whatever_the_line_ends(
        text in "[abé\n]{0,60}", old in "[abé\n]{1,3}", new in "[abc\n]{0,4}", end in "\r?\n", bom in "\u{feff}?",
    ) {
        let saved = |text: &str| format!("{bom}{}", format!("{text}\n").replace('\n', &end));
        let whole = format!("{text}\n");
        let expected = Some(whole.replace(&old, &new)).filter(|after| *after != whole);
        let after = edited(&saved(&text), &[replacement(&old, &new, true)]).ok();
        prop_assert_eq!(after, expected.map(|after| format!("{bom}{}", after.replace('\n', &end))));
    }

    #[test]
    fn bytes_outside_an_edit_stay(head in any::<Vec<u8>>(), tail in any::<Vec<u8>>(), new in "[a-z]{0,9}") {
        let file = |middle: &str| [&head, middle.as_bytes(), &tail].concat();
        let before = file("<marker>");
        let document = Document::new(&before);
        let splices = document.splices("f", &[replacement("<marker>", &new, false)]).unwrap();
        prop_assert_eq!(document.apply(&splices), file(&new));
    }

    #[test]
    fn expanded_edits_do_what_all_does(text in "[abé '\n]{0,900}", old in "[abé '\n]{1,2}", new in "[abc\n]{0,3}") {
        let all = [replacement(&old, &new, true)];
        let expanded = replace_all_as_edits("f", &text, &all).and_then(|edits| edited(&text, &edits));
        prop_assert_eq!(expanded.ok(), edited(&text, &all).ok());
    }
}
