//! Files that the binary carries, so that `cargo install` alone can equip Pi.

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
    "pi/session.ts",
    "pi/tool.json",
    "pi/tool.ts",
];

/// Names the messages that this binary and its extension exchange.
pub fn protocol() -> String {
    let tool: serde_json::Value = serde_json::from_str(include_str!("../../../pi/tool.json")).unwrap_or_default();
    tool["protocol"].as_str().unwrap_or_default().into()
}

/// Where Pi can load the extension from. Each version has a directory of its own, which appears whole or not at all.
pub fn extension(agent_dir: &Path) -> Result<PathBuf> {
    let mut version = DefaultHasher::new();
    FILES.hash(&mut version);
    let versions = agent_dir.join("fabric/extension");
    let package = versions.join(format!("{:016x}", version.finish()));
    if !package.exists() {
        std::fs::create_dir_all(&versions)?;
        let draft = tempfile::tempdir_in(&versions)?;
        for (path, content) in FILES {
            let path = draft.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap_or(draft.path()))?;
            std::fs::write(path, content)?;
        }
        // Another host may have got there first.
        std::fs::rename(draft.path(), &package).or_else(|fault| if package.exists() { Ok(()) } else { Err(fault) })?;
    }
    Ok(package.join("pi/index.ts"))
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
}
