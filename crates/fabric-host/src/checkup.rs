//! What `fabric doctor` finds. No check asks a model anything.

use std::process::Stdio;
use std::time::Duration;

use fabric_api::text::{clip, word};
use fabric_api::{Result, Runner, Transport, bail, error};
use fabric_runners::transport;
use fabric_store::Location;
use futures::future::join_all;
use serde::Serialize;
use tokio::time::timeout;

use crate::Host;
use crate::config::Trust;
use crate::dispatch::Call;
use crate::redact::redact;

const PATIENCE: Duration = Duration::from_secs(30);
/// The first Pi with `appendUsage`.
const OLDEST_PI: [u32; 2] = [1, 8];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// Something is missing that today's settings do not need.
    Note,
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub subject: String,
    pub verdict: Verdict,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(subject: impl Into<String>, detail: impl AsRef<str>) -> Self {
        Self { subject: subject.into(), verdict: Verdict::Ok, detail: redact(detail.as_ref()).into(), fix: None }
    }

    pub fn problem(subject: impl Into<String>, detail: impl AsRef<str>, fix: impl Into<String>) -> Self {
        Self::unless_needed(true, subject, detail, fix)
    }

    /// A note, or a problem if the thing is `needed`.
    pub fn unless_needed(
        needed: bool,
        subject: impl Into<String>,
        detail: impl AsRef<str>,
        fix: impl Into<String>,
    ) -> Self {
        let verdict = if needed { Verdict::Problem } else { Verdict::Note };
        Self { verdict, fix: Some(fix.into()), ..Self::ok(subject, detail) }
    }

    fn of(found: Result<String>, needed: bool, subject: impl Into<String>, fix: impl Into<String>) -> Self {
        match found {
            Ok(detail) => Self::ok(subject, detail),
            Err(fault) => Self::unless_needed(needed, subject, fault.message, fix),
        }
    }
}

async fn in_time<T>(check: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, check).await.map_err(|_| error!(Timeout, "no answer within {PATIENCE:?}"))?
}

async fn version(program: &str) -> Result<String> {
    let mut command = tokio::process::Command::new(program);
    let output = command.arg("--version").stdin(Stdio::null()).kill_on_drop(true).output();
    let output =
        in_time(async { output.await.map_err(|fault| error!(NotFound, "`{program}` cannot be started: {fault}")) })
            .await?;
    let text = String::from_utf8_lossy(if output.stdout.is_empty() { &output.stderr } else { &output.stdout });
    let line = clip(text.trim().lines().next().unwrap_or_default(), 200).into_owned();
    if output.status.success() { Ok(line) } else { bail!(Failed, "`{program} --version` failed: {line}") }
}

fn require_recent_pi(version: String) -> Result<String> {
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    if numbers.len() >= 2 && numbers[..2] < OLDEST_PI[..] {
        bail!(Refused, "Pi {version} is older than {}.{}", OLDEST_PI[0], OLDEST_PI[1]);
    }
    Ok(version)
}

impl Host {
    pub async fn checkup(&self) -> Vec<Finding> {
        let call = match self.call_by(self.caller()) {
            Ok(call) => call,
            Err(fault) => {
                return vec![Finding::problem("settings", fault.message, "correct it; until then no program runs")];
            }
        };
        let mut findings =
            vec![Finding::ok("project", self.config.project().root.display().to_string()), self.check_trust()];
        findings.extend(self.check_settings());
        for fault in self.server_files().unwrap_or_default().iter().flat_map(|file| fabric_tools::mcp::faults(file)) {
            findings.push(Finding::unless_needed(call.settings.mcp.enabled, "mcp", fault.message, "correct the file"));
        }
        findings.push(self.check_store().await);
        let runners =
            [Runner::Pi, Runner::Claude, Runner::Veda, Runner::Native].map(|runner| call.check_runner(runner));
        findings.extend(join_all(runners).await.into_iter().flatten());
        let transports = [Transport::Tmux, Transport::Screen, Transport::Herdr, Transport::Localterm];
        findings.extend(join_all(transports.map(|transport| call.check_transport(transport))).await);
        findings.push(Finding::of(version("git").await, false, "git", "install git, which worktrees need"));
        findings
    }

    fn check_trust(&self) -> Finding {
        let project = self.config.project();
        let (directory, found) =
            (project.config_dir.display(), project.guarded_files().into_iter().find(|path| path.exists()));
        match (self.config.trust(), found) {
            (Ok(Trust::Granted), _) => Finding::ok("trust", format!("{directory} is trusted")),
            (Ok(Trust::Refused), _) => {
                let detail = format!("trust in {directory} is refused, so it gets no settings, actors or durable work");
                Finding::unless_needed(false, "trust", detail, "run `fabric trust`")
            }
            (_, Some(file)) => {
                let detail = format!("{} is ignored, since {directory} is not trusted", file.display());
                Finding::problem("trust", detail, "read it, then run `fabric trust`")
            }
            (_, None) => Finding::ok("trust", format!("{directory} has no decision, and no file that needs one")),
        }
    }

    fn check_settings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for origin in self.config.origins() {
            findings.extend(
                origin.unknown.iter().map(|fault| Finding::problem("settings", fault, "correct or remove that key")),
            );
            findings.extend(origin.values.iter().map(|(key, value)| {
                // A URL may hold a password.
                let value = if key == "mesh.url" { "(a URL)".into() } else { value.to_string() };
                Finding::ok("setting", format!("{key} = {}, from {}", clip(&redact(&value), 100), origin.name))
            }));
        }
        let file = self.config.project().user_settings_file();
        findings
            .push(Finding::ok("settings", format!("all others have their defaults; yours go in {}", file.display())));
        findings
    }

    async fn check_store(&self) -> Finding {
        let (place, fix) = match self.config.store_location() {
            Ok(Location::Sqlite(directory)) => (
                format!("SQLite in {}", directory.display()),
                "make it writable, move a damaged store.db away, or set mesh.root",
            ),
            Ok(Location::Postgres { namespace, .. }) => {
                let from_variable = std::env::var_os("FABRIC_STORE_URL").is_some_and(|url| !url.is_empty());
                let source = if from_variable { "FABRIC_STORE_URL" } else { "mesh.url" };
                (format!("PostgreSQL, from {source}, as {namespace}"), "start the server, or correct that URL")
            }
            Err(fault) => return Finding::problem("store", fault.message, "correct the mesh settings"),
        };
        let opened = in_time(async { self.store().await?.directory().await }).await;
        Finding::of(opened.map(|_| place.clone()).map_err(|fault| fault.context(&place)), true, "store", fix)
    }
}

impl Call {
    /// Whether a runner starts, and which models it has.
    async fn check_runner(&self, runner: Runner) -> Vec<Finding> {
        let (agents, name) = (&self.settings.agents, word(&runner));
        let is_default = self.default_runner(None) == runner;
        let (found, install, log_in) = match runner {
            Runner::Pi => (
                version("pi").await.and_then(require_recent_pi),
                "npm install -g @earendil-works/pi-coding-agent",
                "use /login in Pi, and check agents.model",
            ),
            Runner::Claude => (
                version(&agents.claude.binary).await,
                "npm install -g @anthropic-ai/claude-code, or set agents.claude.binary",
                "log in to Claude Code, and check agents.claude.model",
            ),
            Runner::Veda => (version(&agents.veda.binary).await, "install Veda, or set agents.veda.binary", ""),
            Runner::Native => (
                Ok("built in".into()),
                "",
                "set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY, and check agents.model",
            ),
        };
        let lists_models = found.is_ok() && runner != Runner::Veda;
        let found =
            found.map(|version| if is_default { format!("{version}; the default from a shell") } else { version });
        let mut findings = vec![Finding::of(found, is_default, format!("runner {name}"), install)];
        if lists_models {
            findings.push(Finding::of(
                in_time(self.describe_models(runner)).await,
                is_default,
                format!("models {name}"),
                log_in,
            ));
        }
        findings
    }

    async fn describe_models(&self, runner: Runner) -> Result<String> {
        let (models, default) = (self.models(runner).await?, self.place_model(runner, None, false).await?);
        let keys: Vec<&str> = models.iter().map(|model| model.key.as_str()).collect();
        match default.as_deref() {
            None if keys.is_empty() => bail!(NotFound, "there is no model with credentials"),
            Some(key) if runner == Runner::Pi && !keys.contains(&key) => {
                bail!(NotFound, "Pi has no model `{key}` with credentials")
            }
            _ => {}
        }
        let default = default.map(|key| format!("{key} by default, of ")).unwrap_or_default();
        Ok(format!("{default}{}: {}", keys.len(), clip(&keys.join(", "), 100)))
    }

    async fn check_transport(&self, wanted: Transport) -> Finding {
        let (name, is_needed) = (word(&wanted), self.settings.agents.transport == wanted);
        let found = in_time(transport::choose(wanted)).await.map(|_| "works".into());
        let fix = if is_needed { ", or change agents.transport" } else { " to watch agents there" };
        Finding::of(found, is_needed, format!("transport {name}"), format!("install or start {name}{fix}"))
    }
}
