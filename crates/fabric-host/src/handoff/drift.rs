//! Finds the files that shell commands have changed, by size and modification time.
//!
//! - A check is one walk, and git is asked only about the files that differ from the baseline.
//! - A difference counts only if the file system dates it after the task's first command, so what a person edits
//!   between tasks needs no fresh baseline.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fabric_api::{Millis, Result, bail, now};

use super::blocking;
use crate::config::Project;
use crate::worktrees::git::{Git, records};

const MAX_FILES: usize = 1_000_000;
/// The kernel dates files by a clock that lags by up to one tick.
const CLOCK_LAG: Millis = 20;

#[derive(Default)]
pub struct Watch {
    /// `Some(None)` once the tree has proved unfit for watching.
    baseline: Option<Option<(Arc<Tree>, Snapshot)>>,
    since: Option<Millis>,
}

struct Tree {
    root: PathBuf,
    git: Option<Git>,
    /// Directories that are not entered, from the root.
    skipped: HashSet<PathBuf>,
}

/// By directory, from the root.
type Snapshot = HashMap<PathBuf, Listing>;

struct Listing {
    changed: Changed,
    /// Sorted by name.
    files: Vec<File>,
}

struct File {
    name: OsString,
    size_and_time: (u64, i64, i64),
    changed: Changed,
}

/// The latest time at which an inode may last have changed.
#[derive(Clone, Copy)]
struct Changed(Millis);

impl Changed {
    fn of(metadata: &Metadata) -> Self {
        // Some file systems keep only every other second.
        let fraction = if metadata.ctime_nsec() == 0 { 2000 } else { metadata.ctime_nsec() / 1_000_000 };
        Self(metadata.ctime() * 1000 + fraction + CLOCK_LAG)
    }
}

impl Watch {
    /// Takes the baseline, unless there is one.
    pub async fn survey(&mut self, project: &Project) -> Result<()> {
        if self.baseline.is_none() {
            let taken = async {
                let tree = Arc::new(Tree::of(project).await?);
                blocking(move || Ok((tree.clone(), tree.walk()?))).await
            };
            let taken = taken.await;
            self.baseline = Some(None);
            self.baseline = Some(Some(taken?));
        }
        Ok(())
    }

    /// For just before each command.
    pub fn begin(&mut self) {
        self.since.get_or_insert_with(now);
    }

    /// Nothing counts from now until the next command.
    pub fn pause(&mut self) {
        self.since = None;
    }

    /// What has been written, made or removed since the last check, sorted.
    pub async fn changes(&mut self) -> Result<Vec<String>> {
        let (Some(since), Some((tree, old))) = (self.since, self.baseline.as_mut().and_then(Option::take)) else {
            return Ok(Vec::new());
        };
        let walker = tree.clone();
        let (mut changed, new) =
            blocking(move || walker.walk().map(|new| (differences(&old, &new, since), new))).await?;
        self.baseline = Some(Some((tree.clone(), new)));
        let ignored = tree.ignored(&changed).await;
        changed.retain(|path| !ignored.contains(path));
        changed.sort();
        Ok(changed.iter().map(|path| path.display().to_string()).collect())
    }
}

impl Tree {
    async fn of(project: &Project) -> Result<Self> {
        let root = project.checkout.clone();
        let git = root.join(".git").exists().then(|| Git::discover(&root));
        let mut tree = Self { root, git, skipped: HashSet::new() };
        if let Some(git) = &tree.git {
            let listed = git.bytes(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
            let listed = listed.await?;
            // This also lists a directory that merely has only ignored files so far.
            let directories = records(&listed).filter_map(|path| path.strip_suffix(b"/")).map(path_of);
            tree.skipped = tree.ignored(&directories.collect::<Vec<_>>()).await;
        }
        tree.skipped.extend(project.agent_dir.strip_prefix(&tree.root).map(PathBuf::from));
        Ok(tree)
    }

    async fn ignored(&self, paths: &[PathBuf]) -> HashSet<PathBuf> {
        let Some(git) = self.git.as_ref().filter(|_| !paths.is_empty()) else { return HashSet::new() };
        // Without the dot, git would read a leading colon as magic.
        let input: Vec<&[u8]> = paths.iter().flat_map(|path| [b"./", path.as_os_str().as_bytes(), b"\0"]).collect();
        // It also fails when it finds none.
        let listed = git.feed(&["check-ignore", "-z", "--stdin"], &input.concat()).await.unwrap_or_default();
        records(&listed).map(|path| path_of(path.strip_prefix(b"./").unwrap_or(path))).collect()
    }

    /// Level by level, on every core.
    fn walk(&self) -> Result<Snapshot> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let (mut snapshot, mut level, files) = (Snapshot::new(), vec![PathBuf::new()], AtomicUsize::new(0));
        while !level.is_empty() {
            let next = AtomicUsize::new(0);
            let work = || {
                let (mut listings, mut below) = (Vec::new(), Vec::new());
                while let Some(directory) = level.get(next.fetch_add(1, Ordering::Relaxed))
                    && files.load(Ordering::Relaxed) <= MAX_FILES
                {
                    if let Some(listing) = self.list(directory, &mut below) {
                        files.fetch_add(listing.files.len(), Ordering::Relaxed);
                        listings.push((directory.clone(), listing));
                    }
                }
                (listings, below)
            };
            let done = std::thread::scope(|scope| {
                let others: Vec<_> = (1..cores.min(level.len())).map(|_| scope.spawn(work)).collect();
                let mut done = vec![work()];
                done.extend(others.into_iter().map(|other| other.join().expect("listing does not panic")));
                done
            });
            level.clear();
            for (listings, below) in done {
                snapshot.extend(listings);
                level.extend(below);
            }
        }
        if files.into_inner() > MAX_FILES {
            bail!(
                Refused,
                "{} has over {MAX_FILES} files; set prewalk.detectShellWrites to false",
                self.root.display()
            );
        }
        Ok(snapshot)
    }

    /// `None` for a directory that cannot be read, or that is a repository within the repository.
    fn list(&self, directory: &Path, below: &mut Vec<PathBuf>) -> Option<Listing> {
        let path = self.root.join(directory);
        let (mut files, mut directories) = (Vec::new(), Vec::new());
        for entry in path.read_dir().ok()?.flatten() {
            let name = entry.file_name();
            if name == ".git" && self.git.is_some() && directory != Path::new("") {
                return None;
            }
            if name == ".git" || name == "node_modules" && self.git.is_none() {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                directories.push(directory.join(name));
            } else if let Ok(found) = entry.metadata() {
                let size_and_time = (found.size(), found.mtime(), found.mtime_nsec());
                files.push(File { name, size_and_time, changed: Changed::of(&found) });
            }
        }
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        below.extend(directories.into_iter().filter(|directory| !self.skipped.contains(directory)));
        Some(Listing { changed: Changed::of(&path.metadata().ok()?), files })
    }
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

fn differences(old: &Snapshot, new: &Snapshot, since: Millis) -> Vec<PathBuf> {
    let is_recent = |Changed(at)| at >= since;
    let counterpart = |listing: Option<&Listing>, file: &File| {
        let files = &listing?.files;
        Some(files[files.binary_search_by(|other| other.name.cmp(&file.name)).ok()?].size_and_time)
    };
    let mut paths = Vec::new();
    for (directory, listing) in new {
        let before = old.get(directory);
        // The files of a directory that was moved here keep their own dates.
        let has_arrived = before.is_none() && is_recent(listing.changed);
        let recent = listing.files.iter().filter(|file| has_arrived || is_recent(file.changed));
        let written = recent.filter(|file| counterpart(before, file) != Some(file.size_and_time));
        paths.extend(written.map(|file| directory.join(&file.name)));
    }
    for (directory, listing) in old {
        if directory.ancestors().find_map(|above| new.get(above)).is_some_and(|nearest| is_recent(nearest.changed)) {
            let removed = listing.files.iter().filter(|file| counterpart(new.get(directory), file).is_none());
            paths.extend(removed.map(|file| directory.join(&file.name)));
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn shell(project: &Project, script: &str) {
        let mut command = tokio::process::Command::new("sh");
        command.args(["-ec", script]).current_dir(&project.checkout).env_clear();
        assert!(command.env("PATH", env!("PATH")).status().await.unwrap().success(), "{script}");
    }

    async fn watching(setup: &str) -> (tempfile::TempDir, Project, Watch) {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().to_owned();
        let project = Project { agent_dir: root.join("agent"), config_dir: root.clone(), checkout: root.clone(), root };
        shell(&project, setup).await;
        let mut watch = Watch::default();
        watch.survey(&project).await.unwrap();
        watch.begin();
        (dir, project, watch)
    }

    #[tokio::test]
    async fn in_a_repository_every_change_counts_that_git_does_not_ignore() {
        let setup = "git init -q; printf 'build/\\nvendor/\\n*.log\\n' > .gitignore; mkdir src build logs vendor old
            touch src/a src/b build/x logs/1.log vendor/kept old/c; git add src; git add -f vendor/kept; git init -q sub";
        let (_dir, project, mut watch) = watching(setup).await;
        for (script, expected) in [
            ("cat src/a; echo x > build/x; echo x > logs/2.log; echo x > sub/y; mkdir agent; touch agent/s", vec![]),
            (
                "echo x >> src/a; rm src/b; echo x > logs/notes; echo x > ':(odd'",
                vec![":(odd", "logs/notes", "src/a", "src/b"],
            ),
            ("true", vec![]),
            ("echo x > vendor/kept; echo x > vendor/other", vec!["vendor/kept"]),
            ("mv old new", vec!["new/c", "old/c"]),
        ] {
            shell(&project, script).await;
            assert_eq!(watch.changes().await.unwrap(), expected, "{script}");
        }
    }

    #[tokio::test]
    async fn without_git_only_node_modules_is_left_out() {
        let (_dir, project, mut watch) = watching("echo build > .gitignore").await;
        shell(&project, "mkdir -p build a/node_modules; touch build/out a/node_modules/x; ln -s . loop").await;
        assert_eq!(watch.changes().await.unwrap(), ["build/out", "loop"]);
    }

    #[tokio::test]
    async fn what_changed_before_the_first_command_does_not_count() {
        let (_dir, project, mut watch) = watching("touch a b").await;
        shell(&project, "echo x > a; rm b; touch c").await;
        watch.since = Some(now() + 60_000);
        assert_eq!(watch.changes().await.unwrap(), [""; 0]);
    }
}
