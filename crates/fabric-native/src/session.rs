//! The file that keeps a conversation between launches: one JSON record on each line, only ever appended.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use fabric_api::{Error, Result, bail, error};
use rig_core::message::Message;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Record<'a> {
    Message(Cow<'a, Message>),
    /// Stands for all records before it.
    Compaction {
        summary: Cow<'a, str>,
        tail: Cow<'a, [Message]>,
    },
}

pub struct Session {
    path: PathBuf,
    file: File,
    /// Whether the file ends inside a record, after a kill or a full disk.
    torn: bool,
}

impl Session {
    /// Creates the file if it is absent, and hands each whole record to `replay`.
    pub fn open(path: PathBuf, mut replay: impl FnMut(Record<'static>)) -> Result<Self> {
        let failed = |cause| Error::from(cause).context(format_args!("cannot read session {}", path.display()));
        path.parent().map(std::fs::create_dir_all).transpose().map_err(failed)?;
        let file = File::options().read(true).append(true).create(true).mode(0o600).open(&path).map_err(failed)?;
        let (mut reader, mut line, mut torn) = (BufReader::new(&file), Vec::new(), false);
        for number in 1.. {
            line.clear();
            if reader.read_until(b'\n', &mut line).map_err(failed)? == 0 {
                break;
            }
            torn = !line.ends_with(b"\n");
            match serde_json::from_slice(line.trim_ascii_end()) {
                Ok(record) => replay(record),
                Err(cause) if cause.is_eof() => {}
                Err(_) => {
                    bail!(Invalid, "{}:{number} is no record of the native runner; move the file away", path.display())
                }
            }
        }
        Ok(Self { path, file, torn })
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        let mut line = if self.torn { vec![b'\n'] } else { Vec::new() };
        serde_json::to_writer(&mut line, record)?;
        line.push(b'\n');
        let written = self.file.write_all(&line);
        self.torn = written.is_err();
        written.map_err(|cause| error!(Failed, "cannot save session {}: {cause}", self.path.display()))
    }
}
