//! Calls to Pi's own tools, and their results in the shapes that programs know.

use std::sync::Arc;

use fabric_api::actions::pi::{Bash, CORE_TOOLS, Edit, Envelope, Read};
use fabric_api::text::{clip, suggest};
use fabric_api::{Action, Effect, Image, Result, Risk, bail};
use fabric_tools::{FileContent, split_cut_read};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::dispatch::{Call, Perform};
use crate::{Program, Session, SessionTool, ToPi, ToolOutcome};

/// Starts the name of a tool of one of Pi's own MCP servers: `mcp__<server>__<tool>`.
pub(super) const MCP_PREFIX: &str = "mcp__";

#[derive(Clone, Copy)]
pub(super) struct SessionTools<'a> {
    call: &'a Call,
    session: &'a dyn Session,
    program: &'a Arc<Program>,
}

impl Call {
    /// Only the session's own programs go through its tools. An in-process child has a directory of its own.
    pub(super) fn session_tools(&self) -> Option<SessionTools<'_>> {
        let session =
            self.host.front.session().filter(|_| self.caller.identity.id == self.host.caller().identity.id)?;
        Some(SessionTools { call: self, session, program: self.program.as_ref()? })
    }

    /// The tools that other extensions and Pi's MCP servers have added.
    pub(super) fn added_tools(&self) -> Vec<SessionTool> {
        let mut tools = self.session_tools().map(|tools| tools.session.tools()).unwrap_or_default();
        tools.retain(|tool| !CORE_TOOLS.contains(&tool.name.as_str()));
        tools
    }

    /// Waits until those of Pi's MCP servers that `wanted` accepts have connected, and fails if one could not.
    pub(super) async fn await_servers(&self, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let Some(SessionTools { session, .. }) = self.session_tools() else { return Ok(()) };
        let mut namespaces = session.pending_namespaces();
        namespaces.retain(|namespace| namespace.strip_prefix(MCP_PREFIX).is_some_and(&wanted));
        if !namespaces.is_empty() {
            session.request(ToPi::AwaitTools { namespaces }).await?;
        }
        Ok(())
    }
}

impl SessionTools<'_> {
    pub async fn call(self, name: &str, arguments: impl Serialize) -> Result<ToolOutcome> {
        self.session.call_tool(&self.program.id, name, serde_json::to_value(arguments)?).await
    }

    pub async fn succeed(self, name: &str, arguments: impl Serialize) -> Result<ToolOutcome> {
        let outcome = self.call(name, arguments).await?;
        if outcome.is_error {
            bail!(Failed, "{}", outcome.text());
        }
        Ok(outcome)
    }

    /// Pi cuts a read to suit a model, so this asks for page after page.
    pub async fn read(self, mut read: Read) -> Result<FileContent> {
        let mut text = String::new();
        loop {
            let outcome = self.succeed("read", &read).await?;
            if let Some(image) = outcome.content.iter().find_map(|block| Image::deserialize(block).ok()) {
                return Ok(FileContent::Image(image));
            }
            let (page, first) = (outcome.text(), read.offset.unwrap_or(1).max(1));
            let has_room = text.len() + page.len() < self.call.settings.executor.max_nested_result_chars;
            let is_cut = outcome.details["truncation"]["truncated"] == true;
            let Some((lines, next)) = split_cut_read(&page).filter(|(_, next)| is_cut && has_room && *next > first)
            else {
                return Ok(FileContent::Text(text + &page));
            };
            text.extend([lines, "\n"]);
            (read.offset, read.limit) = (Some(next), read.limit.map(|limit| limit.saturating_sub(next - first)));
        }
    }

    pub async fn bash(self, mut bash: Bash) -> Result<Envelope> {
        let settle = bash.settle.take().unwrap_or_default();
        let outcome = self.call("bash", bash).await?;
        // The text is cut far shorter than the structured output.
        let (whole, text) = (&outcome.structured_content, outcome.text());
        let max = self.call.settings.executor.max_nested_result_chars;
        let output = clip(whole["output"].as_str().unwrap_or(&text), max).into();
        match whole["exit_code"].as_i64().filter(|code| settle && *code != 0) {
            _ if !outcome.is_error => Ok(Envelope { output, ..outcome.envelope() }),
            Some(code) => {
                Ok(Envelope { output, exit_code: Some(code as i32), error: Some(text), ..Envelope::default() })
            }
            None => bail!(Failed, "{text}"),
        }
    }

    pub async fn edit(self, edit: Edit) -> Result<Envelope> {
        let edits = self.call.toolbox().edits_for_pi(&edit).await?;
        Ok(self.succeed("edit", json!({ "path": edit.path, "edits": edits })).await?.envelope())
    }
}

/// What `extensions.<tool>(args)` becomes.
#[derive(Deserialize, JsonSchema, Serialize)]
pub(crate) struct ExtensionCall {
    tool: String,
    args: Option<Map<String, Value>>,
}

impl Action for ExtensionCall {
    const NAME: &str = "extensions";
    const RISK: Option<Risk> = Some(Risk::Execute);
    type Output = Value;
}

impl Perform for ExtensionCall {
    fn risk(&self, call: &Call) -> Option<Risk> {
        Some(call.risk_of_tool(&self.tool))
    }

    fn effect(&self, call: &Call) -> Effect {
        if self.risk(call) == Some(Risk::Read) { Effect::Read } else { Effect::Change }
    }

    async fn perform(self, call: &Call) -> Result<Value> {
        let Some(session) = call.session_tools().filter(|_| call.settings.full_code_mode) else {
            bail!(Refused, "extensions.{} is available only under Pi, with fullCodeMode on", self.tool);
        };
        let tools = call.added_tools();
        let is_meant = |name: &&str| *name == self.tool || fabric_tools::mcp::property_name(name) == self.tool;
        let names = || tools.iter().map(|tool| tool.name.as_str());
        let Some(name) = names().find(is_meant) else {
            bail!(NotFound, "no extension has a tool `{}`; {}", self.tool, suggest(&self.tool, names()));
        };
        if call.risk_of_tool(name) != call.risk_of_tool(&self.tool) {
            bail!(Invalid, "the tool `{name}` has a risk of its own; call it as extensions[{name:?}]");
        }
        if name.starts_with(MCP_PREFIX) {
            bail!(Invalid, "`{name}` is an MCP tool; call it as mcp.<server>.<tool>(args)");
        }
        call.caller.require_tool(name)?;
        let outcome = session.succeed(name, self.args.unwrap_or_default()).await?;
        let text = outcome.text();
        let (content, details) = (outcome.content, outcome.details);
        Ok(json!({ "content": content, "text": text, "details": details, "isError": false, "source": name }))
    }
}
