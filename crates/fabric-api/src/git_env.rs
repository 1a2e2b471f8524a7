//! The variables that git sets for its hooks and aliases. They aim every git command below at one checkout.

use std::path::Path;

pub const LOCATIONS: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// What a process in `cwd` must not inherit. They hold only where this process was started: there a review in a
/// hook needs them, while in a worktree they would put an agent's commits on the user's branch.
pub fn wrong_in(cwd: &Path) -> impl Iterator<Item = &'static str> {
    let inherited = LOCATIONS.iter().copied().filter(|name| std::env::var_os(name).is_some());
    inherited.filter(move |_| !std::env::current_dir().is_ok_and(|own| own == cwd))
}
