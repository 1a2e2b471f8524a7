//! Claude Code: an MCP server, and a plugin with the hooks and skills. A plugin in the skills directory loads by itself,
//! so `settings.json` is never edited.

use fabric_api::Result;
use serde_json::{Value, json};

use super::bundle::Bundle;
use super::{Installation, State, directory_in, home, read_json_settings, require_ours, run};
use crate::embedded;
use crate::mcp::HOOK_SUBCOMMAND;

const BRIEF_SECONDS: u32 = 10;
/// About the longest that a JavaScript timer can hold.
const WAITING_SECONDS: u32 = 2_000_000;

pub struct Claude {
    executable: String,
    server: Option<Value>,
    plugin: Bundle,
}

impl Claude {
    pub fn read(executable: &str) -> Result<Self> {
        let (directory, file) = match directory_in("CLAUDE_CONFIG_DIR") {
            Some(directory) => (directory.clone(), directory.join(".claude.json")),
            None => (home()?.join(".claude"), home()?.join(".claude.json")),
        };
        let server = read_json_settings(&file)?["mcpServers"].get("fabric").cloned();
        if let Some(server) = &server {
            require_ours(server["command"].as_str(), server["args"][0].as_str(), executable, &file)?;
        }
        let manifest = json!({ "name": "fabric", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION") });
        let own = [(".claude-plugin/plugin.json", manifest), ("hooks/hooks.json", hooks(executable))];
        let files = own.into_iter().map(|(path, content)| (path.into(), format!("{content:#}\n")));
        let plugin = Bundle::new(directory.join("skills/fabric"), executable, files.chain(embedded::skills()))?;
        Ok(Self { executable: executable.into(), server, plugin })
    }

    fn has_this_server(&self) -> bool {
        self.server.as_ref().is_some_and(|server| server["command"] == self.executable)
    }

    fn unregister(&self) -> Result<()> {
        if self.server.is_some() {
            run("claude", &[&"mcp", &"remove", &"--scope=user", &"fabric"], "")?;
        }
        Ok(())
    }
}

/// With `args`, no shell comes between Claude Code and the hook.
fn hooks(executable: &str) -> Value {
    let brief =
        json!({ "type": "command", "command": executable, "args": [HOOK_SUBCOMMAND], "timeout": BRIEF_SECONDS });
    let mut waiting = brief.clone();
    waiting["timeout"] = WAITING_SECONDS.into();
    waiting["asyncRewake"] = true.into();
    waiting["rewakeSummary"] = "A message from Fabric".into();
    waiting["rewakeMessage"] = "Fabric has mail for you:".into();
    json!({ "hooks": {
        "SessionStart": [{ "matcher": "startup|resume|clear", "hooks": [waiting] }],
        "UserPromptSubmit": [{ "hooks": [brief] }],
        "PostToolUseFailure": [{ "hooks": [brief] }],
        "PostToolBatch": [{ "hooks": [brief] }],
        "Stop": [{ "hooks": [waiting] }],
        "StopFailure": [{ "hooks": [brief] }],
    } })
}

impl Installation for Claude {
    fn state(&self) -> State {
        State::of(self.server.is_some() || self.plugin.exists(), self.has_this_server() && self.plugin.is_current())
    }

    fn install(&self) -> Result<()> {
        if !self.has_this_server() {
            // What the user has added to the entry stays.
            let mut server = self.server.clone().unwrap_or(json!({ "type": "stdio", "args": ["mcp"] }));
            server["command"] = self.executable.as_str().into();
            self.unregister()?;
            run("claude", &[&"mcp", &"add-json", &"--scope=user", &"fabric", &"-"], &server.to_string())?;
        }
        self.plugin.write()
    }

    fn remove(&self) -> Result<()> {
        self.unregister()?;
        self.plugin.remove()
    }
}
