//! What an edit changed, in the fields that Pi's edit tool gives.

use std::time::Duration;

use fabric_api::text::clip;
use serde_json::{Value, json};
use similar::{ChangeTag, DiffTag, TextDiff};

const CONTEXT_LINES: usize = 4;
/// Past this the diff is still right, but not the shortest.
const SEARCH_TIME: Duration = Duration::from_millis(200);

pub fn details(name: &str, before: &[u8], after: &[u8], max_chars: usize) -> Value {
    let [before, after] = [before, after].map(|bytes| String::from_utf8_lossy(bytes).replace("\r\n", "\n"));
    let diff = TextDiff::configure().timeout(SEARCH_TIME).diff_lines(&before, &after);
    let patch = diff.unified_diff().context_radius(CONTEXT_LINES).header(name, name).to_string();
    let first_changed = diff.ops().iter().find(|op| op.tag() != DiffTag::Equal).map(|op| op.new_range().start + 1);
    let width = diff.old_len().max(diff.new_len()).to_string().len();
    let numbered = |group: Vec<similar::DiffOp>| {
        let lines = group.iter().flat_map(|op| diff.iter_changes(op)).map(|line| {
            let index = if line.tag() == ChangeTag::Insert { line.new_index() } else { line.old_index() };
            format!("{}{:width$} {}", line.tag(), index.unwrap_or_default() + 1, line.value().trim_end_matches('\n'))
        });
        lines.collect::<Vec<_>>().join("\n")
    };
    let groups: Vec<String> = diff.grouped_ops(CONTEXT_LINES).into_iter().map(numbered).collect();
    let shown = groups.join(&format!("\n {:width$} ...\n", ""));
    json!({ "diff": clip(&shown, max_chars), "patch": clip(&patch, max_chars), "firstChangedLine": first_changed })
}
