//! Files that the binary carries, so that `cargo install` alone can equip Pi, Claude Code and Codex.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use fabric_api::Result;

macro_rules! files {
    ($($path:literal),+ $(,)?) => {
        &[$(($path, include_str!(concat!("../../../", $path)))),+]
    };
}

/// By their paths in the Pi package.
const FILES: &[(&str, &str)] = files![
    "pi/card.ts",
    "pi/events.ts",
    "pi/index.ts",
    "pi/link.ts",
    "pi/requests.ts",
    "pi/screen.ts",
    "pi/session.ts",
    "pi/tool.json",
    "pi/tool.ts",
];

const SKILLS: &[(&str, &str)] = files![
    "skills/fabric-advisor/SKILL.md",
    "skills/fabric-council/SKILL.md",
    "skills/fabric-exec/SKILL.md",
    "skills/fabric-fusion/SKILL.md",
    "skills/fabric-rlm/SKILL.md",
    "skills/fabric-supervisor/SKILL.md",
    "skills/fabric-swarm/SKILL.md",
    "skills/fabric-workflow/SKILL.md",
];

fn owned(files: &'static [(&str, &str)]) -> impl Iterator<Item = (String, String)> {
    files.iter().map(|(path, content)| ((*path).into(), (*content).into()))
}

pub fn extension_files() -> impl Iterator<Item = (String, String)> {
    owned(FILES)
}

pub fn skills() -> impl Iterator<Item = (String, String)> {
    owned(SKILLS)
}

/// Names the messages that this binary and its extension exchange.
pub fn protocol() -> String {
    let tool: serde_json::Value = serde_json::from_str(include_str!("../../../pi/tool.json")).unwrap_or_default();
    tool["protocol"].as_str().unwrap_or_default().into()
}

/// Where Pi can load the extension from. Each version has a directory of its own.
pub fn extension(agent_dir: &Path) -> Result<PathBuf> {
    let mut version = DefaultHasher::new();
    FILES.hash(&mut version);
    let package = agent_dir.join(format!("fabric/extension/{:016x}", version.finish()));
    if !package.exists() {
        // Another host may get there first.
        write_directory(&package, &Vec::from_iter(extension_files()))
            .or_else(|fault| if package.exists() { Ok(()) } else { Err(fault) })?;
    }
    Ok(package.join("pi/index.ts"))
}

/// Makes a directory of `files`, which appears whole or not at all.
pub fn write_directory(directory: &Path, files: &[(String, String)]) -> std::io::Result<()> {
    let parent = directory.parent().unwrap_or(directory);
    std::fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    for (path, content) in files {
        let path = draft.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap_or(draft.path()))?;
        std::fs::write(path, content)?;
    }
    std::fs::rename(draft.path(), directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_that_the_extension_loads_is_written() {
        let agent_dir = tempfile::tempdir().unwrap();
        let written = extension(agent_dir.path()).unwrap();
        for source in Path::new(env!("CARGO_MANIFEST_DIR")).join("../../pi").read_dir().unwrap() {
            let name = source.unwrap().file_name();
            let is_for_tsc = name == "wire.ts" || name == "tsconfig.json";
            assert!(is_for_tsc || written.with_file_name(&name).exists(), "{name:?}");
        }
    }

    #[test]
    fn every_skill_is_carried() {
        for skill in Path::new(env!("CARGO_MANIFEST_DIR")).join("../../skills").read_dir().unwrap() {
            for file in skill.unwrap().path().read_dir().unwrap() {
                let file = file.unwrap().path();
                assert!(SKILLS.iter().any(|(path, _)| file.ends_with(path)), "{file:?}");
            }
        }
    }
}
