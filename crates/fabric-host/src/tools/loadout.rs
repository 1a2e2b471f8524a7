//! What Main's model sees of a Pi session's tools: which are hidden, and how programs reach them.

use fabric_api::actions::pi::CORE_TOOLS;
use fabric_api::actions::tools::ActionInfo;
use fabric_api::pi_wire::{Preparation, ToolList};
use fabric_api::settings::Settings;
use fabric_api::text::clip;
use fabric_tools::mcp::property_name;
use serde_json::Value;

use super::mcp::split;
use super::session::MCP_PREFIX;
use crate::{Host, SessionTool, exec_tool};

/// Pi leaves these inactive, and only an active tool can be called.
const SEARCH_TOOLS: [&str; 3] = ["grep", "find", "ls"];
/// Pi's own ways to reach other tools. They would lead round Fabric's approvals.
const REACHING_TOOLS: [&str; 2] = ["codemode", "tool_search"];
const MAX_LISTING_CHARS: usize = 6000;

/// A tool's reference, parameters and description.
type Listed<'a> = (String, &'a Value, &'a str);

impl Host {
    /// Holds programs and children to the tools that the session itself may use.
    /// `flagged` is whether Pi was started with a limit.
    pub fn adopt_tool_limit(&self, tools: &[SessionTool], flagged: bool) {
        let usable = |tool: &&SessionTool| tool.is_callable() || is_dormant(tool, tools);
        let names: Vec<String> = tools.iter().filter(usable).map(|tool| tool.name.clone()).collect();
        let is_limited = flagged || CORE_TOOLS.iter().any(|core| !names.iter().any(|name| name == core));
        self.limit_tools(is_limited.then_some(names));
        self.actors.retry();
    }

    /// What a session with these tools is to show `model`. It is the same while they and the settings are.
    pub fn preparation(&self, ToolList { tools, pending }: &ToolList, model: Option<&str>) -> Preparation {
        let guidance = model.and_then(|model| self.main_guidance(model));
        if !tools.iter().any(|tool| tool.name == exec_tool::NAME && tool.active) {
            return Preparation { guidance, ..Preparation::default() };
        }
        let settings = self.settings().unwrap_or_default();
        let (mut servers, mut remembered) = (Vec::new(), Vec::new());
        for (name, actions) in self.configured_servers() {
            match actions.filter(|actions| !actions.is_empty()) {
                Some(actions) => remembered.extend(actions),
                None => servers.push(name),
            }
        }
        servers.extend(pending.iter().filter_map(|namespace| Some(namespace.strip_prefix(MCP_PREFIX)?.to_owned())));
        let mut section = section(&settings, tools, &remembered, &servers);
        // Pi lists its servers in a section of its own, after ours, as if codemode were still there.
        let has_pi_servers = !pending.is_empty() || tools.iter().any(|tool| split(tool).is_some());
        if let Some(section) = section.as_mut().filter(|_| has_pi_servers && settings.full_code_mode) {
            section
                .push_str("\n\nIn place of codemode, call a tool of mcp__NAME in a program, as mcp.NAME.tool(args).");
        }
        Preparation { section, guidance, ..hiding(&settings, tools) }
    }
}

/// Whether it is a search tool that is off only because that is Pi's default.
fn is_dormant(tool: &SessionTool, tools: &[SessionTool]) -> bool {
    SEARCH_TOOLS.contains(&tool.name.as_str()) && tools.iter().any(|tool| tool.name == "read" && tool.active)
}

fn hiding(settings: &Settings, tools: &[SessionTool]) -> Preparation {
    let mut preparation = Preparation::default();
    if !settings.full_code_mode {
        return preparation;
    }
    let Preparation { hidden, hides_others, active, .. } = &mut preparation;
    *hides_others = settings.capture.hide_from_model;
    hidden.extend(CORE_TOOLS.iter().map(|name| ((*name).into(), true)));
    // No program can call a tool that is for the model only.
    hidden.extend(tools.iter().filter(|tool| tool.exposure == "model-only").map(|tool| (tool.name.clone(), false)));
    hidden.extend(REACHING_TOOLS.map(|name| (name.into(), true)));
    hidden.extend(settings.capture.keep_visible.iter().map(|name| (name.clone(), false)));
    active.extend(tools.iter().filter(|tool| is_dormant(tool, tools)).map(|tool| (tool.name.clone(), true)));
    active.extend(REACHING_TOOLS.into_iter().filter(|name| hidden[*name]).map(|name| (name.into(), false)));
    preparation
}

fn section(
    settings: &Settings,
    tools: &[SessionTool],
    remembered: &[ActionInfo],
    servers: &[String],
) -> Option<String> {
    let reference = |tool: &SessionTool| match split(tool) {
        Some((server, name)) => {
            settings.mcp.enabled.then(|| format!("mcp.{}.{}", property_name(server), property_name(name)))
        }
        None => settings.full_code_mode.then(|| format!("extensions.{}", property_name(&tool.name))),
    };
    let added = tools.iter().filter(|tool| tool.is_callable() && !CORE_TOOLS.contains(&tool.name.as_str()));
    let added = added.filter_map(|tool| Some((reference(tool)?, &tool.parameters, &*tool.description)));
    let remembered = remembered.iter().map(|tool| (tool.reference.clone(), &tool.input_schema, &*tool.description));
    let mut added: Vec<Listed> = added.chain(remembered).collect();
    added.sort_by(|a, b| a.0.cmp(&b.0));

    let mut parts = Vec::new();
    if !settings.full_code_mode {
        parts.push("In this session, programs have no pi.* and no extensions.*. Call those tools directly.".into());
    }
    if !added.is_empty() {
        parts.push(format!("fabric_exec programs can also call:\n{}", listing(&added)));
    }
    if !servers.is_empty() {
        let servers = servers.iter().map(|name| property_name(name)).collect::<Vec<_>>().join(", ");
        parts.push(format!("MCP servers, whose tools tools.list({{ namespace: server }}) gives: {servers}"));
    }
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}

/// As much of each tool as fits: its signature and purpose, its signature, or its name.
fn listing(tools: &[Listed]) -> String {
    let lines = |line: &dyn Fn(&Listed) -> String| tools.iter().map(line).collect::<Vec<_>>().join("\n");
    let described =
        lines(&|(reference, schema, text)| format!("{reference}({}): {}", signature(schema), purpose(text)));
    let signatures = lines(&|(reference, schema, _)| format!("{reference}({})", signature(schema)));
    [described, signatures].into_iter().find(|text| text.len() <= MAX_LISTING_CHARS).unwrap_or_else(|| {
        let names = lines(&|(reference, ..)| reference.clone());
        format!("{}\ntools.search(\"words\") finds these with their parameters.", clip(&names, MAX_LISTING_CHARS))
    })
}

fn signature(schema: &Value) -> String {
    let required = schema["required"].as_array();
    let parameter = |(key, schema): (&String, &Value)| {
        let mark = if required.is_some_and(|keys| keys.iter().any(|required| required == key)) { "" } else { "?" };
        let choices = schema["enum"].as_array().filter(|choices| choices.len() <= 8);
        let choices = choices.map(|choices| choices.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | "));
        let kind = choices.or(schema["type"].as_str().map(str::to_owned));
        format!("{key}{mark}{}", kind.map(|kind| format!(": {kind}")).unwrap_or_default())
    };
    let parameters: Vec<String> = schema["properties"].as_object().into_iter().flatten().map(parameter).collect();
    format!("{{{}}}", parameters.join(", "))
}

fn purpose(description: &str) -> String {
    let first_line = description.trim().lines().next().unwrap_or_default();
    clip(first_line.split(". ").next().unwrap_or_default(), 120).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tool(name: &str, exposure: &str) -> SessionTool {
        let properties = json!({ "to": { "enum": ["a", "b"] }, "dry": { "type": "boolean" } });
        let (parameters, description) = (json!({ "properties": properties, "required": ["to"] }), "Ships. Slowly.");
        SessionTool {
            name: name.into(),
            description: description.into(),
            parameters,
            exposure: exposure.into(),
            active: true,
        }
    }

    #[test]
    fn the_section_is_the_same_in_whatever_order_tools_arrive() {
        let mut tools = [tool("mcp__my-db__query", "codemode"), tool("read", "direct"), tool("ship-it", "direct")];
        let expected = "fabric_exec programs can also call:\n\
            extensions.ship_it({to: \"a\" | \"b\", dry?: boolean}): Ships\n\
            mcp.my_db.query({to: \"a\" | \"b\", dry?: boolean}): Ships";
        assert_eq!(section(&Settings::default(), &tools, &[], &[]).unwrap(), expected);
        tools.reverse();
        assert_eq!(section(&Settings::default(), &tools, &[], &[]).unwrap(), expected);
    }

    #[test]
    fn the_section_stays_short_with_a_thousand_tools() {
        let tools: Vec<_> = (0..1000).map(|i| tool(&format!("tool{i}"), "direct")).collect();
        assert!(section(&Settings::default(), &tools, &[], &[]).unwrap().len() < MAX_LISTING_CHARS + 200);
    }

    #[test]
    fn a_tool_that_no_program_can_call_stays_with_the_model() {
        let tools = [tool("ask_user", "model-only"), tool("codemode", "model-only")];
        let Preparation { hidden, hides_others, .. } = hiding(&Settings::default(), &tools);
        assert_eq!((hidden["ask_user"], hidden["codemode"], hidden["bash"], hides_others), (false, true, true, true));
    }
}
