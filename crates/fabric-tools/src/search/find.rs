use std::fs;

use fabric_api::actions::pi;
use fabric_api::{Result, error};
use globset::GlobBuilder;
use ignore::DirEntry;
use ignore::overrides::Override;
use tokio_util::sync::CancellationToken;

use super::walk::{Amount, Walk, in_turn, shown};
use crate::Toolbox;
use crate::toolbox::cannot;

const DEFAULT_LIMIT: usize = 1000;

impl Toolbox {
    pub async fn find(&self, args: pi::Find) -> Result<String> {
        let tools = self.clone();
        in_turn(move |cancel| tools.find_paths(&args, cancel)).await
    }

    fn find_paths(&self, args: &pi::Find, cancel: &CancellationToken) -> Result<String> {
        let root = &self.resolve(args.path.as_deref().unwrap_or_default());
        fs::read_dir(root).map_err(cannot("search", root))?;
        let pattern = Some(args.pattern.trim_start_matches("./")).filter(|text| !text.is_empty()).unwrap_or("*");
        let glob = GlobBuilder::new(pattern)
            .literal_separator(true)
            .case_insensitive(!pattern.contains(char::is_uppercase))
            .build()
            .map_err(|cause| error!(Invalid, "{cause}; find takes a glob, such as `src/**/*.ts`"))?
            .compile_matcher();
        let is_match = |entry: &DirEntry| match pattern.find('/') {
            None => glob.is_match(entry.file_name()),
            Some(0) => glob.is_match(entry.path()),
            Some(_) => glob.is_match(shown(root, entry.path())),
        };
        let limit = Amount { hits: args.limit.unwrap_or(DEFAULT_LIMIT).max(1), bytes: self.max_bytes() };
        let found = Walk { root, globs: Override::empty(), limit, cancel }.run(|| {
            |entry: &DirEntry| {
                Ok((entry.depth() > 0 && is_match(entry)).then(|| {
                    let slash = if entry.file_type().is_some_and(|kind| kind.is_dir()) { "/" } else { "" };
                    let line = format!("{}{slash}", shown(root, entry.path()).display());
                    (Amount { hits: 1, bytes: line.len() }, line)
                }))
            }
        });
        let notices = found.notices("results");
        let lines: Vec<_> = found.results.into_values().take(limit.hits).map(|(_, line)| line).collect();
        Ok(self.listing(&lines, "No files found matching pattern", notices))
    }
}
