//! Pi: a package made of the files that this binary carries, with a link back to it.

use std::path::{Path, PathBuf};

use fabric_api::{Result, bail};
use serde_json::json;

use super::bundle::Bundle;
use super::{Installation, State, read_json_settings, run};
use crate::embedded;

pub struct Pi {
    executable: PathBuf,
    package: Bundle,
    is_listed: bool,
    /// A Fabric that `pi install` has put elsewhere.
    other: Option<PathBuf>,
}

impl Pi {
    pub fn read(executable: &str, agent_dir: &Path) -> Result<Self> {
        let settings = read_json_settings(&agent_dir.join("settings.json"))?;
        let resources = json!({ "extensions": ["./pi/index.ts"], "skills": ["./skills"] });
        let manifest =
            json!({ "name": "fabric", "version": env!("CARGO_PKG_VERSION"), "type": "module", "pi": resources });
        let files = embedded::extension_files().chain(embedded::skills());
        let files = files.chain([("package.json".into(), format!("{manifest:#}\n"))]);
        let package = Bundle::new(agent_dir.join("fabric/package"), executable, files)?;

        // Pi records a directory by its path from the agent directory. Only Pi knows where it keeps other packages.
        let sources = settings["packages"].as_array().into_iter().flatten();
        let sources = sources.filter_map(|entry| entry.as_str().or(entry["source"].as_str()));
        let (ours, others): (Vec<_>, Vec<_>) = sources.partition(|source| agent_dir.join(source) == package.directory);
        let listing = if others.is_empty() { String::new() } else { run("pi", &[&"list"], "")? };
        let mut paths = listing.lines().map(|line| Path::new(line.trim())).filter(|path| path.is_absolute());
        let is_fabric =
            |path: &Path| std::fs::read_to_string(path.join("pi/tool.json")).is_ok_and(|it| it.contains("fabric_exec"));
        let other = paths.find(|path| *path != package.directory && is_fabric(path)).map(PathBuf::from);
        Ok(Self { executable: executable.into(), package, is_listed: !ours.is_empty(), other })
    }

    fn link(&self) -> PathBuf {
        self.package.directory.join("bin/fabric")
    }
}

impl Installation for Pi {
    fn state(&self) -> State {
        let is_linked = self.link().read_link().is_ok_and(|target| target == self.executable);
        match self.other {
            Some(_) if !self.is_listed => State::Elsewhere,
            _ => State::of(
                self.is_listed || self.package.exists(),
                self.is_listed && is_linked && self.package.is_current() && self.other.is_none(),
            ),
        }
    }

    fn install(&self) -> Result<()> {
        if let Some(other) = &self.other {
            bail!(Conflict, "Pi already has the Fabric in {}; take that out with `pi remove` first", other.display());
        }
        self.package.write()?;
        std::fs::create_dir(self.package.directory.join("bin"))?;
        std::os::unix::fs::symlink(&self.executable, self.link())?;
        if !self.is_listed {
            run("pi", &[&"install", &self.package.directory], "").inspect_err(|_| _ = self.package.remove())?;
        }
        Ok(())
    }

    fn remove(&self) -> Result<()> {
        if self.is_listed {
            run("pi", &[&"remove", &self.package.directory], "")?;
        }
        self.package.remove()
    }
}
