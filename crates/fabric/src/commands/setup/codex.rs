//! Codex: an MCP server, and the skills. `codex mcp add` has no flags for limits, so they are then edited in.

use std::io::Write;
use std::path::{Path, PathBuf};

use fabric_api::{Result, error};
use toml_edit::{Array, DocumentMut, InlineTable, Item, value};

use super::bundle::Bundle;
use super::{Installation, State, directory_in, home, read_settings, require_ours, run};
use crate::embedded;

/// Codex's own is five minutes, and a program's agents may take hours.
const TIMEOUT_SECONDS: i64 = 86_400;
/// Room for the default `executor.maxOutputChars` of output, and as much mail.
const OUTPUT_TOKENS: i64 = 60_000;
/// Codex strips a server's environment. These are passed on by name, so no value is written down.
const VARIABLES: &str = "FABRIC_CHILD FABRIC_STORE_URL PI_CODING_AGENT_DIR PI_OFFLINE CODEX_HOME CLAUDE_CONFIG_DIR \
    VEDA_HOME ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL OPENAI_API_KEY OPENAI_BASE_URL GEMINI_API_KEY \
    OPENROUTER_API_KEY HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy SSL_CERT_FILE \
    NODE_EXTRA_CA_CERTS TMUX_TMPDIR HERDR_ENV HERDR_SOCKET_PATH HERDR_WORKSPACE_ID XDG_CONFIG_HOME \
    PI_CODING_AGENT_SESSION_DIR";

pub struct Codex {
    executable: String,
    file: PathBuf,
    settings: DocumentMut,
    skills: Bundle,
}

fn read(file: &Path) -> Result<DocumentMut> {
    read_settings(file, str::parse)
}

fn server(settings: &DocumentMut) -> Option<&Item> {
    settings.get("mcp_servers")?.get("fabric")
}

/// Codex has a file of its own for what `disable-model-invocation` says.
fn skills() -> Vec<(String, String)> {
    let mut files = Vec::new();
    for (path, content) in embedded::skills() {
        let path = path.trim_start_matches("skills/");
        if content.contains("\ndisable-model-invocation: true\n") {
            let policy = "policy:\n  allow_implicit_invocation: false\n";
            files.push((path.replace("SKILL.md", "agents/openai.yaml"), policy.into()));
        }
        files.push((path.into(), content));
    }
    files
}

impl Codex {
    pub fn read(executable: &str) -> Result<Self> {
        let directory = directory_in("CODEX_HOME").map_or_else(|| home().map(|home| home.join(".codex")), Ok)?;
        let file = directory.join("config.toml");
        let settings = read(&file)?;
        if let Some(server) = server(&settings) {
            let first_argument = server.get("args").and_then(|args| args.get(0)?.as_str());
            require_ours(server.get("command").and_then(Item::as_str), first_argument, executable, &file)?;
        }
        let skills = Bundle::new(directory.join("skills/fabric"), executable, skills())?;
        Ok(Self { executable: executable.into(), file, settings, skills })
    }

    /// The settings with whatever our entry lacks. What the user has set there stays.
    fn completed(&self, mut settings: DocumentMut) -> Option<String> {
        let server = settings.get_mut("mcp_servers")?.get_mut("fabric")?.as_table_like_mut()?;
        if server.get("command")?.as_str()? != self.executable {
            server.insert("command", value(&self.executable));
        }
        server.entry("tool_timeout_sec").or_insert(value(TIMEOUT_SECONDS));
        let variables = server.entry("env_vars").or_insert(value(Array::new())).as_array_mut()?;
        for name in VARIABLES.split_whitespace() {
            if !variables.iter().any(|known| known.as_str() == Some(name)) {
                variables.push(name);
            }
        }
        let tools = server.entry("tools").or_insert(value(InlineTable::new())).as_table_like_mut()?;
        for name in ["fabric_exec", "fabric_inbox"] {
            let tool = tools.entry(name).or_insert(value(InlineTable::new())).as_table_like_mut()?;
            tool.entry("output_token_limit").or_insert(value(OUTPUT_TOKENS));
        }
        Some(settings.to_string())
    }
}

impl Installation for Codex {
    fn state(&self) -> State {
        let is_complete = self.completed(self.settings.clone()) == Some(self.settings.to_string());
        State::of(server(&self.settings).is_some() || self.skills.exists(), is_complete && self.skills.is_current())
    }

    fn install(&self) -> Result<()> {
        if server(&self.settings).is_none() {
            run("codex", &[&"mcp", &"add", &"fabric", &"--", &self.executable, &"mcp"], "")?;
        }
        let text = self.completed(read(&self.file)?).ok_or_else(|| {
            error!(Invalid, "mcp_servers.fabric in {} is not as Codex writes it; remove it", self.file.display())
        })?;
        let target = self.file.canonicalize()?;
        let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().set_permissions(target.metadata()?.permissions())?;
        draft.persist(target).map_err(|failure| failure.error)?;
        self.skills.write()
    }

    fn remove(&self) -> Result<()> {
        if server(&self.settings).is_some() {
            run("codex", &[&"mcp", &"remove", &"fabric"], "")?;
        }
        self.skills.remove()
    }
}
