//! The core tools. Models spell their arguments in many ways, hence the aliases.

use super::prelude::*;

specs![Read, Grep, Find, Ls, Bash, Write, Edit];

/// The names of the core tools, as agents' allowlists spell them.
pub const CORE_TOOLS: [&str; 7] = ["read", "bash", "edit", "write", "grep", "find", "ls"];

type Aliases = &'static [(&'static str, &'static str)];
const PATH: (&str, &str) = (
    "path",
    "file file_path filePath filepath pathname absolutePath absolute_path fileAbsolutePath target_file targetFile",
);
const PATTERN: (&str, &str) = ("pattern", "query regex search expression");
const LIMIT: (&str, &str) = ("limit", "max");
const OLD_TEXT: (&str, &str) =
    ("oldText", "old from old_string oldString old_str oldStr old_value old_text oldContent old_content");
const NEW_TEXT: (&str, &str) =
    ("newText", "new to replacement new_string newString new_str newStr new_value new_text newContent new_content");

/// Reads a text file, or an image.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Read {
    pub path: String,
    /// The first line to read, counted from 1.
    pub offset: Option<usize>,
    /// The most lines to read.
    pub limit: Option<usize>,
}
action!(Read, "pi.read", Some(Risk::Read), String, {
    const POSITIONAL: &[&str] = &["path"];
    const ALIASES: Aliases = &[PATH, LIMIT, ("offset", "start")];
});

/// Searches file contents and gives `path:line: text` for each match. Files that git ignores are skipped.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Grep {
    /// A regular expression, unless `literal` is set.
    pub pattern: String,
    /// The file or directory to search; the working directory by default.
    pub path: Option<String>,
    /// Searches only files that match, such as `*.ts`.
    pub glob: Option<String>,
    pub ignore_case: Option<bool>,
    pub literal: Option<bool>,
    /// Lines to show around each match.
    pub context: Option<usize>,
    /// The most matches; 100 by default.
    pub limit: Option<usize>,
}
action!(Grep, "pi.grep", Some(Risk::Read), String, {
    const POSITIONAL: &[&str] = &["pattern", "path", "limit"];
    const ALIASES: Aliases = &[
        PATTERN,
        LIMIT,
        ("pattern", "q text"),
        ("context", "ctx"),
        ("ignoreCase", "ic caseInsensitive"),
        ("glob", "globPattern"),
    ];
});

/// Lists the paths that match a glob, one on each line. Files that git ignores are skipped.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Find {
    /// A glob, such as `*.ts` or `src/**/*.json`.
    pub pattern: String,
    /// The directory to search; the working directory by default.
    pub path: Option<String>,
    /// The most paths; 1000 by default.
    pub limit: Option<usize>,
}
action!(Find, "pi.find", Some(Risk::Read), String, {
    const POSITIONAL: &[&str] = &["pattern", "path", "limit"];
    const ALIASES: Aliases = &[PATTERN, LIMIT, ("pattern", "name filename glob globPattern include")];
});

/// Lists a directory, one name on each line. Directories end in a slash.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Ls {
    pub path: Option<String>,
    /// The most names; 500 by default.
    pub limit: Option<usize>,
}
action!(Ls, "pi.ls", Some(Risk::Read), String, {
    const POSITIONAL: &[&str] = &["path"];
    const ALIASES: Aliases = &[PATH, LIMIT, ("path", "dir folder directory directoryPath")];
});

/// Runs a shell command in the working directory. A nonzero exit is an error unless `settle` is set.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Bash {
    pub command: String,
    /// Seconds after which the command is ended.
    pub timeout: Option<f64>,
    /// Gives `{ ok: false, exitCode }` for a nonzero exit instead of throwing.
    pub settle: Option<bool>,
}
action!(Bash, "pi.bash", Some(Risk::Execute), Envelope, {
    const POSITIONAL: &[&str] = &["command"];
    const ALIASES: Aliases = &[("command", "cmd shell cmdline script commandLine"), ("timeout", "timeoutMs")];

    fn adapt(arguments: &mut Map<String, Value>) {
        let millis = arguments.get("timeoutMs").and_then(|ms| ms.as_f64().or_else(|| ms.as_str()?.trim().parse().ok()));
        if let Some(millis) = millis {
            arguments.insert("timeoutMs".into(), (millis / 1000.0).into());
        }
    }
});

/// Creates or replaces a file, and creates its directories.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Write {
    pub path: String,
    pub content: String,
}
action!(Write, "pi.write", Some(Risk::Write), Envelope, {
    const POSITIONAL: &[&str] = &["path", "content"];
    const ALIASES: Aliases = &[PATH, ("content", "contents body text data fileContent")];
});

/// Replaces exact text in a file. Give `oldText` and `newText`, or `edits`. The old text must occur once.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Edit {
    pub path: String,
    pub old_text: Option<String>,
    pub new_text: Option<String>,
    /// Several replacements, each matched against the file as it was. All land, or none.
    pub edits: Option<Vec<Replacement>>,
    /// Replaces every occurrence.
    pub all: Option<bool>,
}
action!(Edit, "pi.edit", Some(Risk::Write), Envelope, {
    const POSITIONAL: &[&str] = &["path", "oldText", "newText"];
    const ALIASES: Aliases = &[PATH, OLD_TEXT, NEW_TEXT];

    fn adapt(arguments: &mut Map<String, Value>) {
        let edits = arguments.get_mut("edits").and_then(Value::as_array_mut).into_iter().flatten();
        for edit in edits.filter_map(Value::as_object_mut) {
            for (key, aliases) in [OLD_TEXT, NEW_TEXT] {
                for alias in aliases.split(' ') {
                    if let Some(value) = edit.shift_remove(alias) {
                        edit.entry(key).or_insert(value);
                    }
                }
            }
        }
    }
});

impl Edit {
    /// The replacements in either form, with `all` resolved.
    pub fn replacements(&self) -> crate::Result<Vec<Replacement>> {
        let mut edits = self.edits.clone().unwrap_or_default();
        match (self.old_text.clone(), self.new_text.clone()) {
            (Some(old_text), Some(new_text)) => edits.push(Replacement { old_text, new_text, all: None }),
            (None, None) if !edits.is_empty() => {}
            _ => crate::bail!(Invalid, "pi.edit: give both `oldText` and `newText`, or a non-empty `edits`"),
        }
        edits.iter_mut().for_each(|edit| edit.all = edit.all.or(self.all));
        Ok(edits)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    pub old_text: String,
    pub new_text: String,
    pub all: Option<bool>,
}

/// What `pi.bash`, `pi.write` and `pi.edit` give. The text is in `output`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    pub ok: bool,
    pub output: String,
    pub details: Value,
    pub exit_code: Option<i32>,
    pub error: Option<String>,
}
