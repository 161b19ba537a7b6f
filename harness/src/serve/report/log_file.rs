//! The file behind `--log`, which a full disk leaves with whole lines only.

use crate::serve::lines::Output;
use anyhow::{Context, Result};
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

struct WholeLines {
    file: File,
    /// It ends in the middle of a line, which the next one must not join.
    is_torn: bool,
}

pub(super) fn append_to(path: &Path) -> Result<Output> {
    // A named pipe that is opened for writing alone waits for its reader.
    let is_special = path.exists() && !path.is_file();
    let mut options = File::options();
    let options = options.append(true).create(true).read(is_special);
    let failed = || format!("--log: cannot open {}", path.display());
    let file = options.open(path).with_context(failed)?;
    if is_special {
        return Ok(Box::new(file));
    }
    let is_torn = last_byte(path).is_ok_and(|byte| byte != b'\n');
    Ok(Box::new(WholeLines { file, is_torn }))
}

fn last_byte(path: &Path) -> io::Result<u8> {
    let (mut file, mut byte) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut byte)?;
    Ok(byte[0])
}

impl Write for WholeLines {
    /// Takes back the part of a line that did not fit.
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        if self.is_torn {
            self.file.write_all(b"\n")?;
            self.is_torn = false;
        }
        let written = self.file.write(lines)?;
        let whole = memchr::memrchr(b'\n', &lines[..written]).map_or(0, |at| at + 1);
        if whole < written {
            let end = self.file.stream_position()?;
            let start = end.saturating_sub((written - whole) as u64);
            self.is_torn = self.file.set_len(start).is_err();
        }
        match whole {
            0 => Err(io::ErrorKind::StorageFull.into()),
            _ => Ok(whole),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
