use serde_json::{Value, json};

use crate::testing::{Project, args};

fn project() -> Project {
    Project::new(&[
        (".gitignore", "built/\n"),
        (".git/config", "needle\n"),
        (".hidden", "needle\n"),
        ("built/out.ts", "needle\n"),
        ("binary", "needle\0\n"),
        ("src/B.ts", "\u{feff}needle (b)\r\nlast needle\r\n"),
        ("src/a.ts", "Needle\n"),
        ("pkg/src/c.ts", ""),
    ])
}

async fn grep(project: &Project, arguments: Value) -> String {
    project.grep(args(arguments)).await.unwrap_or_else(|error| format!("error: {error}"))
}

#[tokio::test]
async fn grep_searches_hidden_files_but_not_git_ignored_or_binary_ones() {
    let project = project();
    project.make_fifo("fifo");
    for (arguments, expected) in [
        (json!({"pattern": "needle"}), ".hidden:1: needle\nsrc/B.ts:1: needle (b)\nsrc/B.ts:2: last needle"),
        (json!({"pattern": "needle$", "path": "src"}), "B.ts:2: last needle"),
        (json!({"pattern": "^needle", "path": "src/B.ts"}), "B.ts:1: needle (b)"),
        (json!({"pattern": "^needle$", "ignoreCase": true, "glob": "./src/*.ts"}), "src/a.ts:1: Needle"),
        (json!({"pattern": "Needle", "glob": project.resolve("src/*.ts")}), "src/a.ts:1: Needle"),
        (json!({"pattern": "needle", "glob": "!*.ts"}), ".hidden:1: needle"),
        (json!({"pattern": "(b", "literal": true}), "src/B.ts:1: needle (b)"),
        (json!({"pattern": "needle", "path": ".git"}), "config:1: needle"),
        (json!({"pattern": "absent"}), "No matches found"),
    ] {
        assert_eq!(grep(&project, arguments).await, expected);
    }
    assert!(grep(&project, json!({"pattern": "(b"})).await.contains("`literal`"));
    assert!(grep(&project, json!({"pattern": "a", "path": "no"})).await.starts_with("error: Path not found"));
    assert!(grep(&project, json!({"pattern": "a", "path": "fifo"})).await.contains("pipe"));
}

#[tokio::test]
async fn grep_ends_with_the_context_of_the_last_match_within_the_limit() {
    let project = Project::new(&[("f", "a\nx\nx\nb\nc\nd\nx\n")]);
    let text = grep(&project, json!({"pattern": "x", "context": 2, "limit": 1})).await;
    let notice = "[1 matches limit reached. Use limit=2 for more, or refine pattern]";
    assert_eq!(text, format!("f-1- a\nf:2: x\nf-3- x\nf-4- b\n\n{notice}"));
    assert_eq!(grep(&project, json!({"pattern": "x", "limit": 3})).await, "f:2: x\nf:3: x\nf:7: x");
}

#[tokio::test]
async fn grep_cuts_long_lines_and_long_results() {
    let project = Project::new(&[("f", &format!("{}\n", "é".repeat(3000)).repeat(50))]);
    let text = grep(&project, json!({"pattern": "é"})).await;
    assert!(text.starts_with(&format!("f:1: {}... [truncated]\n", "é".repeat(500))));
    assert!(text.chars().count() <= project.max_chars && text.contains("2000 character limit reached"), "{text}");
}

#[tokio::test]
async fn a_result_that_just_fits_is_not_cut() {
    let project = Project::new(&[("f", &format!("{}\n", "x".repeat(494)).repeat(4))]);
    assert_eq!(grep(&project, json!({"pattern": "x"})).await.len(), project.max_chars - 1);
}

#[tokio::test]
async fn a_limit_always_gives_the_first_results_in_path_order() {
    let mut project = Project::new(&[]);
    project.tools.max_chars = 10_000;
    let paths: Vec<_> =
        (0..300).map(|number| format!("{}/{}/{number:03}.txt", number / 100, number / 10 % 10)).collect();
    paths.iter().for_each(|path| project.put(path, "x\n"));
    for limit in [1, 10, 11, 105] {
        let text = grep(&project, json!({"pattern": "x", "limit": limit})).await;
        assert_eq!(Vec::from_iter(text.lines().filter_map(|line| line.strip_suffix(":1: x"))), paths[..limit]);
        let text = project.find(args(json!({"pattern": "*.txt", "limit": limit}))).await.unwrap();
        assert!(text.starts_with(&format!("{}\n\n[{limit} results limit", paths[..limit].join("\n"))), "{text}");
    }
}

#[tokio::test]
async fn find_matches_names_at_any_depth_and_paths_from_the_root() {
    let project = project();
    for (pattern, expected) in [
        ("*.ts", "pkg/src/c.ts\nsrc/B.ts\nsrc/a.ts"),
        ("./src/*.ts", "src/B.ts\nsrc/a.ts"),
        ("**/src/c.*", "pkg/src/c.ts"),
        (&format!("{}/src/a.*", project.cwd.display()), "src/a.ts"),
        ("b.ts", "src/B.ts"),
        ("A.ts", "No files found matching pattern"),
        ("src", "pkg/src/\nsrc/"),
        (".*", ".gitignore\n.hidden"),
    ] {
        assert_eq!(project.find(args(json!({"pattern": pattern}))).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn ls_sorts_without_regard_to_case() {
    let project = project();
    let ls = async |arguments| project.ls(args(arguments)).await.unwrap();
    assert_eq!(ls(json!({"path": "src"})).await, "a.ts\nB.ts");
    assert_eq!(ls(json!({"limit": 1})).await, ".git/\n\n[1 entries limit reached. Use limit=2 for more]");
    std::fs::create_dir(project.resolve("empty")).unwrap();
    assert_eq!(ls(json!({"path": "empty"})).await, "(empty directory)");
}
