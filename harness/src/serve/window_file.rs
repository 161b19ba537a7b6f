//! The file beside the database in which windows outlast a restart.

use super::stderr::{self, Throttle};
use anyhow::Result;
use ringlimit::{Limiter, SavedWindows};
use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

const SAVE_EVERY: Duration = Duration::from_secs(10);

/// Only the process that holds the database's lock may read or write it.
pub(super) struct WindowFile {
    path: PathBuf,
    /// Locked during a save, and `None` after the last one.
    limiter: Mutex<Option<Limiter>>,
    /// Only read for metrics, so Relaxed.
    failures: AtomicU64,
    warnings: Throttle,
}

/// What the last process saved. A file that cannot be read costs only the windows.
pub(super) fn read(database: &Path) -> Option<SavedWindows> {
    let path = path_beside(database);
    let saved: Result<_> = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        Err(error) => Err(error.into()),
        Ok(bytes) => SavedWindows::from_bytes(bytes).map_err(Into::into),
    };
    let warn = |error: &_| {
        // The next save would replace it, and it may be only a later release's or another user's.
        let aside = path.with_extension("windows-unread");
        let kept = match path.is_file() && fs::rename(&path, &aside).is_ok() {
            true => format!(", and the file is kept as {}", aside.display()),
            false => String::new(),
        };
        let path = path.display();
        stderr::warn(&format!("{path}: {error}; every window starts empty{kept}"));
    };
    saved.inspect_err(warn).ok()
}

impl WindowFile {
    /// Saves on a thread of its own, until [`close`](Self::close).
    pub(super) fn keep(database: &Path, limiter: Limiter) -> io::Result<Arc<WindowFile>> {
        let file = Arc::new(WindowFile {
            path: path_beside(database),
            limiter: Mutex::new(Some(limiter)),
            failures: AtomicU64::new(0),
            warnings: Throttle::once_a_minute(),
        });
        let saver = file.clone();
        let thread = thread::Builder::new().name("windows".into());
        thread.spawn(move || saver.save_until_closed())?;
        Ok(file)
    }

    /// Saves for the last time. Call it before the database is closed.
    pub(super) fn close(&self) {
        let mut limiter = self.limiter.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(message)) = limiter.take().map(|limiter| self.save(&limiter)) {
            stderr::warn(&message);
        }
    }

    pub(super) fn save_now(&self) {
        self.save_if_open();
    }

    pub(super) fn failures(&self) -> u64 {
        self.failures.load(Relaxed)
    }

    fn save_until_closed(&self) {
        let mut took = Duration::ZERO;
        loop {
            thread::sleep(SAVE_EVERY.saturating_sub(took).max(SAVE_EVERY / 10));
            let started = Instant::now();
            if !self.save_if_open() {
                return;
            }
            took = started.elapsed();
        }
    }

    /// Whether it is open.
    fn save_if_open(&self) -> bool {
        let limiter = self.limiter.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(message)) = limiter.as_ref().map(|limiter| self.save(limiter)) {
            self.warnings.warn(|| message);
        }
        limiter.is_some()
    }

    fn save(&self, limiter: &Limiter) -> Result<(), String> {
        replace(&self.path, &limiter.save_windows()).map_err(|error| {
            self.failures.fetch_add(1, Relaxed);
            let path = self.path.display();
            format!("cannot save the windows in {path}: {error}")
        })
    }
}

/// Links are followed, as they are for the database's lock.
fn path_beside(database: &Path) -> PathBuf {
    let database = database.canonicalize().unwrap_or_else(|_| database.into());
    let mut path = database.into_os_string();
    path.push(".windows");
    path.into()
}

/// A crash leaves the old file or the new one, and never a part.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("windows-new");
    let mut options = File::options();
    // It names clients, and holds the secret by which their keys are hashed.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let options = options.write(true).create(true).truncate(true);
    let mut file = options.open(&draft)?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all());
    drop(file);
    // On a full disk, the ledger needs the room more.
    (written.and_then(|()| fs::rename(&draft, path)))
        .inspect_err(|_| drop(fs::remove_file(&draft)))?;
    // The new name is in the folder, and outlasts a power cut only once that is synced.
    #[cfg(unix)]
    File::open(path.with_file_name("."))?.sync_all()?;
    Ok(())
}
