//! Files that the binary carries, so that `cargo install` alone can equip Pi.

use std::path::{Path, PathBuf};

use fabric_api::{Result, bail};

/// Where Pi can load the extension from.
pub fn extension(_agent_dir: &Path) -> Result<PathBuf> {
    bail!(Refused, "a recursive agent needs the native runner")
}
