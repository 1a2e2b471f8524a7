//! A session's file, before Pi opens it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use serde_json::Value;

/// Has the session go on in `cwd`. Pi works in the directory that the file's header names, and exits if that is gone.
pub fn prepare(file: &Path, cwd: &Path) -> io::Result<()> {
    let dir = file.parent().unwrap_or(file);
    std::fs::create_dir_all(dir)?;
    let Ok(mut entries) = File::open(file).map(BufReader::new) else { return Ok(()) };
    let (mut first, cwd) = (Vec::new(), cwd.to_string_lossy());
    entries.read_until(b'\n', &mut first)?;
    let mut header: Value = serde_json::from_slice(&first).unwrap_or_default();
    let Some(named) = header.get_mut("cwd").filter(|named| **named != *cwd) else { return Ok(()) };
    *named = cwd.into();
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    writeln!(draft, "{header}")?;
    io::copy(&mut entries, &mut draft)?;
    draft.persist(file)?;
    Ok(())
}
