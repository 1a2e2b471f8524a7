//! Dispatch, and everything that an action does.

pub mod worktrees;
