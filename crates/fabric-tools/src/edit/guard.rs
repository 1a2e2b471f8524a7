//! Refuses changes that would lose what their author never saw. They hold for Pi's own tools too.

use std::collections::HashSet;
use std::path::Path;

use fabric_api::actions::pi;
use fabric_api::text::GAP;
use fabric_api::{Result, bail, error};
use memchr::memmem;

use super::file::MAX_EDITED_BYTES;
use crate::Toolbox;
use crate::read::{split_notice, split_partial_read};

const COMPARED_LINES: usize = 100;

impl Toolbox {
    /// Refuses to replace a file with a reading of it that was cut, or that could not hold all its bytes.
    pub fn check_write(&self, pi::Write { path, content }: &pi::Write) -> Result<()> {
        if path.ends_with('/') {
            bail!(Invalid, "{path} names a directory; add the file's name");
        }
        let file = self.resolve(path);
        let is_cut = match split_partial_read(content) {
            Some(_) => file.exists(),
            None => content.contains(" to continue.]") && is_cut_from(content, &file),
        };
        if is_cut {
            bail!(Invalid, "this text is from a read that was cut, so {path} would lose its end; edit it instead");
        }
        if content.contains(GAP) && bytes_of(&file).is_some_and(|old| memmem::find(&old, GAP.as_bytes()).is_none()) {
            bail!(
                Invalid,
                "this text has lost a part at `{}`, which {path} would lose too; edit it instead",
                GAP.trim()
            );
        }
        if content.contains(char::REPLACEMENT_CHARACTER) { self.text_of(path).map(drop) } else { Ok(()) }
    }

    /// For a change that writes back all that was read, in which other bytes would have become U+FFFD.
    pub(super) fn text_of(&self, path: &str) -> Result<Option<String>> {
        bytes_of(&self.resolve(path)).map(String::from_utf8).transpose().map_err(|_| {
            error!(
                Invalid,
                "{path} is not UTF-8, so this would destroy its other characters; change it with sed, or convert it \
                 with iconv first"
            )
        })
    }
}

fn bytes_of(file: &Path) -> Option<Vec<u8>> {
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_EDITED_BYTES)?;
    std::fs::read(file).ok()
}

/// Whether a notice in `content` fits `file`, by the lines before it or by a long file's length. A text may well quote
/// a part of another file, or have quoted it before.
fn is_cut_from(content: &str, file: &Path) -> bool {
    let Some(old) = bytes_of(file) else { return file.is_file() };
    let old = String::from_utf8_lossy_owned(old);
    let (old, new) = (Vec::from_iter(old.lines()), Vec::from_iter(content.lines()));
    let quoted: HashSet<&str> = old.iter().filter_map(|line| notice_in(line)).collect();
    new.iter().enumerate().any(|(at, line)| {
        let Some(notice) = notice_in(line).filter(|notice| !quoted.contains(notice)) else { return false };
        let shown = notice.rsplit('=').next().and_then(number).and_then(|next| old.get(..next.checked_sub(1)?));
        // An empty line comes before the notice.
        let last_lines = new[..at].iter().rev().skip(1).zip(shown.unwrap_or_default().iter().rev());
        last_lines.take(COMPARED_LINES).any(|(new, old)| !new.trim().is_empty() && old.starts_with(new))
            || lines_of_file(notice).is_some_and(|total| total > COMPARED_LINES && total == old.len() + 1)
    })
}

fn notice_in(line: &str) -> Option<&str> {
    Some(split_notice(line)?.0)
}

fn number(text: &str) -> Option<usize> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// From "Showing lines 1-9 of 20 ..." or "11 more lines in file. Use offset=10".
fn lines_of_file(notice: &str) -> Option<usize> {
    match notice.strip_prefix("Showing lines ") {
        Some(range) => number(range.split_once(" of ")?.1),
        None => number(notice)?.checked_add(number(notice.rsplit_once('=')?.1)?)?.checked_sub(1),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::FileContent;
    use crate::testing::{Project, args};

    async fn read(project: &Project, path: &str, limit: Option<usize>) -> String {
        let Ok(FileContent::Text(text)) = project.read(args(json!({"path": path, "limit": limit}))).await else {
            panic!()
        };
        text
    }

    #[tokio::test]
    async fn no_part_of_a_file_replaces_it() {
        let (lines, line) = ("line\n".repeat(9000), "é".repeat(9000));
        let project = Project::new(&[("lines", &lines), ("line", &line)]);
        let write = |path, content| project.write(args(json!({"path": path, "content": content})));
        for (path, limit) in [("lines", None), ("lines", Some(2)), ("line", None)] {
            let part = read(&project, path, limit).await;
            for content in [part.clone(), format!("{part}more"), format!("Title\n{part}\nmore\n")] {
                assert!(write(path, content).await.unwrap_err().message.contains("would lose its end"));
            }
            write("report", "notes\n".repeat(20_000)).await.unwrap();
            write("report", format!("{part}\nwas read.")).await.unwrap();
        }
        assert!(
            write("lines", format!("line\nli{}ne\n", super::GAP)).await.unwrap_err().message.contains("lost a part")
        );
        let kept = ["lines", "line"].map(|path| std::fs::read_to_string(project.resolve(path)).unwrap());
        assert_eq!(kept, [lines, line]);
    }

    #[tokio::test]
    async fn a_file_that_is_not_utf8_is_not_replaced_with_its_reading() {
        let project = Project::new(&[]);
        std::fs::write(project.resolve("a"), b"caf\xe9 old").unwrap();
        let write = |path, content| project.write(args(json!({"path": path, "content": content})));
        let changed = read(&project, "a", None).await.replace("old", "new");
        assert!(write("a", changed).await.unwrap_err().message.contains("not UTF-8"));
        assert!(write("d/", String::new()).await.unwrap_err().message.contains("directory"));
        write("a", "café".into()).await.unwrap();
    }
}
