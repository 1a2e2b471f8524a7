//! Pi, Claude Code and Veda behind one conversation interface.

mod allowlist;
mod blocks;
mod claude;
mod conversation;
mod failure;
#[cfg(test)]
mod fuzz;
mod lines;
mod memo;
mod pi;
mod pipe;
mod process;
mod supervisor;
pub mod transport;
mod veda;

pub use claude::{Claude, STRUCTURED_OUTPUT, claude_transcript};
pub use conversation::*;
pub use lines::parse as parse_javascript_json;
pub use pi::Pi;
pub use supervisor::{CHILD_VARIABLE, Marker, REAPER_SUBCOMMAND, Supervisor, reap, unmark};
pub use veda::Veda;

/// Whether `binary` is an executable's path, or its name on `PATH`. Starts no process.
pub fn is_installed(binary: impl AsRef<std::ffi::OsStr>) -> bool {
    which::which(binary).is_ok()
}
