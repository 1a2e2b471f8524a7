//! Keeps the best matches of a query while transcripts stream past. Only lines that hold one of its words are parsed.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::SystemTime;

use fabric_api::actions::memory::Memory;
use fabric_api::text::{clip, tail};
use fabric_api::{Result, bail, error};
use regex::{Regex, RegexSet};
use serde_json::Value;

use crate::redact::redact;

const MAX_QUERY_CHARS: usize = 1000;
const SHOWN_CHARS: usize = 2000;
const LEAD_IN_CHARS: usize = 400;

/// Longer words are rarer, so they count for more. Among equals the newest wins.
type Rank = (usize, SystemTime, u64);

pub(super) struct Search {
    any_word: Regex,
    /// Each word, then the whole phrase.
    parts: RegexSet,
    weights: Vec<usize>,
    limit: usize,
    found: Vec<(Rank, Memory)>,
}

impl Search {
    pub fn new(query: &str, limit: usize) -> Result<Self> {
        let words: Vec<&str> = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        if words.is_empty() || query.chars().count() > MAX_QUERY_CHARS {
            bail!(Invalid, "memory.recall: `query` needs a word, and at most {MAX_QUERY_CHARS} characters");
        }
        let mut distinct = Vec::from_iter(words.iter().map(|word| word.to_lowercase()).collect::<BTreeSet<_>>());
        let too_long = |fault| error!(Invalid, "memory.recall: `query` is too long: {fault}");
        let any_word = Regex::new(&format!("(?i){}", distinct.join("|"))).map_err(too_long)?;
        let mut weights: Vec<usize> = distinct.iter().map(String::len).collect();
        weights.push(weights.iter().sum());
        distinct.push(words.join("[[:punct:][:space:]]+"));
        let parts = RegexSet::new(distinct.iter().map(|part| format!("(?i){part}"))).map_err(too_long)?;
        Ok(Self { any_word, parts, weights, limit, found: Vec::new() })
    }

    pub fn scan(&mut self, session: &str, file: &Path) -> std::io::Result<()> {
        let file = File::open(file)?;
        let (modified, mut offset) = (file.metadata()?.modified()?, 0);
        for line in BufReader::new(file).split(b'\n') {
            let line = line?;
            self.consider(session, &String::from_utf8_lossy(&line), modified, offset);
            offset += line.len() as u64 + 1;
        }
        Ok(())
    }

    fn consider(&mut self, session: &str, line: &str, modified: SystemTime, offset: u64) -> Option<()> {
        self.any_word.find(line)?;
        let entry: Value = serde_json::from_str(line).ok()?;
        let (role, text) = message(&entry)?;
        let first_match = self.any_word.find(&text)?.start();
        let rank = (self.parts.matches(&text).iter().map(|part| self.weights[part]).sum(), modified, offset);
        let place = self.found.binary_search_by_key(&Reverse(rank), |(rank, _)| Reverse(*rank)).unwrap_or_else(|at| at);
        if place < self.limit {
            let start = first_match - tail(&text[..first_match], LEAD_IN_CHARS).len();
            let text = clip(&redact(&text[start..]), SHOWN_CHARS).into();
            // Only the entries of Pi's sessions have ids of their own.
            let entry_id =
                entry["id"].as_str().filter(|_| entry.get("at").is_none()).map_or(offset.to_string(), String::from);
            self.found.insert(place, (rank, Memory { session: session.into(), entry_id, role: role.into(), text }));
            self.found.truncate(self.limit);
        }
        Some(())
    }

    pub fn best(self) -> Vec<Memory> {
        self.found.into_iter().map(|(_, memory)| memory).collect()
    }
}

/// The role and the text of an entry of a Pi session or of a log. Tool calls are left out, or a query would find itself.
fn message(entry: &Value) -> Option<(&str, String)> {
    let (role, content) = match entry["type"].as_str()? {
        "message" => (entry["message"]["role"].as_str()?, &entry["message"]["content"]),
        "custom_message" => ("custom", &entry["content"]),
        "compaction" | "branch_summary" => ("summary", &entry["summary"]),
        role @ ("user" | "assistant") => (role, &entry["text"]),
        "tool_result" => ("toolResult", &entry["output"]),
        _ => return None,
    };
    let blocks = content.as_array().into_iter().flatten().map(|block| &block["text"]).chain([content]);
    Some((role, blocks.filter_map(Value::as_str).collect::<Vec<_>>().join("\n")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_phrase_beats_its_words_and_a_long_message_shows_its_match() {
        let said = |id: &str, text: &str| json!({ "type": "message", "id": id, "message": { "role": "user", "content": [{ "type": "text", "text": text }] } });
        let lines = [
            said("phrase", &format!("{} the Token-Guard expires", "é".repeat(9000))),
            said("words", "guard the token"),
            said("one", "a token"),
            json!({ "type": "tool_call", "at": 1, "args": { "query": "token guard" } }),
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, lines.map(|line| format!("{line}\n")).concat()).unwrap();
        let mut search = Search::new("token guard", 2).unwrap();
        search.scan("s", file.path()).unwrap();
        let best = search.best();
        assert_eq!(best.iter().map(|memory| &*memory.entry_id).collect::<Vec<_>>(), ["phrase", "words"]);
        assert!(best[0].text.ends_with("the Token-Guard expires"));
    }
}
