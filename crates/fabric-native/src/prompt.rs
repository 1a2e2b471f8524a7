//! The system prompt. It holds no id, time or absolute path, so siblings share the provider's cache even when each
//! has a worktree of its own.

use std::path::Path;
use std::sync::Arc;

use fabric_api::Result;
use fabric_runners::Launch;

use crate::files::Files;

const WITHOUT_TOOLS: &str = "Do the task that you are given. Reply with the answer alone.";

const WITH_TOOLS: &str = "\
You are a coding agent. Do the task that you are given with the tools that you have.
- Nobody is there to answer questions. Decide, go on, and say what you assumed.
- Paths are relative to the working directory, where commands also start.
- Read a file before you change it, follow its conventions, and check your work where you can.
- The tool calls of one reply run at the same time. Put together those that do not depend on each other.
- Your last message is all that the caller sees. Make it complete and brief, and say what failed or is left undone.";

/// In each directory the first of these counts.
const CONTEXT_NAMES: [&str; 5] = ["AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"];

pub fn system(launch: &Launch, agent_dir: &Path, files: &Files) -> Result<String> {
    let has_tools = !launch.tools.is_empty() || launch.recursion.is_some();
    let mut prompt = String::from(if has_tools { WITH_TOOLS } else { WITHOUT_TOOLS });
    for (label, text) in context_files(&launch.cwd, agent_dir, files)? {
        prompt.extend(["\n\n<instructions from=\"", &label, "\">\n", text.trim(), "\n</instructions>"]);
    }
    if let Some(role) = &launch.role {
        prompt.extend(["\n\n", role]);
    }
    Ok(prompt)
}

/// The user's own file, then one for each directory from the root down to `cwd`.
fn context_files(cwd: &Path, agent_dir: &Path, files: &Files) -> Result<Vec<(String, Arc<str>)>> {
    let mut found = Vec::new();
    let mut checkouts = Vec::new();
    for (depth, dir) in cwd.ancestors().enumerate() {
        let Some((name, text)) = context_file(dir, files)? else { continue };
        // A worktree inside its main checkout has its own copy of that checkout's file.
        if checkouts.contains(&dir.join(name)) {
            continue;
        }
        if let Some(link) = files.read(&dir.join(".git"))?
            && let Some((checkout, _)) = link.trim_start_matches("gitdir: ").rsplit_once("/.git/worktrees/")
        {
            checkouts.push(Path::new(checkout).join(name));
        }
        found.push((format!("{}{name}", "../".repeat(depth)), text));
    }
    if let Some((_, text)) = context_file(agent_dir, files)?
        && found.iter().all(|(_, other)| *other != text)
    {
        found.push(("the user, for every project".into(), text));
    }
    found.reverse();
    Ok(found)
}

fn context_file(dir: &Path, files: &Files) -> Result<Option<(&'static str, Arc<str>)>> {
    for name in CONTEXT_NAMES {
        if let Some(text) = files.read(&dir.join(name))? {
            return Ok(Some((name, text)));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_worktree_hides_its_checkouts_file_and_changes_are_seen() {
        let root = tempfile::tempdir().unwrap();
        let (main, files) = (root.path().join("main"), Files::default());
        let worktree = main.join("tree");
        std::fs::create_dir_all(&worktree).unwrap();
        std::fs::write(main.join("AGENTS.md"), "old rules").unwrap();
        std::fs::write(worktree.join(".git"), format!("gitdir: {}/.git/worktrees/tree\n", main.display())).unwrap();
        for rules in ["new rules", "newer rules"] {
            std::fs::write(worktree.join("AGENTS.md"), rules).unwrap();
            let found = context_files(&worktree, &root.path().join("absent"), &files).unwrap();
            assert_eq!(found, [("AGENTS.md".into(), rules.into())]);
        }
    }
}
