//! Leads from a place in the generated JavaScript back to the TypeScript.

use fabric_api::text::clip;

pub const SOURCE_NAME: &str = "program.ts";
pub const SCRIPT_NAME: &str = "program.js";

/// Lines and UTF-16 columns, both from 0.
pub struct Mapping {
    pub generated: (u32, u32),
    pub original: (u32, u32),
}

#[derive(Default)]
pub struct Compiled {
    pub source: String,
    pub body: String,
    /// In the order of the generated code.
    pub mappings: Vec<Mapping>,
}

impl Compiled {
    /// A function expression whose body starts on line 2.
    pub fn script(&self, keyword: &str) -> String {
        // A template or a regular expression can hold a raw NUL, which would end the C string.
        format!("({keyword} () {{\n{}}})", self.body.replace('\0', "\\x00"))
    }

    /// Points the program's frames into its TypeScript, and leaves out the prelude's.
    pub fn translate_stack(&self, stack: &str) -> String {
        let translate = |frame: &str| {
            let Some((before, line, column)) = place(frame, SCRIPT_NAME) else {
                return (!frame.contains("fabric:") && !frame.ends_with("(native)")).then(|| format!("{frame}\n"));
            };
            let (line, column) = self.original(line.checked_sub(2)?, column.saturating_sub(1))?;
            let close = if frame.ends_with(')') { ")" } else { "" };
            Some(format!("{before}{SOURCE_NAME}:{}:{}{close}\n", line + 1, column + 1))
        };
        stack.lines().filter_map(translate).collect()
    }

    /// Adds the innermost line of the program that a stack names, if any.
    pub fn locate(&self, message: &str, stack: &str) -> String {
        match self.translate_stack(stack).lines().find_map(|frame| place(frame, SOURCE_NAME)) {
            Some((_, line, _)) => with_line(message, &self.source, line),
            None => message.into(),
        }
    }

    fn original(&self, line: usize, byte: usize) -> Option<(u32, u32)> {
        let text = self.body.lines().nth(line)?;
        let column = text[..text.floor_char_boundary(byte)].encode_utf16().count();
        let (line, column) = (line as u32, column as u32);
        let after = self.mappings.partition_point(|mapping| mapping.generated <= (line, column));
        let around = &self.mappings[after.saturating_sub(1)..];
        let on_this_line = around.iter().take(2).find(|mapping| mapping.generated.0 == line);
        on_this_line.or(around.first()).map(|mapping| mapping.original)
    }
}

/// Splits `    at f (FILE:3:7)` into the text before the file, the line and the column.
fn place<'a>(frame: &'a str, file: &str) -> Option<(&'a str, usize, usize)> {
    let (before, after) = frame.rsplit_once(file)?;
    let (line, column) = after.strip_prefix(':')?.trim_end_matches(')').split_once(':')?;
    Some((before, line.parse().ok()?, column.parse().ok()?))
}

pub fn with_line(message: &str, source: &str, line: usize) -> String {
    let text = source.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
    let colon = if text.is_empty() { "" } else { ": " };
    format!("{message}\n  at line {line}{colon}{}", clip(text, 160))
}
