//! Checks, strips and runs a program in a confined process.
//!
//! - [`Sandbox`] and [`Execution`] live in the host. Everything under `child` runs in the guest process.
//! - A process runs one program at a time, each in a JavaScript runtime of its own.
//! - The guest knows the names of actions, never what they do.

mod child;
mod limits;
mod process;
mod sandbox;
mod vigil;
mod wire;

pub use child::serve;
pub use limits::KEEP_MEMORY;
pub use sandbox::{Execution, GuestEvent, Sandbox};
pub use wire::{Program, Reading, Tick};

/// The first argument with which the executable must call [`serve`].
pub const SUBCOMMAND: &str = "__guest";
