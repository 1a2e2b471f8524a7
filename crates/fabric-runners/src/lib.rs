//! Pi, Claude Code and Veda behind one conversation interface.

mod blocks;
mod catalog;
mod conversation;
mod failure;
mod lines;
mod pi;
mod process;
mod supervisor;
pub mod transport;

pub use conversation::*;
pub use pi::Pi;
pub use supervisor::{CHILD_VARIABLE, Marker, REAPER_SUBCOMMAND, Supervisor, reap, unmark};

/// Whether `binary` is an executable's path, or its name on `PATH`. Starts no process.
pub fn is_installed(binary: impl AsRef<std::ffi::OsStr>) -> bool {
    which::which(binary).is_ok()
}
