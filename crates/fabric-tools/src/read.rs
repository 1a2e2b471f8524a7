//! `read`: a range of a text file's lines, or an image. Memory is bounded by the result, not by the file.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use base64::prelude::*;
use fabric_api::actions::pi;
use fabric_api::text::head;
use fabric_api::{Image, Result, bail};
use tokio_util::sync::CancellationToken;

use crate::Toolbox;
use crate::toolbox::{Cancellable, blocking, cannot, require_file};

/// Five MiB as base64, the most that Anthropic's API takes.
const MAX_IMAGE_BYTES: u64 = 5 * 1024 * 1024 / 4 * 3;
/// A larger file is not scanned to its end just to count its lines for a notice.
const MAX_COUNTED_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub enum FileContent {
    Text(String),
    Image(Image),
}

/// The notice that a file goes on, this tool's or Pi's, if `line` starts with one; and the rest of the line.
pub(crate) fn split_notice(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix('[')?.split_once(" to continue.]").filter(|(notice, _)| notice.contains(" offset="))
}

/// If `text` ends with such a notice: its lines, and that notice.
pub(crate) fn split_partial_read(text: &str) -> Option<(&str, &str)> {
    let (lines, last) = text.trim_end().rsplit_once('\n')?;
    let (notice, "") = split_notice(last)? else { return None };
    Some((lines.strip_suffix('\n')?, notice))
}

/// If `text` was cut for its size: its lines, and the offset of the next.
pub fn split_cut_read(text: &str) -> Option<(&str, usize)> {
    let (lines, notice) = split_partial_read(text)?;
    Some((lines, notice.strip_prefix("Showing lines ")?.split_once(". Use offset=")?.1.parse().ok()?))
}

impl Toolbox {
    pub async fn read(&self, args: pi::Read) -> Result<FileContent> {
        let tools = self.clone();
        blocking(move |cancel| tools.read_file(&tools.resolve(&args.path), &args, cancel)).await
    }

    fn read_file(&self, path: &Path, args: &pi::Read, cancel: &CancellationToken) -> Result<FileContent> {
        let failed = cannot("read", path);
        let metadata = fs::metadata(path).map_err(failed)?;
        require_file(path, &metadata)?;
        let (name, size) = (path.display(), metadata.len());
        let mut file = BufReader::with_capacity(BUFFER_BYTES, Cancellable(File::open(path).map_err(failed)?, cancel));
        let start = file.fill_buf().map_err(failed)?;
        if let Some(mime_type) = image_type(start) {
            if size > MAX_IMAGE_BYTES {
                bail!(Invalid, "{name} is an image of {size} bytes, over the limit of {MAX_IMAGE_BYTES}; shrink it");
            }
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).map_err(failed)?;
            return Ok(FileContent::Image(Image { data: BASE64_STANDARD.encode(bytes), mime_type: mime_type.into() }));
        }
        if start.contains(&0) {
            bail!(Invalid, "{name} is a binary file ({size} bytes), not UTF-8 text; inspect or convert it with bash");
        }
        let first = args.offset.unwrap_or(1).max(1);
        let skipped = skip_lines(&mut file, first - 1).map_err(failed)?;
        if skipped < first - 1 {
            bail!(Invalid, "Offset {first} is beyond end of file {name} ({} lines total)", skipped + 1);
        }
        let limit = args.limit.unwrap_or(usize::MAX);
        self.read_lines(file, first, limit, size <= MAX_COUNTED_BYTES).map(FileContent::Text).map_err(failed)
    }

    /// As in Pi, lines are what lies between line feeds, so a final line feed starts one more.
    fn read_lines(&self, mut file: impl BufRead, first: usize, limit: usize, count_rest: bool) -> io::Result<String> {
        let (mut bytes, mut feeds) = (Vec::new(), 0);
        let mut wanted = file.by_ref().take((self.max_bytes() as u64).saturating_add(1));
        while feeds < limit && wanted.read_until(b'\n', &mut bytes)? > 0 && bytes.ends_with(b"\n") {
            feeds += 1;
        }
        let text = String::from_utf8_lossy(&bytes);
        if feeds < limit && text.chars().count() <= self.max_chars {
            return Ok(text.into_owned());
        }
        let total = if count_rest { Some(first + feeds + skip_lines(&mut file, usize::MAX)?) } else { None };
        let kept = head(&text, self.room());
        if kept.len() == text.len() {
            let (text, next) = (text.strip_suffix('\n').unwrap_or(&text), first + limit);
            let more = total.map_or("More".into(), |total| format!("{} more", total + 1 - next));
            return Ok(format!("{text}\n\n[{more} lines in file. Use offset={next} to continue.]"));
        }
        let cause = format!("{} character limit", self.max_chars);
        let Some((lines, _)) = kept.rsplit_once('\n') else {
            let rest = format!("Use bash for the rest of it, or offset={} to continue", first + 1);
            return Ok(format!("{kept}\n\n[Showing the start of line {first} ({cause}). {rest}.]"));
        };
        let last = first + lines.matches('\n').count();
        let of = total.map_or(String::new(), |total| format!(" of {total}"));
        Ok(format!("{lines}\n\n[Showing lines {first}-{last}{of} ({cause}). Use offset={} to continue.]", last + 1))
    }
}

/// Passes up to `most` line feeds, and says how many there were.
fn skip_lines(file: &mut impl BufRead, most: usize) -> io::Result<usize> {
    let mut feeds = 0;
    while feeds < most {
        let chunk = file.fill_buf()?;
        if chunk.is_empty() {
            break;
        }
        let found = memchr::memchr_iter(b'\n', chunk).count();
        let wanted = most - feeds;
        let last = (found >= wanted).then(|| memchr::memchr_iter(b'\n', chunk).nth(wanted - 1)).flatten();
        let passed = last.map_or(chunk.len(), |at| at + 1);
        feeds += found.min(wanted);
        file.consume(passed);
    }
    Ok(feeds)
}

fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{Project, args};

    async fn read(project: &Project, arguments: Value) -> String {
        match project.read(args(arguments)).await {
            Ok(FileContent::Text(text)) => text,
            Ok(FileContent::Image(image)) => format!("{} {}", image.mime_type, image.data),
            Err(error) => format!("error: {error}"),
        }
    }

    #[tokio::test]
    async fn gives_the_lines_asked_for() {
        let project = Project::new(&[("a", "one\r\ntwo\nthree\n"), ("empty", "")]);
        assert_eq!(read(&project, json!({"path": "a"})).await, "one\r\ntwo\nthree\n");
        assert_eq!(read(&project, json!({"path": "a", "offset": 3, "limit": 9})).await, "three\n");
        assert_eq!(read(&project, json!({"path": "empty"})).await, "");
        let part = read(&project, json!({"path": "a", "offset": 2, "limit": 1})).await;
        assert_eq!(part, "two\n\n[2 more lines in file. Use offset=3 to continue.]");
        assert!(read(&project, json!({"path": "a", "offset": 5})).await.ends_with("(4 lines total)"));
    }

    #[tokio::test]
    async fn following_the_notices_gives_the_whole_of_a_long_file() {
        let whole: String = (0..30_000).map(|number| format!("é{number}\n")).collect();
        let project = Project::new(&[("a", &whole), ("line", &"é".repeat(9000))]);
        let (mut offset, mut seen) = (1, String::new());
        loop {
            let page = read(&project, json!({"path": "a", "offset": offset})).await;
            assert!(page.chars().count() <= project.max_chars);
            let Some((text, notice)) = page.split_once("\n[") else { break assert_eq!(seen + &page, whole) };
            assert!(notice.contains(" of 30001 "), "{notice}");
            offset = notice.split(['=', ' ']).nth_back(2).unwrap().parse().unwrap();
            seen += text;
        }
        assert!(read(&project, json!({"path": "line"})).await.contains("é\n\n[Showing the start of line 1"));
    }

    #[tokio::test]
    async fn reads_only_the_start_of_a_huge_file() {
        let project = Project::new(&[("a", &"line\n".repeat(BUFFER_BYTES))]);
        File::options().write(true).open(project.resolve("a")).unwrap().set_len(1 << 40).unwrap();
        let text = read(&project, json!({"path": "a", "limit": 1})).await;
        assert_eq!(text, "line\n\n[More lines in file. Use offset=2 to continue.]");
    }

    #[tokio::test]
    async fn gives_images_and_refuses_what_is_not_text() {
        let big = format!("GIF89a{}", "x".repeat(MAX_IMAGE_BYTES as usize));
        let project = Project::new(&[("picture", "GIF89a"), ("big", &big), ("d/binary", "a\0b")]);
        project.make_fifo("fifo");
        assert_eq!(read(&project, json!({"path": "picture"})).await, "image/gif R0lGODlh");
        for (path, cause) in [
            ("big", "over the limit"),
            ("d/binary", "binary file"),
            ("d", "directory"),
            ("fifo", "pipe"),
            ("no", "not found"),
        ] {
            let text = read(&project, json!({"path": path})).await;
            assert!(text.starts_with("error") && text.contains(cause) && text.contains(path), "{text}");
        }
    }
}
