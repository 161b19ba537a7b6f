//! An account's billing day, with its latest changes.
//!
//! An account's windows may lie in any table, so a change cannot visit them. Each window notes the
//! number of the last change that it knows, and catches up when it is next read.

use crate::sync::{AcqRel, Acquire, AtomicU64, OnceBox, Relaxed};

/// How many changes are kept. A window notes a change's number only up to multiples of this.
pub(super) const KEPT: u64 = 8;
const SECOND: u32 = 5;
const NUMBER: u32 = 40;

/// From the top: its number (24 bits), its Unix second (35), and the new day less 1 (5). The default
/// stands for no change so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Change(pub(crate) u64);

impl Change {
    #[inline]
    pub(crate) fn day(self) -> u8 {
        (self.0 % (1 << SECOND)).min(30) as u8 + 1
    }

    pub(crate) fn second(self) -> u64 {
        (self.0 % (1 << NUMBER)) >> SECOND
    }

    #[inline]
    pub(crate) fn number(self) -> u64 {
        self.0 >> NUMBER
    }
}

#[derive(Default)]
pub(crate) struct BillingDays {
    /// A [`Change`]. Swaps are AcqRel and loads Acquire, and pair with each other: whoever sees a
    /// change also sees those before it in `earlier`.
    latest: AtomicU64,
    /// By their numbers.
    earlier: OnceBox<[AtomicU64; KEPT as usize]>,
}

impl BillingDays {
    #[inline]
    pub(crate) fn latest(&self) -> Change {
        Change(self.latest.load(Acquire))
    }

    /// `day` is from 1 to 31. It writes only what is new, since hosts set it with each request.
    pub(crate) fn set(&self, day: u8, unix_second: impl Fn() -> u64) {
        while let last = self.latest()
            && last.day() != day
        {
            let second = unix_second().min((1 << (NUMBER - SECOND)) - 1);
            let next = (last.number() + 1) << NUMBER | second << SECOND | u64::from(day - 1);
            // Another round after its own change would lengthen the period once more.
            if self.follow(last, Change(next)) {
                return;
            }
        }
    }

    /// False if another thread came between.
    fn follow(&self, last: Change, next: Change) -> bool {
        if last.number() > 0 {
            let earlier = self.earlier.get_or_init(Box::default);
            earlier[(last.number() % KEPT) as usize].fetch_max(last.0, Relaxed);
        }
        (self
            .latest
            .compare_exchange(last.0, next.0, AcqRel, Relaxed))
        .is_ok()
    }

    /// Up to so many changes, oldest first, that end with `latest`.
    pub(crate) fn ending_with(&self, latest: Change, count: u64) -> impl Iterator<Item = Change> {
        let numbers = (latest.number() + 1).saturating_sub(count).max(1)..=latest.number();
        numbers.filter_map(move |number| {
            let earlier = || {
                Some(Change(
                    self.earlier.get()?[(number % KEPT) as usize].load(Relaxed),
                ))
            };
            let change = if number == latest.number() {
                latest
            } else {
                earlier()?
            };
            (change.number() == number).then_some(change)
        })
    }

    /// All that are kept, oldest first.
    pub(crate) fn changes(&self) -> impl Iterator<Item = Change> {
        self.ending_with(self.latest(), KEPT)
    }

    /// Takes one of the [`changes`](Self::changes) of an earlier process, in their order.
    pub(crate) fn restore(&self, change: Change) {
        self.follow(self.latest(), change);
    }
}
