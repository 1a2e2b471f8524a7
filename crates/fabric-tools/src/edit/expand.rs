//! `all` for Pi's own edit tool, which takes only edits whose old text is unique.

use std::ops::Range;

use fabric_api::Result;
use fabric_api::actions::pi::Replacement;
use memchr::memmem;

use super::splice::Document;

/// Each edit costs Pi and us a scan of the file, so more than this many become one.
const MAX_SEPARATE_EDITS: usize = 100;

/// Edits without `all` that change `text`, the content of the file `name`, as `replacements` would.
///
/// Each holds only the context that makes it unique, so a parallel edit elsewhere in the file still lands.
pub fn replace_all_as_edits(name: &str, text: &str, replacements: &[Replacement]) -> Result<Vec<Replacement>> {
    let document = Document::new(text.as_bytes());
    let splices = document.splices(name, replacements)?;
    let text = String::from_utf8_lossy(&document.text);
    let mut ranges: Vec<_> = splices.iter().map(|splice| splice.range.clone()).collect();
    if ranges.len() > MAX_SEPARATE_EDITS {
        ranges = Vec::from_iter(ranges.into_iter().reduce(|first, last| first.start..last.end));
    }
    let whole = skeleton(&text);
    let mut windows: Vec<_> = ranges.into_iter().map(|range| widen(&text, &whole, range)).collect();
    windows.sort_by_key(|window| window.start);
    windows.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    let mut splices = splices.iter().peekable();
    let edit = |window: Range<usize>| {
        let (mut new_text, mut copied) = (String::new(), window.start);
        while let Some(splice) = splices.next_if(|splice| splice.range.end <= window.end) {
            new_text += &text[copied..splice.range.start];
            new_text += &String::from_utf8_lossy(&splice.new);
            copied = splice.range.end;
        }
        new_text += &text[copied..window.end];
        Replacement { old_text: text[window].into(), new_text, all: None }
    };
    Ok(windows.into_iter().map(edit).collect())
}

fn widen(text: &str, whole: &[u8], range: Range<usize>) -> Range<usize> {
    let mut margin = 0;
    loop {
        let start = text.floor_char_boundary(range.start.saturating_sub(margin));
        let window = start..text.ceil_char_boundary(range.end + margin);
        let part = skeleton(&text[window.clone()]);
        let is_unique = |first: usize| memmem::find(&whole[first + 1..], &part).is_none();
        if window.len() == text.len() || !part.is_empty() && memmem::find(whole, &part).is_some_and(is_unique) {
            return window;
        }
        margin = margin * 2 + 4;
    }
}

/// Pi counts occurrences with spaces, quotes and dashes made alike. Text that is unique without them is unique to Pi.
fn skeleton(text: &str) -> Vec<u8> {
    text.bytes().filter(|byte| byte.is_ascii_graphic() && !b"'\"-".contains(byte)).collect()
}
