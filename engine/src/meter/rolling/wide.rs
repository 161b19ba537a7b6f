//! The closed ticks of a window whose counts are large, or have been lowered.

use super::{arithmetic::Total, dated, value_at};
use crate::sync::{Acquire, AtomicU32, AtomicU64, Release, size::RING_BUCKETS};

/// A bucket is a tick (the upper 32 bits) and its count. The tick only rises, and within a tick
/// the count only falls, so a stale reading errs toward refusing, and only by charges that were
/// still to be given back.
///
/// Writes are Release and reads Acquire, and pair with each other: whoever reads a bucket or a
/// total of a later tick also sees that the head has moved on.
#[repr(C, align(128))]
pub(super) struct WideRing {
    /// Rises after each give-back, and publishes it.
    give_backs: AtomicU32,
    /// The [`Total`] of the closed ticks, each half with its [`Stamp`].
    sum: AtomicU64,
    oldest: AtomicU64,
    buckets: [AtomicU64; RING_BUCKETS],
}

#[cfg(not(ringlimit_loom))]
const _: () = assert!(size_of::<WideRing>() == 512);

/// The number of give-backs that a total knows of. With the head's tick added, it tells whether
/// the total is current: both only rise, so an equal sum means that neither has moved.
#[derive(Clone, Copy, Default)]
pub(super) struct Stamp(u32);

impl WideRing {
    #[cold]
    pub(super) fn boxed() -> Box<WideRing> {
        Box::new(WideRing {
            give_backs: AtomicU32::new(0),
            sum: AtomicU64::new(0),
            oldest: AtomicU64::new(0),
            buckets: std::array::from_fn(|_| AtomicU64::new(0)),
        })
    }

    fn bucket(&self, tick: u32) -> &AtomicU64 {
        &self.buckets[tick as usize % RING_BUCKETS]
    }

    /// `None` unless the tick has been closed or lowered here, and is still in the ring.
    pub(super) fn count(&self, tick: u32) -> Option<u32> {
        value_at(self.bucket(tick).load(Acquire), tick)
    }

    /// The first call for a tick wins, so none undoes a give-back.
    pub(super) fn close(&self, tick: u32, count: u32) {
        let close = |bucket| (bucket < dated(tick, 0)).then_some(dated(tick, count));
        let _ = self.bucket(tick).fetch_update(Release, Acquire, close);
    }

    /// Takes up to `amount` out of a tick that was closed here, unless it has left the ring.
    pub(super) fn give_back(&self, tick: u32, amount: u32) {
        let reduce = |bucket| Some(dated(tick, value_at(bucket, tick)?.saturating_sub(amount)));
        let _ = self.bucket(tick).fetch_update(Release, Acquire, reduce);
        self.give_backs.fetch_add(1, Release);
    }

    /// The total that was noted for this tick, if it is still true, and the stamp for one that
    /// is worked out from here on.
    #[inline]
    pub(super) fn noted(&self, tick: u32) -> (Option<Total>, Stamp) {
        // The count is read last, so it is no lower than the one in either half.
        let (sum, oldest) = (self.sum.load(Acquire), self.oldest.load(Acquire));
        let stamp = self.give_backs.load(Acquire);
        let [sum, oldest] = [sum, oldest].map(|half| value_at(half, tick.wrapping_add(stamp)));
        let total = sum.zip(oldest).map(|(sum, oldest)| Total {
            sum: sum.into(),
            oldest,
        });
        (total, Stamp(stamp))
    }

    pub(super) fn note(&self, tick: u32, Stamp(stamp): Stamp, total: Total) {
        if let Ok(sum) = total.sum.try_into() {
            let stamp = tick.wrapping_add(stamp);
            self.sum.store(dated(stamp, sum), Release);
            self.oldest.store(dated(stamp, total.oldest), Release);
        }
    }
}
