//! Splits a child's output into JSON records, in bounded memory.

use fabric_api::text::{clip, printable};
use serde::de::DeserializeOwned;

/// The most that one record may take.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

pub struct Lines {
    /// How the lines start that nobody needs. They are neither parsed nor kept.
    ignored: &'static [&'static str],
    buffer: Vec<u8>,
    /// Where the next line starts.
    start: usize,
    /// How far the buffer is known to hold no line end.
    scanned: usize,
    /// How many lines in a row were ignored.
    pub ignored_run: usize,
}

impl Lines {
    pub fn new(ignored: &'static [&'static str]) -> Self {
        Self { ignored, buffer: Vec::new(), start: 0, scanned: 0, ignored_run: 0 }
    }

    /// Where to append more output.
    pub fn space(&mut self) -> &mut Vec<u8> {
        const READ_BYTES: usize = 64 << 10;
        self.buffer.drain(..self.start);
        self.scanned -= std::mem::take(&mut self.start);
        if self.buffer.is_empty() {
            self.buffer.shrink_to(2 * READ_BYTES);
        }
        self.buffer.reserve(READ_BYTES);
        &mut self.buffer
    }

    /// What has not been taken as records.
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// The next whole record, if one is there. An error completes the sentence "The child ...".
    pub fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, String> {
        while let Some(length) = memchr::memchr(b'\n', &self.buffer[self.scanned..]) {
            let line = &self.buffer[self.start..self.scanned + length];
            self.scanned += length + 1;
            self.start = self.scanned;
            if self.ignored_start(line).is_some() {
                self.ignored_run += 1;
            } else if !line.trim_ascii().is_empty() {
                self.ignored_run = 0;
                return parse(line).map(Some);
            }
        }
        if let Some(start) = self.ignored_start(self.rest()) {
            self.buffer.truncate(self.start + start.len());
        }
        self.scanned = self.buffer.len();
        if self.rest().len() > MAX_RECORD_BYTES {
            return Err(format!("printed a line of more than {} MiB", MAX_RECORD_BYTES >> 20));
        }
        Ok(None)
    }

    fn ignored_start(&self, line: &[u8]) -> Option<&'static str> {
        self.ignored.iter().copied().find(|start| line.starts_with(start.as_bytes()))
    }
}

/// Reads JSON that a JavaScript program wrote. An error completes the sentence "The child ...".
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&without_lone_surrogates(json))).map_err(|cause| {
        let start = String::from_utf8_lossy(&json[..json.len().min(1000)]);
        format!("printed something other than its JSON protocol ({cause}): {}", printable(&clip(&start, 200)))
    })
}

/// JavaScript escapes half of a pair when it has cut text inside a character, and JSON parsers refuse that.
fn without_lone_surrogates(json: &[u8]) -> Vec<u8> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (json.to_vec(), 0);
    while let Some(offset) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += 6,
            (Some(0xd800..0xe000), _) => mended[at..at + 6].copy_from_slice(b"\\ufffd"),
            _ => {}
        }
        at += 2;
    }
    mended
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn records_are_the_same_however_the_output_is_cut() {
        let output = "{\"a\":\"x\u{2028}y\"}\r\n\n{\"noise\": not even JSON\n[2]\n";
        for size in 1..output.len() {
            let (mut lines, mut records) = (Lines::new(&["{\"noise\""]), Vec::<Value>::new());
            for piece in output.as_bytes().chunks(size) {
                lines.space().extend(piece);
                records.extend(std::iter::from_fn(|| lines.next().unwrap()));
            }
            assert_eq!(records, [json!({"a": "x\u{2028}y"}), json!([2])]);
        }
    }

    #[test]
    fn an_ignored_line_takes_no_memory() {
        let mut lines = Lines::new(&["{\"noise\""]);
        lines.space().extend([&b"{\"noise\""[..], &[b'x'; 10_000]].concat());
        assert_eq!((lines.next::<Value>(), lines.rest().len()), (Ok(None), 8));
    }

    #[test]
    fn half_a_character_is_replaced() {
        let text: String = parse(br#""\ud83d \ud83d\ude00 \\ud83d \ude00""#).unwrap();
        assert_eq!(text, "\u{fffd} 😀 \\ud83d \u{fffd}");
    }

    #[test]
    fn garbage_is_quoted_as_text() {
        assert!(parse::<Value>(b"\x1b[2Jhello").unwrap_err().ends_with("␛[2Jhello"));
    }
}
