//! Sets a timer going, with the thread of a ticking clock if it has one.

use super::timer::Timer;
use crate::Error;
use std::{sync::Arc, thread};

/// A ticking clock's thread ends within a tenth of a second of the timer's `owner`.
pub(crate) fn start<T: Send + Sync + 'static>(
    owner: &Arc<T>,
    timer_of: fn(&T) -> &Timer,
) -> Result<(), Error> {
    let timer = timer_of(owner);
    timer.begin();
    if !timer.is_ticking() {
        return Ok(());
    }
    let owner = Arc::downgrade(owner);
    let keep_time = move || {
        while let Some(left) = owner.upgrade().map(|owner| timer_of(&owner).tick()) {
            thread::sleep(left);
        }
    };
    let builder = thread::Builder::new().name("ringlimit-clock".into());
    (builder.spawn(keep_time).map(drop))
        .map_err(|error| Error::conflict(format!("the clock's thread cannot start: {error}")))
}
