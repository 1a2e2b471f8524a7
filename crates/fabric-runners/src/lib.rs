//! Pi, Claude Code and Veda behind one conversation interface.

mod conversation;

pub use conversation::*;
