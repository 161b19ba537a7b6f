//! Notes and warnings on standard error. A closed, full or flooded one must not stop the server.

use super::lines::Lines;
use crate::text::printable;
use std::{
    io,
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

pub(super) static LINES: LazyLock<Lines> =
    LazyLock::new(|| Lines::start(Box::new(io::stderr()), 64 << 10, drop));

pub(super) fn note(message: &str) {
    LINES.push(printable(message).as_bytes());
}

pub(super) fn warn(message: &str) {
    note(&format!("warning: {message}"));
}

/// Lets one warning through in a while, where clients decide how many there are.
pub(super) struct Throttle {
    pause: Duration,
    last: Mutex<Option<Instant>>,
}

impl Throttle {
    /// For a state that lasts, and that one line describes.
    pub(super) const fn once_a_minute() -> Throttle {
        Throttle {
            pause: Duration::from_secs(60),
            last: Mutex::new(None),
        }
    }

    pub(super) fn warn(&self, message: impl FnOnce() -> String) {
        if let Ok(mut last) = self.last.try_lock()
            && last.is_none_or(|last| last.elapsed() >= self.pause)
        {
            *last = Some(Instant::now());
            warn(&message());
        }
    }
}

/// Once a second.
impl Default for Throttle {
    fn default() -> Throttle {
        Throttle {
            pause: Duration::from_secs(1),
            last: Mutex::new(None),
        }
    }
}
