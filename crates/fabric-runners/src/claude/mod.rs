//! The Claude runner: one `claude -p` process for each conversation.

mod chat;
mod decode;
mod schema;
mod session;
mod wire;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use chat::Chat;
pub use decode::STRUCTURED_OUTPUT;
use fabric_api::{CLAUDE_PREFIX, Model, Result, bail, error, settings};
use serde_json::{Value, json};
pub use session::claude_transcript;
use tokio::process::Command;
use tokio_util::task::TaskTracker;

use crate::memo::Memo;
use crate::process::{Process, Program};
use crate::{Backend, Conversation, Launch, Supervisor, allowlist};

const CLAUDE: Program = Program {
    name: "Claude Code",
    remedy: "install it with `npm install -g @anthropic-ai/claude-code`, or set agents.claude.binary",
    ignored: wire::IGNORED,
};

/// Claude's names for [`allowlist::CORE_TOOLS`].
const TOOLS: allowlist::Names = ["Read", "Grep", "Glob", "Glob", "Bash", "Edit", "Write"];

/// What ties a process to the Claude Code session that Fabric may be serving.
const SESSION_VARIABLES: [&str; 4] =
    ["CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN"];

pub struct Claude {
    supervisor: Supervisor,
    settings: settings::Claude,
    catalog: Memo<(), Vec<Model>>,
    /// By directory, and by whether the user's customizations load.
    default_model: Memo<(PathBuf, bool), Option<String>>,
    /// Processes that have done their work and are on their way out.
    exits: TaskTracker,
}

impl Claude {
    pub fn new(supervisor: Supervisor, settings: &settings::Claude) -> Self {
        Self {
            supervisor,
            settings: settings.clone(),
            catalog: Memo::new(),
            default_model: Memo::new(),
            exits: TaskTracker::new(),
        }
    }

    /// Waits for the processes of closed conversations to be gone.
    pub async fn shut_down(&self) {
        self.exits.close();
        self.exits.wait().await;
    }

    /// Starts a process for one control request.
    async fn inquire(&self, mut command: Command, request: &str) -> Result<Value> {
        command.args(["--no-session-persistence", "--tools", ""]);
        let mut process = Process::start(&self.supervisor, &CLAUDE, command)?;
        let answer = chat::control(&mut process, json!({ "subtype": request })).await;
        self.exits.spawn(process.end());
        answer
    }

    fn command(&self, cwd: &Path) -> Result<Command> {
        let mut command = CLAUDE.command(self.settings.binary.as_ref(), cwd)?;
        command.args(["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]);
        // The user's MCP tools are outside `--tools`.
        command.args(["--permission-mode", "dontAsk", "--strict-mcp-config"]);
        for variable in SESSION_VARIABLES {
            command.env_remove(variable);
        }
        Ok(command)
    }
}

#[async_trait]
impl Backend for Claude {
    fn admit(&self, launch: &Launch) -> Result<()> {
        if launch.persona.is_some() {
            bail!(Invalid, "`persona` is for the veda runner, not claude; leave it out");
        }
        allowlist::translate("claude", launch, TOOLS)?;
        launch.model.as_deref().map(model_value).transpose().map(drop)
    }

    async fn open(&self, mut launch: Launch) -> Result<Box<dyn Conversation>> {
        launch.model = launch.model.or_else(|| self.settings.model.clone());
        self.admit(&launch)?;
        let tools = allowlist::translate("claude", &launch, TOOLS)?;
        let mut command = self.command(&launch.cwd)?;
        command.args(["--include-partial-messages", "--tools", &tools, "--allowedTools", &tools]);
        // The variable would outrank the flag.
        command.args(["--effort", &wire::effort(launch.thinking)]).env_remove("CLAUDE_CODE_EFFORT_LEVEL");
        // The end of such a task starts a turn that nobody asked for, whose result would pass for the next prompt's.
        command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        if !launch.extensions {
            command.arg("--safe-mode");
        }
        match launch.session {
            // With snapshots, a resumed session would keep its first role. The flush has a turn in the transcript
            // before its result is told.
            Some(_) => command.args(["--system-prompt-snapshot", "off"]).env("CLAUDE_CODE_EAGER_FLUSH", "1"),
            None => command.arg("--no-session-persistence"),
        };
        let resumed = launch.session.as_deref().map(session::read).transpose()?.flatten();
        let model = match &launch.model {
            // A resumed session starts on the model that it last had, which may have been meant for one message.
            None if resumed.is_some() => self.default_model(&launch).await?,
            named => named.clone(),
        };
        if let Some(key) = &model {
            command.args(["--model", model_value(key)?]);
        }
        if let (Some(file), Some(id)) = (&launch.session, &resumed) {
            command.arg("--resume").arg(session::resumable(file, id));
        }
        let process = Process::start(&self.supervisor, &CLAUDE, command)?;
        match Chat::begin(process, launch, resumed.is_some(), self.exits.clone()).await {
            Ok(chat) => Ok(Box::new(chat)),
            Err(lost) if lost.message.contains("No conversation found") => Err(error!(
                NotFound,
                "Claude Code no longer has session {}; restore it, or create the actor again for a new one",
                resumed.unwrap_or_default()
            )),
            Err(error) => Err(error),
        }
    }

    async fn models(&self) -> Result<Vec<Model>> {
        let list = async {
            let greeting = self.inquire(self.command(&std::env::current_dir()?)?, "initialize").await?;
            Ok(greeting["models"].as_array().into_iter().flatten().filter_map(wire::model).collect())
        };
        self.catalog.get((), list).await
    }

    fn forget_models(&self) {
        self.catalog.forget();
    }

    async fn default_model(&self, launch: &Launch) -> Result<Option<String>> {
        let ask = async {
            let mut command = self.command(&launch.cwd)?;
            command.args((!launch.extensions).then_some("--safe-mode"));
            let settings = self.inquire(command, "get_settings").await?;
            Ok(settings["applied"]["model"].as_str().map(|model| format!("{CLAUDE_PREFIX}{model}")))
        };
        self.default_model.get((launch.cwd.clone(), launch.extensions), ask).await
    }
}

/// What `--model` takes for a model's key.
fn model_value(key: &str) -> Result<&str> {
    let value = match key.split_once('/') {
        Some(("claude" | "anthropic", value)) => value,
        Some(_) => "",
        None => key,
    };
    if value.is_empty() || value.starts_with('-') {
        bail!(Invalid, "the claude runner has no model `{key}`; use a key such as `claude/sonnet` from agents.models");
    }
    Ok(value)
}
