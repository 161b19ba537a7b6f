//! Changes to windows that no limit can refuse: giving back, settling, and a node's own charges.

use super::{
    window::{Reading, Shape},
    wire::Writer,
};
use crate::{
    redis::{
        link::{Link, unreadable},
        script::{ADJUST, Call},
    },
    store::StoreError,
};
use smallvec::SmallVec;
use std::{sync::Arc, time::Duration};

/// Stands for the store's current tick, since a later one counts as that.
pub(crate) const CURRENT_TICK: u64 = (1 << 48) - 1;

#[derive(Debug)]
pub(crate) struct Adjustment {
    pub(crate) key: Arc<str>,
    pub(crate) shape: Shape,
    /// What to add to each of some ticks, newest first.
    pub(crate) changes: SmallVec<[(u64, i64); 2]>,
}

/// Lets adjustments be sent again without counting twice.
pub(crate) struct Once<'a> {
    /// Holds the highest number that has counted.
    pub(crate) marker: &'a str,
    pub(crate) number: u64,
    /// The store's time, in milliseconds, after which they no longer count.
    pub(crate) last_moment: u64,
    pub(crate) marker_ttl: Duration,
}

/// Makes the adjustments, whose keys differ and are in one slot, and reads each window.
pub(crate) async fn adjust(
    link: &Link,
    adjustments: &[Adjustment],
    once: Option<Once<'_>>,
    deadline: Duration,
) -> Result<Vec<Reading>, StoreError> {
    let mut list = Writer::default();
    for Adjustment { shape, changes, .. } in adjustments {
        shape.write(&mut list);
        list.number(changes.len() as u32);
        for &(tick, amount) in changes {
            list.tick(tick).float(amount as f64);
        }
    }
    let keys = adjustments.iter().map(|adjustment| &*adjustment.key);
    let keys: Vec<&str> = keys.chain(once.as_ref().map(|once| once.marker)).collect();
    let mut call = Call::script(&ADJUST, &keys);
    call.command.arg(link.clock.script_argument()?).arg(list.0);
    if let Some(once) = &once {
        call.command
            .arg((once.number, once.last_moment, once.marker_ttl.as_secs()));
    }
    let (time, values): (u64, Vec<Vec<u8>>) = link.call(&call, deadline).await?;
    let read = |(at, it): (usize, &Adjustment)| it.shape.read_stored(values.get(at)?, time);
    let readings = adjustments.iter().enumerate().map(read);
    readings.collect::<Option<_>>().ok_or_else(unreadable)
}
