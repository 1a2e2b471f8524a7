//! What a transcript establishes, sorted into sections.

use std::collections::HashMap;

use fabric_api::catalog;
use serde_json::{Map, Value};

use super::{Entry, Section, abridge, layout};

pub const REQUESTS: &str = "What the user asked, oldest first";
const KEEP: &str = "To keep in mind";
const EARLIER: &str = "Earlier summary";
const CHANGED: &str = "Files changed";
const READ: &str = "Files read";
const COMMANDS: &str = "Commands and their outcomes";
const ERRORS: &str = "Errors still open";
const NOTES: &str = "What the assistant said, oldest first";
const NOTICES: &str = "Messages from agents and extensions, oldest first";
const ORDER: [&str; 9] = [REQUESTS, KEEP, EARLIER, CHANGED, READ, COMMANDS, ERRORS, NOTICES, NOTES];
/// Its calls are programs, no two alike, so any that succeeds closes the error of the one before.
const PROGRAM_TOOL: &str = "fabric_exec";

/// A section's claim on the room, when there is not enough for all.
pub fn weight(title: &str) -> usize {
    match title {
        // More than all the others together.
        KEEP => 32,
        REQUESTS => 8,
        READ | ERRORS => 1,
        CHANGED | COMMANDS | NOTICES | NOTES => 2,
        _ => 4,
    }
}

/// Items, oldest first. Where they are keyed, an item's first line is its key and the newest stands.
#[derive(Default)]
struct List {
    items: Vec<Option<String>>,
    places: HashMap<String, usize>,
}

impl List {
    fn remove(&mut self, key: &str) {
        if let Some(place) = self.places.remove(key) {
            self.items[place] = None;
        }
    }
}

struct Facts(Vec<(String, List)>);

impl Facts {
    fn list(&mut self, title: &str) -> &mut List {
        let place = self.0.iter().position(|(known, _)| known == title).unwrap_or_else(|| {
            self.0.push((title.into(), List::default()));
            self.0.len() - 1
        });
        &mut self.0[place].1
    }

    fn add(&mut self, title: &str, item: &str) {
        let (list, item) = (self.list(title), item.trim());
        let Some(first_line) = item.lines().next() else { return };
        let key = if title == KEEP { item } else { first_line };
        if [KEEP, CHANGED, READ, COMMANDS, ERRORS].contains(&title) {
            list.remove(key);
            list.places.insert(key.into(), list.items.len());
        }
        list.items.push(Some(item.into()));
    }

    fn add_outcome(&mut self, tool: &str, subject: &str, text: &str, is_error: bool) {
        let call = format!("{tool} {subject}");
        let (call, is_program) = (call.trim(), tool == PROGRAM_TOOL);
        let failing = if is_program { tool } else { call };
        self.list(ERRORS).remove(failing);
        if is_error {
            self.add(ERRORS, &format!("{failing}\n{}", abridge(text.trim(), 600)));
        }
        match tool {
            "read" | "write" | "edit" if !is_error => self.add(if tool == "read" { READ } else { CHANGED }, subject),
            "read" | "write" | "edit" | "grep" | "find" | "ls" => {}
            _ => {
                // A command ends with its verdict, and a program's value with a bracket.
                let gist = if is_program {
                    abridge(text, 240).split_whitespace().collect::<Vec<_>>().join(" ")
                } else {
                    abridge(text.trim_end().lines().next_back().unwrap_or_default(), 160).into()
                };
                let outcome = if is_error { "failed" } else { "succeeded" };
                let colon = if gist.is_empty() { "" } else { ": " };
                self.add(COMMANDS, &format!("{call}\n{outcome}{colon}{gist}"));
            }
        }
    }
}

/// What a call is about, on one line.
pub fn subject(tool: &str, arguments: &Map<String, Value>) -> String {
    let given = Value::Object(arguments.clone());
    let canonical = catalog::find(&format!("pi.{tool}")).and_then(|spec| spec.normalize(vec![given.clone()]).ok());
    let arguments = canonical.unwrap_or(given);
    let main = ["command", "code", "pattern", "path"].iter().find_map(|key| arguments[key].as_str());
    one_line(&main.map_or_else(|| arguments.to_string(), str::to_owned))
}

fn one_line(subject: &str) -> String {
    abridge(subject, 300).replace(['\n', '\r'], " ")
}

pub fn gather(entries: &[Entry], extra: &[Section]) -> Vec<Section> {
    let mut facts = Facts(ORDER.map(|title| (title.into(), List::default())).into());
    let mut calls = HashMap::new();
    for entry in entries {
        match entry {
            Entry::User(text) => facts.add(REQUESTS, text),
            Entry::Assistant(text) => facts.add(NOTES, &abridge(text.trim(), 1_500)),
            Entry::Call { id, tool, arguments } => _ = calls.insert(id, (tool, arguments)),
            Entry::Result { id, text, is_error } => {
                if let Some((tool, arguments)) = calls.remove(id) {
                    facts.add_outcome(tool, &subject(tool, arguments), text, *is_error);
                }
            }
            Entry::Inner { tool, subject, error } => {
                facts.add_outcome(tool, &one_line(subject), error.unwrap_or_default(), error.is_some());
            }
            Entry::Notice(text) => facts.add(NOTICES, &abridge(text.trim(), 1_500)),
            Entry::Keep(text) => facts.add(KEEP, text),
            Entry::Unread(_) => {}
            Entry::Summary(text) => match layout::read(text) {
                Some(sections) => {
                    sections.iter().for_each(|old| old.items.iter().for_each(|item| facts.add(&old.title, item)))
                }
                None => facts.add(EARLIER, text),
            },
        }
    }
    for section in extra {
        let title = section.title.replace(['\n', '\r'], " ");
        *facts.list(&title) = List::default();
        section.items.iter().for_each(|item| facts.add(&title, item));
    }
    facts
        .0
        .into_iter()
        .map(|(title, list)| Section { title, items: list.items.into_iter().flatten().collect() })
        .collect()
}
