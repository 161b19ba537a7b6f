//! Tells the host why calls fail, without flooding its log.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

const PERIOD: Duration = Duration::from_secs(10);
const MOST_IN_A_PERIOD: usize = 4;

/// Wrapped, so that the builder that holds one stays unwind-safe.
pub(super) type Listener = Arc<AssertUnwindSafe<Box<dyn Fn(&str) + Send + Sync>>>;

pub(super) struct Warnings {
    listener: Option<Listener>,
    /// Those of the last period.
    given: Mutex<Vec<(Instant, String)>>,
}

impl Warnings {
    pub(super) fn new(listener: Option<Listener>) -> Warnings {
        let given = Mutex::default();
        Warnings { listener, given }
    }

    pub(super) fn give(&self, text: &str) {
        let Some(listener) = &self.listener else {
            return;
        };
        let mut given = self.given.lock().unwrap_or_else(PoisonError::into_inner);
        given.retain(|(at, _)| at.elapsed() < PERIOD);
        if given.len() < MOST_IN_A_PERIOD && given.iter().all(|(_, earlier)| earlier != text) {
            given.push((Instant::now(), text.to_owned()));
            drop(given);
            (listener.0)(text);
        }
    }
}
