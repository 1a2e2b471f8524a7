//! Where a host's project is, whether it is trusted, and the settings that follow.

mod edit;
mod files;
mod project;
mod trust;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fabric_api::settings::Settings;
use fabric_api::{Result, bail};
use fabric_store::Location;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use fabric_tools::resolve;
pub(crate) use files::as_integer;
pub use files::{parse_override, read_json};
pub use project::Project;
pub use trust::Trust;

use crate::FrontEnd;

/// All that a host's settings are computed from, besides the files themselves.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Sources {
    pub project: Project,
    /// A decision made for this session alone, such as `--trust`. It beats any saved one.
    pub trust: Option<bool>,
    /// Partial settings that beat both files, as [`parse_override`] gives them.
    pub overrides: Vec<Value>,
}

pub struct Config {
    project: Project,
    overrides: Vec<Value>,
    session_trust: RwLock<Option<bool>>,
    loaded: RwLock<Result<(Trust, Arc<Settings>)>>,
    asked: AtomicBool,
    front: Arc<dyn FrontEnd>,
}

impl Config {
    pub(crate) fn load(sources: Sources, front: Arc<dyn FrontEnd>) -> Self {
        let loaded = RwLock::new(read(&sources, &|warning| front.warn(warning)));
        let Sources { project, trust, overrides } = sources;
        Self { project, overrides, session_trust: RwLock::new(trust), loaded, asked: AtomicBool::new(false), front }
    }

    pub(crate) fn reload(&self) {
        *self.loaded.write() = read(&self.sources(), &|warning| self.front.warn(warning));
    }

    /// Takes over the files' present guidance, and nothing else. A broken file changes nothing.
    pub(crate) fn reload_guidance(&self) {
        if let (Ok((_, fresh)), Ok((_, settings))) = (read(&self.sources(), &|_| ()), &mut *self.loaded.write()) {
            Arc::make_mut(settings).guidance.clone_from(&fresh.guidance);
        }
    }

    pub fn sources(&self) -> Sources {
        Sources { project: self.project.clone(), trust: *self.session_trust.read(), overrides: self.overrides.clone() }
    }

    pub(crate) fn overrides(&self) -> &[Value] {
        &self.overrides
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    /// Fails while a file is broken: the defaults may be laxer than what its author meant.
    pub(crate) fn settings(&self) -> Result<Arc<Settings>> {
        if self.loaded.read().is_err() {
            self.reload();
        }
        self.loaded.read().clone().map(|(_, settings)| settings)
    }

    pub fn trust(&self) -> Result<Trust> {
        self.loaded.read().clone().map(|(trust, _)| trust)
    }

    /// Where the settings come from, the weakest source first.
    pub(crate) fn origins(&self) -> Vec<files::Origin> {
        files::origins(&settings_files(&self.project, self.trust().unwrap_or(Trust::Undecided)), &self.overrides)
    }

    /// Asks once whether to trust a project that has files of ours and no decision, and says if they are ignored.
    pub async fn settle_trust(&self) -> Result<()> {
        let Ok(trust @ (Trust::Undecided | Trust::Withheld)) = self.trust() else { return Ok(()) };
        if self.asked.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let Some(found) = self.project.guarded_files().into_iter().find(|path| path.exists()) else { return Ok(()) };
        let directory = self.project.config_dir.display();
        let question = format!(
            "{} can change approvals and start commands. Trust {directory}, in Fabric and in Pi?",
            found.display()
        );
        let choices = ["Trust", "Trust for this session", "Not now"].map(String::from);
        let answer = if trust == Trust::Undecided { self.front.choose(&question, &choices).await } else { None };
        match answer.and_then(|answer| choices.iter().position(|choice| *choice == answer)) {
            Some(0) => self.project.save_trust(Some(true))?,
            Some(1) => *self.session_trust.write() = Some(true),
            _ => {
                let ignored = found.display();
                self.front.warn(&format!("{ignored} is ignored, since {directory} is not trusted; run `fabric trust`"));
            }
        }
        self.reload();
        Ok(())
    }

    /// The file of a saved program: the project's if it is trusted, else the user's.
    pub fn saved_program(&self, name: &str) -> Result<PathBuf> {
        let file = format!("{}.ts", name.strip_suffix(".ts").unwrap_or(name));
        let (project, user) = (self.project.programs_dir().join(&file), self.project.user_programs_dir().join(&file));
        match (project.is_file(), user.is_file()) {
            (true, _) if self.trust()? == Trust::Granted => Ok(project),
            (_, true) => Ok(user),
            (true, _) => bail!(
                Invalid,
                "{} belongs to a project that is not trusted; run `fabric trust`, or add --trust",
                project.display()
            ),
            _ => bail!(
                Invalid,
                "there is no file {name}, nor a saved program at {} or {}",
                project.display(),
                user.display()
            ),
        }
    }

    pub(crate) fn store_location(&self) -> Result<Location> {
        let mesh = &self.settings()?.mesh;
        let url = std::env::var("FABRIC_STORE_URL").ok().filter(|url| !url.is_empty()).or_else(|| mesh.url.clone());
        let root = &self.project.root;
        Ok(match url {
            Some(url) => {
                Location::Postgres { url, namespace: mesh.namespace.clone().unwrap_or(root.display().to_string()) }
            }
            None => Location::Sqlite(self.sqlite_dir()?),
        })
    }

    pub(crate) fn sqlite_dir(&self) -> Result<PathBuf> {
        Ok(self
            .settings()?
            .mesh
            .root
            .as_ref()
            .map_or(self.project.state_dir(), |path| resolve(&self.project.root, path)))
    }
}

fn settings_files(project: &Project, trust: Trust) -> Vec<PathBuf> {
    [project.user_settings_file()]
        .into_iter()
        .chain((trust == Trust::Granted).then(|| project.settings_file()))
        .collect()
}

fn read(sources: &Sources, warn: &dyn Fn(&str)) -> Result<(Trust, Arc<Settings>)> {
    let project = &sources.project;
    let trust = sources.trust.map_or_else(|| project.saved_trust(), |decision| Ok(decision.into()))?;
    let mut settings = files::load(&settings_files(project, trust), &sources.overrides, warn)?;
    for binary in [&mut settings.agents.claude.binary, &mut settings.agents.veda.binary] {
        if binary.starts_with("~/") {
            *binary = resolve(&project.root, binary).display().to_string();
        }
    }
    Ok((trust, Arc::new(settings)))
}
