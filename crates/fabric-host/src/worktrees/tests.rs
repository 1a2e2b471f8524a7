//! Real git in temporary directories.

use std::fs;
use std::path::{Path, PathBuf};

use fabric_api::actions::agents::Merged;
use fabric_api::{ErrorKind, new_id};
use futures::future::join_all;

use super::Worktree;

pub const NO_USER_CONFIG: [(&str, &str); 2] = [("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")];

/// Runs a script as a person or an agent would. Only these scripts have a git identity.
fn sh(dir: &Path, script: &str) -> String {
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-ec", script]).current_dir(dir).env_clear().env("PATH", env!("PATH")).envs(NO_USER_CONFIG);
    shell.envs(["AUTHOR", "COMMITTER"].map(|role| (format!("GIT_{role}_NAME"), "Test")));
    shell.envs(["AUTHOR", "COMMITTER"].map(|role| (format!("GIT_{role}_EMAIL"), "test@example.invalid")));
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

struct Project {
    root: tempfile::TempDir,
    dir: PathBuf,
}

impl Project {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("a 'project'");
        fs::create_dir_all(dir.join("pkg")).unwrap();
        sh(&dir, "git init -qb main; git config user.useConfigOnly true; echo '*.log' > .gitignore");
        sh(&dir, "echo a > a; echo b > b; echo c > pkg/c; git add .; git commit -qm start");
        Self { root, dir }
    }

    fn sh(&self, script: &str) -> String {
        sh(&self.dir, script)
    }

    async fn plan(&self, within: &str, name: &str) -> Worktree {
        Worktree::plan(&self.dir.join(within), &self.root.path().join("state/trees"), name, &new_id()).await.unwrap()
    }

    /// A worktree in which an agent has run `script`.
    async fn after(&self, script: &str) -> Worktree {
        let mut tree = self.plan("", "fixer").await;
        tree.create(None, &[]).await.unwrap();
        sh(&tree.path, script);
        tree
    }

    fn state(&self) -> String {
        self.sh("git rev-parse HEAD; git status --porcelain --ignored; git diff; git diff --cached")
    }

    fn is_saved(&self, text: &str) -> bool {
        !self.sh(&format!("git log -m --glob=refs/fabric/saved --format=%h -S {text}")).is_empty()
    }
}

fn conflicts(files: &[&str]) -> Merged {
    Merged { merged: false, conflicts: files.iter().map(|file| file.to_string()).collect() }
}

#[tokio::test]
async fn a_plan_needs_a_repository_with_a_commit() {
    let dir = tempfile::tempdir().unwrap();
    let refusal = async || Worktree::plan(dir.path(), dir.path(), "x", "1").await.unwrap_err().message;
    assert!(refusal().await.contains("needs a git repository"));
    sh(dir.path(), "git init -q");
    assert!(refusal().await.contains("needs a commit"));
}

#[tokio::test]
async fn a_plan_creates_nothing_and_keeps_a_tracked_subdirectory() {
    let project = Project::new();
    project.sh("mkdir untracked");
    let (tracked, untracked) = (project.plan("pkg", "--$(Fix) ../it.lock").await, project.plan("untracked", "ü").await);
    assert!(tracked.branch.starts_with("pi-fabric/fix-it-lock-") && untracked.branch.starts_with("pi-fabric/agent-"));
    assert_eq!((tracked.cwd, untracked.cwd), (tracked.path.join("pkg"), untracked.path));
    assert!(!project.root.path().join("state").exists());
}

#[tokio::test]
async fn sixteen_at_once_are_created_merged_and_removed() {
    let project = &Project::new();
    let whole_life = async |n: usize| {
        let tree = project.after(&format!("echo {n} > file-{n}")).await;
        assert!(tree.merge("fixer").await.unwrap().merged);
        assert_eq!(tree.clean_up(true).await.unwrap().saved, None);
    };
    join_all((0..16).map(whole_life)).await;
    assert_eq!(project.sh("git ls-files 'file-*'").lines().count(), 16);
    assert_eq!(project.sh("git status -s; git branch; git worktree list | tail -n +2"), "* main");
}

#[tokio::test]
async fn set_up_runs_once_and_its_files_are_not_the_agents() {
    let project = Project::new();
    project.sh("echo edit > a; echo secret > .env");
    let mut tree = project.plan("", "x").await;
    let setup = r#"cp "$FABRIC_SOURCE_CHECKOUT/.env" .; echo $WORD >> b; echo $WORD >> notes"#;
    for _ in 0..2 {
        tree.create(Some(setup), &[("WORD".into(), "once".into())]).await.unwrap();
    }
    assert_eq!(tree.not_carried, ["a", ".env"]);
    assert_eq!(sh(&tree.path, "cat .env notes; echo more >> notes"), "secret\nonce");
    assert_eq!(tree.commit("x").await.unwrap().files, ["notes"]);
}

#[tokio::test]
async fn a_failed_set_up_leaves_nothing() {
    let project = Project::new();
    let mut tree = project.plan("", "x").await;
    let error = tree.create(Some("touch junk; echo no network >&2; exit 3"), &[]).await.unwrap_err();
    assert!(error.message.contains("worktreeSetup") && error.message.contains("no network"), "{error}");
    assert!(!tree.path.exists());
    assert_eq!(project.sh("git branch; git worktree list | tail -n +2"), "* main");
}

#[tokio::test]
async fn half_a_checkout_is_not_committed_and_is_made_again() {
    let project = Project::new();
    let mut tree = project.after("rm a").await;
    fs::remove_file(tree.ready_file()).unwrap();
    assert_eq!(tree.commit("x").await.unwrap().commit, tree.base);
    tree.create(None, &[]).await.unwrap();
    assert!(tree.path.join("a").exists());
}

#[tokio::test]
async fn edits_reach_the_branch_from_any_state() {
    let project = Project::new();
    project.sh("git switch -qc side; echo side > a; git commit -qam side; git switch -q main");
    let cases: [(&str, &[&str]); 9] = [
        ("true", &[]),
        ("mv a 'ü\n*'; echo x > x.log; rm b; mkdir b; touch b/in", &["a", "b", "b/in", "ü\n*"]),
        ("echo 1 > a; git commit -qam own; echo 2 > b", &["a", "b"]),
        ("git switch -qc elsewhere; echo 1 > a; git commit -qam own; echo 2 > b", &["a", "b"]),
        ("echo 1 > a; git commit -qam own; git switch -q --detach HEAD~; echo 2 > b", &["a", "b"]),
        ("echo 1 > a; git commit -qam own; ! git merge side", &["a"]),
        ("echo 1 > a; git commit -qam own; ! git rebase side", &["a"]),
        ("git checkout -q --orphan fresh; echo 1 > a", &["a"]),
        ("echo 1 > a; touch \"$(git rev-parse --git-dir)/index.lock\"", &["a"]),
    ];
    for (script, files) in cases {
        let tree = project.after(script).await;
        let changes = tree.commit("a\0name").await.unwrap();
        assert_eq!(changes.files, files, "{script}");
        let clean = format!("On branch {}\nnothing to commit, working tree clean", tree.branch);
        assert_eq!(sh(&tree.path, "git status"), clean, "{script}");
        assert_eq!(tree.commit("again").await.unwrap(), changes, "{script}");
    }
}

#[tokio::test]
async fn hooks_and_signing_do_not_get_in_the_way() {
    let project = Project::new();
    project.sh("echo other > b; git commit -qam other; git config commit.gpgSign true; git config gpg.program false");
    project.sh("git config merge.verifySignatures true; git config merge.ff false; mkdir -p .git/hooks; cd .git/hooks
        for hook in pre-commit post-checkout reference-transaction; do echo 'exit 1' > $hook; chmod +x $hook; done");
    assert!(project.after("echo 1 > a").await.merge("x").await.unwrap().merged);
    assert_eq!(project.sh("cat a; git log -1 --format=%an"), "1\nFabric");
}

#[tokio::test]
async fn a_merge_keeps_the_users_edits_or_changes_nothing() {
    let project = Project::new();
    let clashing = project.after("echo theirs > pkg/c").await;
    let overlapping = project.after("echo theirs > a; echo theirs > new; echo theirs > x.log; git add -f x.log").await;
    let apart = project.after("echo theirs > pkg/d").await;
    project.sh("echo ours > pkg/c; git commit -qam ours; git config merge.autoStash true");
    project.sh("echo edit > a; echo staged > b; git add b; echo more >> b; echo mine > new; echo mine > x.log");
    let before = project.state();
    assert_eq!(clashing.merge("x").await.unwrap(), conflicts(&["pkg/c"]));
    assert_eq!(overlapping.merge("x").await.unwrap(), conflicts(&["a", "new", "x.log"]));
    assert_eq!(project.state(), before);
    for _ in 0..2 {
        assert!(apart.merge("x").await.unwrap().merged);
    }
    assert_eq!(project.sh("cat pkg/d"), "theirs");
    assert_eq!(project.state().split_once('\n').unwrap().1, before.split_once('\n').unwrap().1);
}

#[tokio::test]
async fn a_file_and_a_directory_of_one_name_conflict_only_if_the_user_would_lose_something() {
    let project = Project::new();
    let swaps = "rm -r pkg b; echo theirs > pkg; mkdir b; echo theirs > b/in";
    let tree = project.after(&format!("{swaps}; mkdir x.log; touch x.log/in '[y].log'; git add -f .")).await;
    project.sh("mkdir '[y].log'; touch x.log '[y].log/in' pkg/z.log");
    let before = project.state();
    assert_eq!(tree.merge("x").await.unwrap(), conflicts(&["[y].log", "pkg", "x.log/in"]));
    assert_eq!(project.state(), before);
    project.sh("rm x.log '[y].log/in' pkg/z.log");
    assert!(tree.merge("x").await.unwrap().merged);
    assert_eq!(project.sh("cat pkg b/in"), "theirs\ntheirs");
}

#[tokio::test]
async fn a_merge_waits_for_the_users_own() {
    let project = Project::new();
    let tree = project.after("echo 1 > b").await;
    project.sh("git switch -qc side; echo 1 > a; git commit -qam 1; git switch -q main; echo 2 > a; git commit -qam 2");
    project.sh("! git rebase side");
    assert_eq!(tree.merge("x").await.unwrap_err().kind, ErrorKind::Refused);
}

#[tokio::test]
async fn a_plain_cleanup_keeps_late_edits_for_a_merge_or_a_resume() {
    let project = Project::new();
    let mut tree = project.after("echo 1 > a").await;
    tree.commit("x").await.unwrap();
    sh(&tree.path, "echo late > b; mkdir -p cache.log/in; chmod 500 cache.log; rm .git");
    assert!(tree.clean_up(false).await.unwrap().saved.is_some() && !tree.path.exists());
    assert!(tree.merge("x").await.unwrap().merged);
    tree.create(None, &[]).await.unwrap();
    assert_eq!((project.sh("cat a b"), sh(&tree.path, "cat b")), ("1\nlate".into(), "late".into()));
    for _ in 0..2 {
        assert_eq!(tree.clean_up(true).await.unwrap().saved, None);
    }
    assert_eq!(tree.merge("x").await.unwrap_err().kind, ErrorKind::NotFound);
}

#[tokio::test]
async fn cleanup_saves_nested_repositories() {
    let project = Project::new();
    let script = "git init -q bare-start; echo never-committed > bare-start/f
        git init -q linked; cd linked; echo in-history > f; git add f; git commit -qm 1; echo stashed > f; git stash -q
        echo on-disk > f; git init -q deeper; echo deep-down > deeper/f; cd ..; git add linked";
    let tree = project.after(script).await;
    assert!(tree.clean_up(true).await.unwrap().saved.is_some());
    for text in ["never-committed", "in-history", "stashed", "on-disk", "deep-down"] {
        assert!(project.is_saved(text), "{text}");
    }
    project.sh("git fsck --strict");
}

#[tokio::test]
async fn cleanup_deletes_nothing_that_it_cannot_save() {
    let project = Project::new();
    let script = r#"git init -q ../far; git -C ../far commit -qm 1 --allow-empty; git -C ../far commit -qm 2 --allow-empty
        git clone -q --depth 1 "file://$PWD/../far" shallow; echo edit > shallow/f"#;
    let (shallow, forgotten, moved) = (project.after(script).await, project.after("").await, project.after("").await);
    fs::remove_dir_all(forgotten.git_dir()).unwrap();
    sh(&moved.path, "git worktree move . ../elsewhere");
    for tree in [&shallow, &forgotten, &moved] {
        assert_eq!(tree.clean_up(true).await.unwrap_err().kind, ErrorKind::Refused);
    }
    assert!(shallow.path.join("shallow/f").exists() && forgotten.path.exists());
    project.sh("git gc -q; git fsck --strict");
}

#[tokio::test]
async fn cleanup_saves_the_commits_of_a_directory_deleted_by_hand() {
    let project = Project::new();
    let script = "echo on-branch > a; git commit -qam 1; git switch -qd HEAD~; echo detached > b; git commit -qam 2";
    let tree = project.after(script).await;
    fs::remove_dir_all(&tree.path).unwrap();
    tree.clean_up(true).await.unwrap();
    assert!(project.is_saved("on-branch") && project.is_saved("detached"));
    assert_eq!(project.sh("git branch; git worktree list | tail -n +2"), "* main");
}

#[tokio::test]
async fn cleanup_saves_a_submodule_only_if_it_was_changed() {
    let project = Project::new();
    project
        .sh("git init -q ../lib; git -C ../lib commit -qm 1 --allow-empty; git -C ../lib commit -qm 2 --allow-empty");
    project.sh(r#"git -c protocol.file.allow=always submodule -q add "file://$PWD/../lib"; git commit -qm lib"#);
    project.sh("git -C ../lib commit -qm 3 --allow-empty");
    let update = "git -c protocol.file.allow=always submodule -q update --init";
    let untouched = project.after(&format!("{update} --depth 1")).await;
    assert_eq!(untouched.clean_up(true).await.unwrap().saved, None);
    project.after(&format!("{update}; echo in-lib > lib/f")).await.clean_up(true).await.unwrap();
    assert!(project.is_saved("in-lib"));
}

#[tokio::test]
async fn merges_and_cleanups_of_one_worktree_may_race() {
    let project = Project::new();
    let tree = project.after("echo 1 > a").await;
    let (first, merged, second) = tokio::join!(tree.clean_up(false), tree.merge("x"), tree.clean_up(false));
    assert!(first.unwrap().cleaned && merged.unwrap().merged && second.unwrap().cleaned);
    assert_eq!(project.sh("cat a b pkg/c"), "1\nb\nc");
}
