//! The tools of one agent. Whatever goes wrong with a call goes back to the model as that call's result.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use fabric_api::actions::pi::{CORE_TOOLS, Envelope};
use fabric_api::text::{clip, suggest};
use fabric_api::{Result, Spec, bail, catalog, parse};
use fabric_runners::{Content, HostTool, Launch, Recursion, RunEvent, Supervisor, ToolGate};
use fabric_tools::{FileContent, Toolbox};
use rig_core::completion::ToolDefinition;
use rig_core::message::{ToolCall, ToolName, ToolResult, ToolResultContent};
use serde_json::Value;

use crate::conversation::Link;
use crate::history;

const MOST_RESULT_CHARS: usize = 50_000;

struct CoreTool {
    spec: &'static Spec,
    definition: Arc<ToolDefinition>,
    bytes: usize,
}

static CORE: LazyLock<Vec<CoreTool>> = LazyLock::new(|| {
    let core = |spec: &'static Spec| {
        let mut parameters = spec.input_schema().clone();
        parameters
            .as_object_mut()?
            .retain(|keyword, _| !["description", "title", "$schema"].contains(&keyword.as_str()));
        let bytes = spec.input_schema().to_string().len();
        Some(CoreTool { spec, bytes, definition: define(spec.member(), spec.description(), parameters)? })
    };
    CORE_TOOLS.iter().filter_map(|name| core(catalog::find(&format!("pi.{name}"))?)).collect()
});

fn define(name: &str, description: &str, parameters: Value) -> Option<Arc<ToolDefinition>> {
    Some(ToolDefinition::new(ToolName::new(name).ok()?, description, parameters).into())
}

pub fn check_names(names: &[String]) -> Result<()> {
    match names.iter().find(|name| !CORE_TOOLS.contains(&name.as_str())) {
        Some(name) => bail!(Invalid, "the native runner has no tool `{name}`; {}", suggest(name, CORE_TOOLS)),
        None => Ok(()),
    }
}

pub struct Tools {
    /// In one fixed order whatever the allowlist's, since they start the cached prefix.
    core: Vec<&'static CoreTool>,
    host: Option<Arc<dyn HostTool>>,
    gate: Option<Arc<dyn ToolGate>>,
    cwd: PathBuf,
    supervisor: Supervisor,
    link: Arc<Link>,
}

impl Tools {
    pub fn new(launch: &Launch, supervisor: Supervisor, link: Arc<Link>) -> Self {
        let core = CORE.iter().filter(|tool| launch.tools.iter().any(|name| name == tool.spec.member())).collect();
        let host = match &launch.recursion {
            Some(Recursion::InProcess(tool)) => Some(tool.clone()),
            _ => None,
        };
        Self { core, host, gate: launch.gate.clone(), cwd: launch.cwd.clone(), supervisor, link }
    }

    pub fn is_empty(&self) -> bool {
        self.core.is_empty() && self.host.is_none()
    }

    pub fn definitions(&self) -> Vec<Arc<ToolDefinition>> {
        let host =
            self.host.as_ref().and_then(|tool| define(tool.name(), tool.description(), tool.parameters().clone()));
        self.core.iter().map(|tool| tool.definition.clone()).chain(host).collect()
    }

    pub fn definition_bytes(&self) -> usize {
        self.core.iter().map(|tool| tool.bytes).chain(self.host.iter().map(|tool| tool.description().len())).sum()
    }

    /// Runs the calls of one reply at once. None runs if the reply was `cut`, as its arguments may be incomplete.
    pub async fn run(&self, calls: &[ToolCall], cut: bool, max_chars: usize) -> Vec<ToolResult> {
        futures::future::join_all(calls.iter().map(|call| self.report(call, cut, max_chars))).await
    }

    async fn report(&self, call: &ToolCall, cut: bool, max_chars: usize) -> ToolResult {
        let (id, name) = (call.id.to_string(), call.function.name.to_string());
        self.link.emit(RunEvent::ToolStarted { id: id.clone(), name, args: call.function.arguments_value() }).await;
        let outcome = self.perform(call, cut, max_chars).await;
        let is_error = outcome.is_err();
        let Content { text, images } = outcome.unwrap_or_else(|error| error.message.into());
        self.link.emit(RunEvent::ToolEnded { id, output: text.clone(), is_error }).await;
        // Providers refuse an empty text block.
        let text = ToolResultContent::text(if text.trim().is_empty() { "(no output)".into() } else { text });
        let images = images.into_iter().map(|image| ToolResultContent::Image(history::image(image)));
        ToolResult { is_error, ..call.result([text].into_iter().chain(images).collect()) }
    }

    async fn perform(&self, call: &ToolCall, cut: bool, max_chars: usize) -> Result<Content> {
        let name = call.function.name.as_str();
        if cut {
            bail!(Invalid, "this call was not run: your reply was cut off at the output limit; work in smaller steps");
        }
        if let Some(text) = &call.function.invalid_arguments {
            bail!(Invalid, "{name} was not run: its arguments are not a valid JSON object: {}", clip(text, 200));
        }
        if let Some(host) = self.host.as_ref().filter(|tool| tool.name() == name) {
            return host.call(call.function.arguments_value()).await;
        }
        let Some(tool) = self.core.iter().find(|tool| tool.spec.member() == name) else {
            let names = self.core.iter().map(|tool| tool.spec.member()).chain(self.host.iter().map(|tool| tool.name()));
            bail!(Denied, "you have no tool `{name}`; {}", suggest(name, names));
        };
        let arguments = tool.spec.normalize(vec![call.function.arguments_value()])?;
        if let Some(gate) = &self.gate {
            gate.permit(name, &arguments).await?;
        }
        let env = if name == "bash" { self.marked_env()? } else { Vec::new() };
        let toolbox = Toolbox { cwd: self.cwd.clone(), env, max_chars: max_chars.min(MOST_RESULT_CHARS) };
        Ok(match name {
            "read" => match toolbox.read(parse(name, &arguments)?).await? {
                FileContent::Text(text) => text.into(),
                FileContent::Image(image) => {
                    Content { text: format!("An image ({})", image.mime_type), images: vec![image] }
                }
            },
            "grep" => toolbox.grep(parse(name, &arguments)?).await?.into(),
            "find" => toolbox.find(parse(name, &arguments)?).await?.into(),
            "ls" => toolbox.ls(parse(name, &arguments)?).await?.into(),
            "write" => output(toolbox.write(parse(name, &arguments)?).await?),
            "edit" => output(toolbox.edit(parse(name, &arguments)?).await?),
            _ => output(toolbox.bash(parse(name, &arguments)?).await?),
        })
    }

    fn marked_env(&self) -> Result<Vec<(String, String)>> {
        let mut marker = self.link.marker.lock();
        Ok(match &*marker {
            Some(marker) => marker.env(),
            None => marker.insert(self.supervisor.mark()?).env(),
        })
    }
}

/// With `settle`, a failed command's output and exit code are in `error`.
fn output(envelope: Envelope) -> Content {
    envelope.error.unwrap_or(envelope.output).into()
}

#[cfg(test)]
mod tests {
    use rig_core::message::ToolFunction;
    use serde_json::json;

    use super::*;

    struct RefusesAll;

    #[async_trait::async_trait]
    impl ToolGate for RefusesAll {
        async fn permit(&self, tool: &str, arguments: &Value) -> Result<()> {
            bail!(Denied, "no {tool} of {}", arguments["path"])
        }
    }

    #[tokio::test]
    async fn the_gate_sees_canonical_arguments_and_its_refusal_stops_the_call() {
        let dir = tempfile::tempdir().unwrap();
        let (cwd, tools) = (dir.path().into(), vec!["write".into()]);
        let launch = Launch { cwd, tools, gate: Some(Arc::new(RefusesAll)), ..Launch::default() };
        let tools = Tools::new(&launch, Supervisor::new(PathBuf::new(), "test"), Arc::default());
        let write = ToolFunction::new(ToolName::new("write").unwrap(), json!({ "file": "a", "content": "x" }));
        let refusal = tools.perform(&ToolCall::from_wire("1", write), false, 100).await.unwrap_err();
        assert_eq!((refusal.message.as_str(), dir.path().join("a").exists()), ("no write of \"a\"", false));
    }
}
