use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;

use fabric_api::actions::pi;
use fabric_api::text::head;
use fabric_api::{Result, error};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use ignore::overrides::{Override, OverrideBuilder};
use tokio_util::sync::CancellationToken;

use super::walk::{Amount, Found, Walk, in_turn, shown};
use crate::Toolbox;
use crate::toolbox::{Cancellable, cannot, require_file};

const DEFAULT_LIMIT: usize = 100;
const MAX_LINE_CHARS: usize = 500;
/// A file with a longer line is skipped, with a notice.
const MAX_LINE_BYTES: usize = 256 << 20;

impl Toolbox {
    pub async fn grep(&self, args: pi::Grep) -> Result<String> {
        let tools = self.clone();
        in_turn(move |cancel| tools.grep_files(&args, cancel)).await
    }

    fn grep_files(&self, args: &pi::Grep, cancel: &CancellationToken) -> Result<String> {
        let root = &self.resolve(args.path.as_deref().unwrap_or_default());
        let metadata = fs::metadata(root).map_err(cannot("search", root))?;
        let mut searcher = SearcherBuilder::new();
        if metadata.is_dir() {
            searcher.binary_detection(BinaryDetection::quit(0));
        } else {
            require_file(root, &metadata)?;
            searcher.binary_detection(BinaryDetection::convert(0));
        }
        let context = args.context.unwrap_or(0).min(u32::MAX as usize);
        searcher.before_context(context).after_context(context).heap_limit(Some(MAX_LINE_BYTES));
        let matcher = matcher(args)?;
        let limit = Amount { hits: args.limit.unwrap_or(DEFAULT_LIMIT).max(1), bytes: self.max_bytes() };
        let found = Walk { root, globs: globs(root, args.glob.as_deref())?, limit, cancel }.run(|| {
            // A clone has its own scratch space and a child token its own lock, so threads contend for neither.
            let (mut searcher, matcher, cancel) = (searcher.build(), matcher.clone(), cancel.child_token());
            move |entry: &DirEntry| {
                if entry.depth() == 0 && entry.path().is_file() || entry.file_type().is_some_and(|t| t.is_file()) {
                    let mut sink = FileLines::new(limit, context);
                    // Buffered, or looking for a BOM would take a system call of its own.
                    let file = BufReader::new(Cancellable(File::open(entry.path())?, &cancel));
                    searcher.search_reader(&matcher, file, &mut sink)?;
                    return Ok((!sink.lines.is_empty()).then_some((sink.amount, sink.lines)));
                }
                Ok(None)
            }
        });
        let mut notices = found.notices("matches");
        let (lines, any_cut) = render(root, &found, limit.hits, context as u64);
        if any_cut {
            notices.push(format!("Some lines truncated to {MAX_LINE_CHARS} chars. Use read tool to see full lines"));
        }
        Ok(self.listing(&lines, "No matches found", notices))
    }
}

fn matcher(args: &pi::Grep) -> Result<RegexMatcher> {
    RegexMatcherBuilder::new()
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .case_insensitive(args.ignore_case == Some(true))
        .fixed_strings(args.literal == Some(true))
        .build(&args.pattern)
        .map_err(|cause| error!(Invalid, "{cause}\nA pattern matches within one line; for plain text set `literal`"))
}

fn globs(root: &Path, glob: Option<&str>) -> Result<Override> {
    let Some(glob) = glob else { return Ok(Override::empty()) };
    let (negation, glob) = glob.strip_prefix('!').map_or(("", glob), |glob| ("!", glob));
    let glob = glob
        .strip_prefix(root.to_string_lossy().trim_end_matches('/'))
        .filter(|rest| rest.starts_with('/'))
        .unwrap_or(glob);
    let glob = format!("{negation}{}", glob.trim_start_matches("./"));
    OverrideBuilder::new(root).add(&glob).and_then(|globs| globs.build()).map_err(|cause| error!(Invalid, "{cause}"))
}

/// The first `limit` matches with their context, and whether any line is cut.
fn render(root: &Path, found: &Found<Vec<Line>>, limit: usize, context: u64) -> (Vec<String>, bool) {
    let (mut rendered, mut any_cut, mut left) = (Vec::new(), false, limit);
    for (path, (_, lines)) in &found.results {
        let (path, mut context_end) = (shown(root, path).display(), 0);
        for Line { number, text, is_match, is_cut } in lines {
            if left == 0 && *number > context_end {
                break;
            }
            let mut mark = '-';
            if *is_match && left > 0 {
                (mark, left, context_end) = (':', left - 1, number + context);
            }
            any_cut |= is_cut;
            rendered.push(format!("{path}{mark}{number}{mark} {text}{}", if *is_cut { "... [truncated]" } else { "" }));
        }
    }
    (rendered, any_cut)
}

struct Line {
    number: u64,
    text: String,
    is_match: bool,
    is_cut: bool,
}

/// Takes one file's lines until they alone exceed the limit.
struct FileLines {
    lines: Vec<Line>,
    amount: Amount,
    limit: Amount,
    context: u64,
    /// The last line of context of the last match within the limit.
    context_end: u64,
}

impl FileLines {
    fn new(limit: Amount, context: usize) -> Self {
        Self { lines: Vec::new(), amount: Amount::default(), limit, context: context as u64, context_end: 0 }
    }

    /// Says whether to go on.
    fn push(&mut self, number: Option<u64>, bytes: &[u8], is_match: bool) -> bool {
        let number = number.unwrap_or_default();
        let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min((MAX_LINE_CHARS + 1) * char::MAX_LEN_UTF8)]);
        let text = head(&start, MAX_LINE_CHARS);
        self.amount = self.amount + Amount { hits: is_match.into(), bytes: text.len() + 1 };
        self.lines.push(Line { number, text: text.into(), is_match, is_cut: text.len() < start.len() });
        if is_match && self.amount.hits <= self.limit.hits {
            self.context_end = number + self.context;
        }
        self.amount.bytes <= self.limit.bytes && (self.amount.hits <= self.limit.hits || number < self.context_end)
    }
}

impl Sink for FileLines {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.push(line.line_number(), line.bytes(), true))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.push(line.line_number(), line.bytes(), false))
    }
}
