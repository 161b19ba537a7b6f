//! Where results go.

use anyhow::{Context, Result, ensure};
use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// Refuses, before any work, to write over an input or to write two things to one place.
pub fn check_paths(inputs: &[&PathBuf], outputs: &[&PathBuf]) -> Result<()> {
    let from_stdin = inputs.iter().filter(|path| is_standard(path)).count();
    ensure!(from_stdin <= 1, "standard input can be read only once");
    let mut taken: Vec<PathBuf> = inputs
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    for path in outputs {
        let place = resolved(path).with_context(|| format!("cannot write {}", path.display()))?;
        let is_device = place.metadata().is_ok_and(|found| !found.is_file());
        ensure!(
            is_device || !taken.contains(&place),
            "cannot write {}: this run reads it, or writes something else there",
            path.display()
        );
        taken.push(place);
    }
    Ok(())
}

/// One spelling for a file that need not exist yet. Its folder must.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    if is_standard(path) {
        return Ok(path.into());
    }
    path.canonicalize().or_else(|_| {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path).canonicalize()?;
        Ok(folder.join(path.file_name().unwrap_or_default()))
    })
}

/// Opens a file, or standard output for `-`.
pub fn create(path: &Path) -> Result<BufWriter<Output>> {
    let out: Box<dyn Write> = match is_standard(path) {
        true => Box::new(io::stdout()),
        false => Box::new(
            File::create(path).with_context(|| format!("cannot write {}", path.display()))?,
        ),
    };
    let path = path.into();
    Ok(BufWriter::with_capacity(1 << 16, Output { out, path }))
}

/// Its errors say which file it is. A reader that has left, as `head` does, is no error: the
/// other outputs and the checks are still owed.
pub struct Output {
    out: Box<dyn Write>,
    path: PathBuf,
}

impl Output {
    fn judge<T>(&mut self, result: io::Result<T>, if_unread: T) -> io::Result<T> {
        result.or_else(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => {
                self.out = Box::new(io::sink());
                Ok(if_unread)
            }
            kind => Err(io::Error::new(
                kind,
                format!("cannot write {}: {error}", self.path.display()),
            )),
        })
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes);
        self.judge(written, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.out.flush();
        self.judge(flushed, ())
    }
}
