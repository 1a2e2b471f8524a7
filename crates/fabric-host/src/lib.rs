//! Dispatch, and everything that an action does. A front end makes one [`Host`] and hands it programs and calls.

mod actors;
mod approvals;
mod budgets;
mod caller;
mod checkup;
pub mod config;
mod dispatch;
mod front;
mod guidance;
mod host;
mod journal;
mod memory;
mod mesh;
mod overview;
mod participants;
mod programs;
mod questions;
mod recorder;
mod redact;
mod resident;
mod runs;
mod session_events;
mod switch_model;
mod tools;
mod upkeep;
mod workers;
mod worktrees;

pub use caller::{Caller, Inheritance};
pub use checkup::{Finding, Verdict};
pub use front::{FrontEnd, Session, SessionTool, ToPi, ToolOutcome};
pub use host::{Host, HostOptions, Role, Root};
pub use participants::DirectoryWatch;
pub use programs::{Outcome, Program, ProgramOptions, exec_tool, format_value};
pub use resident::{RESIDENT_SUBCOMMAND, serve_as_resident};
pub use session_events::{Hook, HookCall, Listener, Observer, SessionEvent};
pub use workers::Worker;
