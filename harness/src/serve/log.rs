//! Lines on standard error. A closed or flooded log must not take the server down.

use crate::text::printable;
use std::{
    io::{self, Write},
    sync::Mutex,
    time::{Duration, Instant},
};

pub(super) fn note(message: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(message));
}

pub(super) fn warn(message: &str) {
    note(&format!("warning: {message}"));
}

/// Lets one warning a second through, where clients decide how many there are.
#[derive(Default)]
pub(super) struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    pub(super) fn warn(&self, message: impl FnOnce() -> String) {
        if let Ok(mut last) = self.0.try_lock()
            && last.is_none_or(|last| last.elapsed() >= Duration::from_secs(1))
        {
            *last = Some(Instant::now());
            warn(&message());
        }
    }
}
