use std::fs;

use fabric_api::Result;
use fabric_api::actions::pi;

use crate::Toolbox;
use crate::listing::limit_notice;
use crate::toolbox::{blocking, cannot};

const DEFAULT_LIMIT: usize = 500;

impl Toolbox {
    pub async fn ls(&self, args: pi::Ls) -> Result<String> {
        let tools = self.clone();
        blocking(move |_| {
            let directory = tools.resolve(args.path.as_deref().unwrap_or_default());
            let limit = args.limit.unwrap_or(DEFAULT_LIMIT).max(1);
            let names = fs::read_dir(&directory).and_then(|entries| entries.map(|e| Ok(e?.file_name())).collect());
            let mut names: Vec<_> = names.map_err(cannot("list", &directory))?;
            names.sort_by_cached_key(|name| (name.to_string_lossy().to_lowercase(), name.clone()));
            let slash = |name| if directory.join(name).is_dir() { "/" } else { "" };
            let lines: Vec<_> = names.iter().take(limit).map(|n| format!("{}{}", n.display(), slash(n))).collect();
            let notices = Vec::from_iter((names.len() > limit).then(|| limit_notice(limit, "entries")));
            Ok(tools.listing(&lines, "(empty directory)", notices))
        })
        .await
    }
}
