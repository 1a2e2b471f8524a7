//! Who is in the project, and how a message or command reaches each of them.

mod control;
mod directory;
mod lifecycle;
mod messages;
mod notices;

pub(crate) use control::{Control, forward, forward_to_host, serve_commands};
pub use directory::DirectoryWatch;
pub(crate) use directory::{directory, find, refresh};
pub(crate) use lifecycle::{Wanted, follow_subscriptions};
pub(crate) use messages::send;
pub(crate) use notices::{Notices, deliver_notices};
