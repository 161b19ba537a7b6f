//! `--watch-policy`: notices that another file has taken the policy's name.

use same_file::Handle;
use std::{
    future::pending,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};
use tokio::{task::spawn_blocking, time::sleep};

const LOOK_EVERY: Duration = Duration::from_millis(300);

/// A file that is written in place stays the same file, and so is never noticed.
pub(super) struct PolicyWatch {
    /// `None` if nothing is watched.
    path: Option<PathBuf>,
    /// Kept open, so that the system cannot give its number to a later file.
    loaded: Option<Handle>,
}

#[derive(PartialEq)]
struct Sighting {
    file: Handle,
    bytes: u64,
    written: Option<SystemTime>,
}

fn look(path: &Path) -> Option<Sighting> {
    // Opening a pipe would wait for its writer.
    let metadata = path.metadata().ok().filter(|it| it.is_file())?;
    Some(Sighting {
        file: Handle::from_path(path).ok()?,
        bytes: metadata.len(),
        written: metadata.modified().ok(),
    })
}

impl PolicyWatch {
    /// Call it before the policy is first read, so that no replacement falls between the two.
    pub(super) fn new(path: Option<PathBuf>) -> PolicyWatch {
        let loaded = path.as_deref().and_then(look).map(|it| it.file);
        PolicyWatch { path, loaded }
    }

    /// Waits for a new file that two looks have found alike, since it may still be growing.
    pub(super) async fn replaced(&mut self) {
        let Some(path) = &self.path else {
            return pending().await;
        };
        let mut earlier = None;
        loop {
            sleep(LOOK_EVERY).await;
            let path = path.clone();
            let found = spawn_blocking(move || look(&path)).await.ok().flatten();
            match found.filter(|found| Some(&found.file) != self.loaded.as_ref()) {
                Some(found) if Some(&found) == earlier.as_ref() => {
                    self.loaded = Some(found.file);
                    return;
                }
                found => earlier = found,
            }
        }
    }
}
