//! Exact replacements in a file's bytes. Matching sees no BOM and only LF; every byte outside a change is kept.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use fabric_api::actions::pi::Replacement;
use fabric_api::{Result, bail};
use memchr::memmem;

const BOM: &str = "\u{feff}";
/// `all` can multiply a small file many times over.
const MAX_ADDED_BYTES: usize = 256 << 20;
/// From this many edits on, one scan for them all beats a scan for each.
const MANY_EDITS: usize = 32;

pub struct Document<'a> {
    bom: &'a [u8],
    body: &'a [u8],
    /// The body with LF for each CRLF.
    pub text: Vec<u8>,
    /// Where `text` has a line feed that was a CRLF.
    crlfs: Vec<usize>,
}

/// A range of a document's `text` and what replaces it.
pub struct Splice {
    pub range: Range<usize>,
    pub new: Vec<u8>,
    edit: usize,
}

impl<'a> Document<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let (bom, body) = bytes.split_at(if bytes.starts_with(BOM.as_bytes()) { BOM.len() } else { 0 });
        let (mut text, mut crlfs, mut copied) = (Vec::with_capacity(body.len()), Vec::new(), 0);
        for at in memmem::find_iter(body, b"\r\n") {
            text.extend_from_slice(&body[copied..at]);
            crlfs.push(text.len());
            copied = at + 1;
        }
        text.extend_from_slice(&body[copied..]);
        Self { bom, body, text, crlfs }
    }

    /// Where the replacements fall, in order. `name` is the file's, for errors.
    pub fn splices(&self, name: &str, replacements: &[Replacement]) -> Result<Vec<Splice>> {
        let (mut splices, mut added) = (Vec::new(), 0usize);
        let unique = self.unique_starts(replacements).unwrap_or_default();
        for (edit, replacement) in replacements.iter().enumerate() {
            let what = if replacements.len() == 1 { "the text".into() } else { format!("edits[{edit}]") };
            let (mut old, mut new) = (self.normalize(&replacement.old_text), self.normalize(&replacement.new_text));
            // A line of a CRLF file that was split at LF keeps its CR, which stands for the line's end.
            if old.ends_with(b"\r") && !self.crlfs.is_empty() && memmem::find(&self.text, &old).is_none() {
                for line in [&mut old, &mut new] {
                    line.pop_if(|last| *last == b'\r');
                    line.push(b'\n');
                }
            }
            let starts = match unique.get(edit) {
                Some(&Some(start)) => vec![start],
                _ => self.locate(&old, replacement.all == Some(true), &format!("{what} in {name}"))?,
            };
            added = added.saturating_add(starts.len().saturating_mul(new.len()));
            if added > MAX_ADDED_BYTES {
                bail!(Invalid, "The edits would add over {} MiB to {name}; use bash", MAX_ADDED_BYTES >> 20);
            }
            splices.extend(starts.iter().map(|&at| Splice { range: at..at + old.len(), new: new.clone(), edit }));
        }
        splices.sort_by_key(|splice| splice.range.start);
        if let Some([a, b]) = splices.array_windows().find(|[a, b]| a.range.end > b.range.start) {
            bail!(Invalid, "edits[{}] and edits[{}] overlap in {name}. Merge them into one edit", a.edit, b.edit);
        }
        if splices.iter().all(|splice| self.text[splice.range.clone()] == splice.new) {
            bail!(Invalid, "No changes made to {name}: the new text is the same as the old");
        }
        Ok(splices)
    }

    /// Text copied from the start of a file may bring its BOM along.
    fn normalize(&self, text: &str) -> Vec<u8> {
        text.strip_prefix(BOM).filter(|_| !self.bom.is_empty()).unwrap_or(text).replace("\r\n", "\n").into()
    }

    /// A shortcut for many edits: where each old text is, if anywhere. It gives up once one occurs twice.
    fn unique_starts(&self, replacements: &[Replacement]) -> Option<Vec<Option<usize>>> {
        if replacements.len() < MANY_EDITS {
            return None;
        }
        let olds = replacements.iter().map(|replacement| self.normalize(&replacement.old_text));
        let finder = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(olds).ok()?;
        let mut starts = vec![None; replacements.len()];
        let mut found = finder.find_overlapping_iter(&self.text);
        found
            .all(|at| !at.is_empty() && starts[at.pattern().as_usize()].replace(at.start()).is_none())
            .then_some(starts)
    }

    fn locate(&self, old: &[u8], all: bool, what: &str) -> Result<Vec<usize>> {
        if old.is_empty() {
            bail!(Invalid, "Cannot replace {what}: oldText must not be empty. Use write to replace a whole file");
        }
        let starts: Vec<usize> = memmem::find_iter(&self.text, old).collect();
        let Some(first) = starts.first() else {
            bail!(NotFound, "Could not find {what}. The old text must match exactly, including all whitespace");
        };
        // From the next byte, since a second occurrence may overlap the first.
        if !all && memmem::find(&self.text[first + 1..], old).is_some() {
            let count = starts.len().max(2);
            bail!(Invalid, "Found {count} occurrences of {what}. Add context to make it unique, or set `all`");
        }
        Ok(starts)
    }

    /// The file's new bytes. A new line ends as the line does that it is put into.
    pub fn apply(&self, splices: &[Splice]) -> Vec<u8> {
        let in_body = |at: usize| at + self.crlfs.partition_point(|&crlf| crlf < at);
        let feeds: Vec<usize> = memchr::memchr_iter(b'\n', &self.text).collect();
        let (mut bytes, mut copied) = (self.bom.to_vec(), 0);
        for splice in splices {
            let (range, new) = self.changed_part(splice);
            let feed = feeds.get(feeds.partition_point(|&feed| feed < range.start)).or(feeds.last());
            let is_crlf = feed.is_some_and(|feed| self.crlfs.binary_search(feed).is_ok());
            bytes.extend_from_slice(&self.body[copied..in_body(range.start)]);
            for &byte in new {
                bytes.extend((is_crlf && byte == b'\n').then_some(b'\r'));
                bytes.push(byte);
            }
            copied = in_body(range.end);
        }
        bytes.extend_from_slice(&self.body[copied..]);
        bytes
    }

    /// Leaves out the context that old and new text share, so that it keeps its own line ends.
    fn changed_part<'s>(&self, splice: &'s Splice) -> (Range<usize>, &'s [u8]) {
        let (old, new) = (&self.text[splice.range.clone()], &splice.new);
        let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
        (splice.range.start + start..splice.range.end - end, &new[start..new.len() - end])
    }
}
