//! How a program's outcome is written for a model or a person.

use std::io::Write;

use fabric_api::text::{head, tail};
use fabric_api::{Image, ProgramStatus, Report, Result, ResultFormat, bail};
use fabric_runners::Content;
use serde_json::{Value, json};

use super::Program;
use crate::Host;
use crate::config::Project;

const MAX_IMAGES: usize = 64;

pub struct Outcome {
    pub report: Report,
    /// Whether it was refused before anything ran.
    pub refused: bool,
    pub printed: Vec<String>,
    pub format: ResultFormat,
    pub(super) images: Vec<Image>,
}

pub fn format_value(value: &Value, format: ResultFormat) -> String {
    match (value, format) {
        (Value::String(text), _) => text.clone(),
        (_, ResultFormat::Text) if value["text"].is_string() => format_value(&value["text"], format),
        (_, ResultFormat::Json | ResultFormat::Text) => format!("{value:#}"),
        (_, ResultFormat::Auto | ResultFormat::Yaml) => match serde_saphyr::to_string(value) {
            Ok(yaml) => yaml.strip_suffix('\n').unwrap_or(&yaml).into(),
            Err(_) => format!("{value:#}"),
        },
    }
}

fn image_mark(number: usize) -> String {
    format!("[image {number}]")
}

pub(crate) fn is_image_mark(result: &serde_json::value::RawValue) -> bool {
    result.get().starts_with("\"[image ")
}

impl Program {
    /// Keeps an image, and gives the text that stands for it in the program.
    pub(crate) fn keep_image(&self, image: Image) -> Result<String> {
        let images = &mut self.state.lock().images;
        if images.len() == MAX_IMAGES {
            bail!(Invalid, "a program reads at most {MAX_IMAGES} images; read the rest in another");
        }
        images.push(image);
        Ok(format!("{} Return or print this text to see the image.", image_mark(images.len())))
    }
}

impl Outcome {
    /// The result of `fabric_exec`: the printed lines, then the value or the error, with the images that they mention.
    pub fn for_model(self, host: &Host) -> Content {
        let Self { report, mut printed, format, images, .. } = self;
        let note =
            "It runs in the background, and you are told when it ends. agents.status, wait, log and stop take its id.";
        let detached = || json!({ "id": report.id, "status": report.status, "note": note });
        let value = (report.status == ProgramStatus::Running).then(detached).or(report.value);
        printed.extend(report.error.or_else(|| value.map(|value| format_value(&value, format))));
        let whole = if printed.is_empty() { "(the program returned nothing)".into() } else { printed.join("\n") };
        let mentioned = images.into_iter().zip(1..).filter(|(_, number)| whole.contains(&image_mark(*number)));
        let images = mentioned.map(|(image, _)| image).collect();
        let max = host.settings().unwrap_or_default().executor.max_output_chars;
        if whole.len() <= max || whole.encode_utf16().count() <= max {
            return Content { text: whole, images };
        }
        let file = host.config.project().outputs_dir().join(format!("{}.txt", fabric_api::new_id()));
        let notice = match Project::append_private(&file).and_then(|mut kept| kept.write_all(whole.as_bytes())) {
            Ok(()) => format!("\n[… cut; the whole output is in {} …]\n", file.display()),
            Err(fault) => format!("\n[… cut; the whole output could not be kept: {fault} …]\n"),
        };
        Content { text: cut_middle(&whole, max, &notice), images }
    }
}

/// At most `max` UTF-16 units, as a JavaScript client counts them.
fn cut_middle(text: &str, max: usize, notice: &str) -> String {
    let room = max.saturating_sub(notice.chars().count()) / 2;
    let excess = |part: &str| part.encode_utf16().count().saturating_sub(room);
    let start = head(text, room - excess(head(text, room)).min(room / 2 + room % 2));
    let end = tail(text, room - excess(tail(text, room)).min(room / 2 + room % 2));
    format!("{start}{notice}{end}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_is_never_encoded() {
        for format in [ResultFormat::Auto, ResultFormat::Json, ResultFormat::Text] {
            assert_eq!(format_value(&json!("a: \"b\"\n"), format), "a: \"b\"\n");
        }
    }

    #[test]
    fn each_format_writes_a_structure_its_own_way() {
        let value = json!({ "text": "true", "n": [1] });
        assert_eq!(format_value(&value, ResultFormat::Text), "true");
        assert_eq!(format_value(&value, ResultFormat::Auto), "text: \"true\"\n\"n\":\n- 1");
        assert_eq!(serde_json::from_str::<Value>(&format_value(&value, ResultFormat::Json)).unwrap(), value);
    }

    #[test]
    fn long_output_keeps_both_ends_within_the_cap() {
        assert_eq!(cut_middle("abcdefghij", 7, "…"), "abc…hij");
        assert_eq!(cut_middle(&"😀".repeat(20), 9, "…"), "😀😀…😀😀");
    }
}
