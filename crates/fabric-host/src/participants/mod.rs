//! Who is in the project, and how a message or command reaches each of them.

mod control;
mod directory;
mod messages;
mod notices;

pub(crate) use control::{Control, forward, serve_commands};
pub(crate) use directory::{directory, find};
pub(crate) use messages::send;
pub(crate) use notices::{Notices, deliver_notices};
