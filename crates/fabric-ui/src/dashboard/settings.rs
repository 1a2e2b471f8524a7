//! The settings screen, which derives from the schema of `fabric.json`.

use std::sync::LazyLock;

use fabric_api::generate::{choices_of, settings_schema};
use fabric_api::text::word;
use fabric_api::{Overview, Runner, SettingsFile, SettingsScope, bail};
use ratatui::text::Line;
use serde_json::{Value, json};

use super::Intent;
use super::commands::{Menu, Step, UNSET};
use super::dialog::Dialog;
use super::rows::Row;
use super::table::label;
use super::thing::{Look, Thing};
use crate::paint::{ACCENT, BOLD, DIM, Lines, PLAIN, WARN, left, paragraph};

pub(super) struct Setting {
    pub path: String,
    schema: Value,
}

static SETTINGS: LazyLock<Vec<Setting>> = LazyLock::new(|| {
    let mut settings = leaves("", &settings_schema());
    settings.sort_by_key(|setting| setting.path.contains('.'));
    settings
});

fn leaves(path: &str, schema: &Value) -> Vec<Setting> {
    match schema["properties"].as_object() {
        Some(keys) => keys.iter().flat_map(|(key, schema)| leaves(&format!("{path}.{key}"), schema)).collect(),
        None => vec![Setting { path: path[1..].into(), schema: schema.clone() }],
    }
}

pub(super) fn rows<'a>() -> Vec<Row<'a>> {
    let section = |setting: &'static Setting| setting.path.split_once('.').map_or("general", |(section, _)| section);
    let settings: Vec<&'static Setting> = SETTINGS.iter().collect();
    let groups = settings.chunk_by(|a, b| section(a) == section(b));
    let things = groups.flat_map(|group| {
        [Thing::Heading(section(group[0]))].into_iter().chain(group.iter().map(|setting| Thing::Setting(setting)))
    });
    things.map(Row::from).collect()
}

pub(super) fn split_list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub(super) fn file(overview: &Overview, scope: SettingsScope) -> Option<&SettingsFile> {
    overview.settings.iter().find(|file| file.scope == scope)
}

impl Setting {
    fn is_list(&self) -> bool {
        self.schema["items"]["type"] == "string"
    }

    /// A value as a person reads and types it.
    fn text(&self, value: &Value) -> String {
        match value.as_array().filter(|_| self.is_list()) {
            Some(names) => names.iter().map(plain).collect::<Vec<_>>().join(", "),
            None => plain(value),
        }
    }

    fn value_in(&self, file: Option<&SettingsFile>) -> Option<String> {
        let value = self.path.split('.').fold(&file?.values, |value, key| &value[key]);
        (!value.is_null()).then(|| self.text(value))
    }

    fn default(&self) -> Option<String> {
        self.schema.get("default").map(|value| self.text(value))
    }

    fn in_effect(&self, overview: &Overview) -> Option<String> {
        let mut counted = overview.settings.iter().rev().filter(|file| !file.ignored);
        counted.find_map(|file| self.value_in(Some(file))).or_else(|| self.default())
    }

    pub fn look(&self, overview: &Overview) -> Look {
        let is_set = overview.settings.iter().any(|file| self.value_in(Some(file)).is_some());
        let (name, state) = (self.path.clone(), self.in_effect(overview).unwrap_or_default());
        Look { glyph: if is_set { "•" } else { " " }, style: ACCENT, name, state, ..Look::default() }
    }

    pub fn description(&self, width: usize) -> Lines {
        let default = self.default().filter(|text| !text.is_empty()).map(|text| format!(" Default: {text}."));
        let about = self.schema["description"].as_str().unwrap_or_default().replace('\n', " ");
        paragraph(format!("{about}{}", default.unwrap_or_default()).trim(), PLAIN, width)
    }

    pub fn commands<'a>(&'static self, menu: &mut Menu<'a>, scope: SettingsScope, overview: &'a Overview) {
        let set = move |value| Intent::Set { scope, path: self.path.clone(), value };
        let own = self.value_in(file(overview, scope));
        if own.is_some() {
            menu.add("d", "unset", move || Step::Do(set(None)));
        }
        if self.path == "prewalk.model" {
            return menu.add("enter", "change", move || {
                let title = format!("{} in the {} file", self.path, word(&scope));
                let dialog = Dialog::text(title, "", move |text| Ok(set((text != UNSET).then(|| text.into()))));
                let choices = own.into_iter().chain([UNSET.into()]).collect();
                Step::Ask(dialog.with_choices(choices, ""), Some(Intent::ListModels(Some(Runner::Pi))))
            });
        }
        menu.ask("enter", "change", move || {
            let current = own.or_else(|| self.in_effect(overview)).unwrap_or_default();
            let choices = choices_of(&self.schema);
            // What is hidden on the screen must not be saved in place of the real value.
            let initial = if choices.is_empty() && !current.contains("[redacted]") { &current } else { "" };
            let dialog = Dialog::text(format!("{} in the {} file", self.path, word(&scope)), initial, move |text| {
                Ok(set(Some(match text.trim() {
                    text if self.is_list() => json!(split_list(text)).to_string(),
                    "" => bail!(Invalid, "type a value; to unset the key, press esc and then d"),
                    text => text.into(),
                })))
            });
            let note = match self.schema["type"].as_str() {
                _ if self.is_list() => "Names with commas between them.",
                Some("array" | "object") => "As JSON.",
                _ => "",
            };
            dialog.with_note(note).with_choices(choices, &current)
        });
    }
}

pub(super) struct Sheet<'a> {
    pub overview: &'a Overview,
    pub scope: SettingsScope,
    pub width: usize,
}

impl Sheet<'_> {
    const SCOPES: [SettingsScope; 2] = [SettingsScope::Global, SettingsScope::Project];

    /// The key's column, and each of the three values'.
    fn widths(&self) -> (usize, usize) {
        let key = (self.width * 9 / 20).min(40);
        (key, (self.width - key) / 3)
    }

    pub fn headings(&self) -> Line<'static> {
        let (key, value) = self.widths();
        let scopes = Self::SCOPES.map(|scope| match scope == self.scope {
            true => left(&format!("[{}]", word(&scope)), value, BOLD.patch(ACCENT)),
            false => left(&word(&scope), value, DIM),
        });
        [left("  key", key, DIM), left("in effect", value, DIM)].into_iter().chain(scopes).collect()
    }

    pub fn line(&self, row: &Row, look: &Look) -> Line<'static> {
        let (key, value) = self.widths();
        let mut spans = label("", look, key);
        if let Thing::Setting(setting) = row.thing {
            let cell = |text: &str, style| [left(text, value.saturating_sub(1), style), " ".into()];
            spans.extend(cell(&look.state, PLAIN));
            for file in Self::SCOPES.map(|scope| file(self.overview, scope)) {
                let style = if file.is_some_and(|file| file.ignored) { WARN } else { ACCENT };
                spans.extend(setting.value_in(file).map_or_else(|| cell("·", DIM), |text| cell(&text, style)));
            }
        }
        spans.into()
    }
}
