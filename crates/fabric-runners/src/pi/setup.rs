//! What a Pi process fixes when it starts. Only a run with an equal [`Setup`] may reuse the process.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::allowlist::CORE_TOOLS;
use crate::{Launch, Recursion};

const CONTEXT_FILES: &[&str] = &["AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"];
const SETTINGS_FILES: &[&str] =
    &["settings.json", "models.json", "trust.json", "mcp.json", "SYSTEM.md", "APPEND_SYSTEM.md"];

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Setup {
    pub cwd: PathBuf,
    pub args: Vec<OsString>,
    pub env: Vec<(String, String)>,
    /// Whether it loads extensions or MCP servers, which keep state of their own.
    pub has_add_ons: bool,
    /// Changes with any file that Pi reads only at the start of a session.
    stamp: u64,
}

impl Setup {
    pub fn new(launch: &Launch) -> Self {
        let home = std::env::home_dir().unwrap_or_default();
        let chosen = std::env::var_os("PI_CODING_AGENT_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let agent_dir = match chosen {
            Some(dir) => dir.strip_prefix("~").map_or_else(|_| launch.cwd.join(&dir), |rest| home.join(rest)),
            None => home.join(".pi/agent"),
        };
        Self::under(launch, &home, &agent_dir)
    }

    fn under(launch: &Launch, home: &Path, agent_dir: &Path) -> Self {
        let mut tools: Vec<&str> = launch.tools.iter().map(String::as_str).collect();
        let mut args: Vec<OsString> = match &launch.session {
            Some(file) => vec!["--session".into(), file.into()],
            None => vec!["--no-session".into()],
        };
        let mut env = Vec::new();
        if let Some(Recursion::Extension { path, env: lineage }) = &launch.recursion {
            tools.push("fabric_exec");
            args.extend(["--extension".into(), path.into()]);
            env.clone_from(lineage);
        }
        args.extend(["--tools".into(), tools.join(",").into()]);
        if !launch.extensions {
            args.push("--no-extensions".into());
        }
        let reaches_mcp = tools.iter().any(|tool| !CORE_TOOLS.contains(tool));
        if !reaches_mcp {
            args.push("--no-mcp".into());
        }
        let settings_dirs = [agent_dir, &launch.cwd.join(".pi")];
        let has_add_ons = reaches_mcp || launch.extensions && settings_dirs.into_iter().any(has_extensions);
        Self { cwd: launch.cwd.clone(), args, env, has_add_ons, stamp: stamp(&launch.cwd, home, settings_dirs) }
    }
}

/// Errs towards yes.
fn has_extensions(settings_dir: &Path) -> bool {
    let names_none = |settings: Value| {
        ["packages", "extensions"].iter().all(|key| settings[key].as_array().is_none_or(Vec::is_empty))
    };
    entries(&settings_dir.join("extensions")).next().is_some()
        || fs::read(settings_dir.join("settings.json"))
            .is_ok_and(|settings| !serde_json::from_slice(&settings).is_ok_and(names_none))
}

fn stamp(cwd: &Path, home: &Path, settings_dirs: [&Path; 2]) -> u64 {
    let mut files = Vec::new();
    let mut collections = vec![home.join(".agents/skills")];
    for dir in cwd.ancestors().chain([settings_dirs[0]]) {
        files.extend(CONTEXT_FILES.iter().map(|name| dir.join(name)));
        collections.push(dir.join(".agents/skills"));
    }
    for dir in settings_dirs {
        files.extend(SETTINGS_FILES.iter().map(|name| dir.join(name)));
        collections.extend([dir.join("skills"), dir.join("extensions")]);
    }
    files.extend(collections.iter().flat_map(|dir| entries(dir)).flat_map(|entry| [entry.join("SKILL.md"), entry]));

    let mut stamp = DefaultHasher::new();
    // A directory that was removed and made again has the same path, but not the process.
    fs::metadata(cwd).ok().map(|dir| (dir.ino(), dir.created().ok())).hash(&mut stamp);
    for file in files {
        fs::metadata(file).ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec())).hash(&mut stamp);
    }
    stamp.finish()
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_changes_with_what_pi_reads_at_the_start_and_with_nothing_else() {
        let home = tempfile::tempdir().unwrap();
        let launch = Launch { cwd: home.path().join("project/pkg"), extensions: true, ..Launch::default() };
        let after_writing = |file: &str, text: &str| {
            let file = home.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, text)).unwrap();
            Setup::under(&launch, home.path(), &home.path().join("agent"))
        };
        let mut last = after_writing("project/pkg/a.txt", "");
        assert_eq!(after_writing("project/pkg/b.txt", ""), last);
        for file in ["project/AGENTS.md", "agent/APPEND_SYSTEM.md", "agent/skills/x/SKILL.md", "agent/settings.json"] {
            let next = after_writing(file, "{}");
            assert!(next != last && !next.has_add_ons, "{file}");
            last = next;
        }
        assert!(after_writing("agent/settings.json", r#"{"packages":["npm:x"]}"#).has_add_ons);
    }
}
