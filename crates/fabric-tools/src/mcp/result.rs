use fabric_api::actions::mcp::McpResult;
use fabric_api::{Result, bail};
use serde_json::Value;

/// What a program gets for a `tools/call` result. One that has `isError` becomes an error.
pub fn result_of(mut whole: Value) -> Result<McpResult> {
    let mut take = |key| whole.get_mut(key).map(Value::take).unwrap_or_default();
    let content = if let Value::Array(blocks) = take("content") { blocks } else { Vec::new() };
    let texts = content.iter().filter(|block| block["type"] == "text").filter_map(|block| block["text"].as_str());
    let result =
        McpResult { text: Vec::from_iter(texts).join("\n"), structured_content: take("structuredContent"), content };
    match (take("isError").as_bool(), &*result.text, &result.structured_content) {
        (Some(true), "", Value::Null) => bail!(Failed, "the MCP tool failed and gave no reason"),
        (Some(true), "", reason) => bail!(Failed, "{reason}"),
        (Some(true), reason, _) => bail!(Failed, "{reason}"),
        _ => Ok(result),
    }
}
