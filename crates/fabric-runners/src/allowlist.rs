//! Puts a child's tools in the words of a runner that has only the core tools, and no Fabric.

use fabric_api::text::suggest;
use fabric_api::{Result, bail};

use crate::Launch;

/// A name for each core tool.
pub type Names = [&'static str; 7];

pub const CORE_TOOLS: Names = ["read", "grep", "find", "ls", "bash", "edit", "write"];

/// The launch's tools under the runner's `names`, separated by commas.
pub fn translate(runner: &str, launch: &Launch, names: Names) -> Result<String> {
    if launch.recursion.is_some() || launch.tools.iter().any(|tool| tool == "fabric_exec") {
        bail!(Invalid, "a {runner} agent cannot be recursive or have fabric_exec; use the pi or native runner");
    }
    let mut translated = Vec::new();
    for tool in &launch.tools {
        let Some(at) = CORE_TOOLS.iter().position(|core| core == tool) else {
            bail!(Invalid, "the {runner} runner has no tool `{tool}`; {}", suggest(tool, CORE_TOOLS))
        };
        if !translated.contains(&names[at]) {
            translated.push(names[at]);
        }
    }
    Ok(translated.join(","))
}
