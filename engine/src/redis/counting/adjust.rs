//! Changes to windows that no limit can refuse: giving back, settling, and a node's own charges.

use super::{reading::Reading, shape::Shape, wire::Writer};
use crate::{
    redis::{
        link::{Link, unreadable},
        script::{ADJUST, Call},
    },
    store::StoreError,
};
use smallvec::SmallVec;
use std::{sync::Arc, time::Duration};

/// [Weights](Shape::weight) to add or to take, each with its [mark](Reading::mark), in the order of
/// their marks. What is added to a bucket has the time at which it was charged instead.
pub(crate) type Changes = SmallVec<[(u64, i64); 2]>;

pub(crate) struct Adjustment {
    pub(crate) key: Arc<str>,
    /// Not that of requests in flight.
    pub(crate) shape: Arc<Shape>,
    pub(crate) changes: Changes,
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
        shape.write_changes(&mut list, changes);
    }
    let keys = adjustments.iter().map(|adjustment| &*adjustment.key);
    let keys: Vec<&str> = keys.chain(once.as_ref().map(|once| once.marker)).collect();
    let mut call = Call::script(&ADJUST, &keys);
    call.command.arg(link.clock.script_argument()?).arg(list.0);
    if let Some(once) = &once {
        call.command
            .arg((once.number, once.last_moment, once.marker_ttl.as_secs()));
    }
    let (seconds, nanos, values, rests): (u64, u64, Vec<Vec<u8>>, Vec<Vec<u8>>) =
        link.call(&call, deadline).await?;
    let time = link.clock.hear(seconds, nanos);
    let read = |(at, it): (usize, &Adjustment)| {
        (it.shape).read_adjusted(values.get(at)?, rests.get(at)?, time)
    };
    let readings = adjustments.iter().enumerate().map(read);
    readings.collect::<Option<_>>().ok_or_else(unreadable)
}
