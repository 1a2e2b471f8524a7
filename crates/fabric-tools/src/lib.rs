//! The file and shell tools, and the MCP client.
//!
//! - A tool's text has the shape of Pi's own, so a program cannot tell which of the two served it.
//! - Dropping a call's future cancels the call.

mod bash;
mod edit;
mod http;
mod listing;
pub mod mcp;
mod process;
mod read;
mod search;
#[cfg(test)]
mod testing;
mod toolbox;

pub use http::http_client;
pub use read::{FileContent, split_cut_read};
pub use toolbox::{Toolbox, resolve};
