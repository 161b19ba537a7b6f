//! Finds a record for a new key: an idle one, a new one or, past the ceiling, the least used.

use super::{
    Table,
    column::Occasion,
    hashing::place_among,
    record::Row,
    tag::{State, Tag},
};
use crate::{
    meter::{Metering, rolling::Salted},
    sync::{
        AtomicU64, Relaxed,
        size::{LONGEST_SWEEP, SAMPLES_AS_PROOF, SAMPLES_TO_CHOOSE_FROM, SWEEP_ALLOWANCE},
    },
    time::{
        ticks::Now,
        timer::{Grain, Timer},
    },
};
use std::cell::Cell;

const NEVER: u64 = u64::MAX;
/// In 2^64ths.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// What new keys share in their search. All of it is Relaxed, since a record's tag has the last word.
pub(super) struct Room {
    /// The next record to look at (the lower half), and how many looks earlier keys have left unused.
    hand: AtomicU64,
    /// The time at which the table was last shown to be past its ceiling.
    full_at: AtomicU64,
    evictions: AtomicU64,
    ceiling: u32,
    /// From one sample to the next. It has no factor in common with the number of records.
    stride: u32,
}

fn common_factor(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { common_factor(b, a % b) }
}

impl Room {
    pub(super) fn new(ceiling: u32, records: u32) -> Room {
        // The golden ratio spreads any number of samples evenly.
        let mut strides = (f64::from(records) * 0.618) as u32..;
        Room {
            hand: AtomicU64::new(0),
            full_at: AtomicU64::new(NEVER),
            evictions: AtomicU64::new(0),
            ceiling,
            stride: strides
                .find(|&it| common_factor(it, records) == 1)
                .unwrap_or(1),
        }
    }

    pub(super) fn evictions(&self) -> u64 {
        self.evictions.load(Relaxed)
    }

    pub(super) fn is_full(&self, now: Now) -> bool {
        self.full_at.load(Relaxed) == now.0
    }

    pub(super) fn note_a_free_record(&self) {
        self.full_at.store(NEVER, Relaxed);
    }
}

/// A record that one thread has to itself, and its tag before that.
pub(super) type Claimed<'a> = (Row<'a>, Tag);

impl Table {
    /// `None` if other threads came between.
    #[inline]
    pub(super) fn claim(&self, hash: u64, timer: &Timer) -> Option<Claimed<'_>> {
        // Only the caller of a rolling window is sure to have read the time.
        let now = match self.columns[0].metering {
            Metering::Rolling(_) => timer.latest(),
            _ => timer.read(Grain::Second),
        };
        let at = |has_room| Occasion {
            now,
            timer,
            has_room,
        };
        self.sweep(hash, at(true))
            .or_else(|| Some((self.records.add()?, Tag::UNUSED)))
            .or_else(|| self.sample(hash, at(false)))
    }

    /// Moves a hand over the records, which mostly fall idle in the order in which they came. Keys
    /// that find one at once leave looks for those that meet a run of busy ones, so a table grows
    /// only while few of its records are idle.
    #[inline]
    fn sweep(&self, hash: u64, at: Occasion<'_>) -> Option<Claimed<'_>> {
        let (hand, used) = (self.room.hand.load(Relaxed), self.records.used());
        let (mut next, mut looks) = (
            hand as u32,
            ((hand >> 32) as u32 + SWEEP_ALLOWANCE).min(used),
        );
        let claimed = (0..looks.min(LONGEST_SWEEP)).find_map(|_| {
            let number = if next < used { next } else { 0 };
            (next, looks) = (number + 1, looks - 1);
            self.claim_if_idle(self.records.row(number)?, at)
        });
        (self.room.hand).store((u64::from(looks) << 32) + u64::from(next), Relaxed);
        if claimed.is_some() {
            self.free_if_idle((next - 1 + used / 2) % used, at);
        }
        claimed.or_else(|| (looks > 0).then(|| self.look_elsewhere(hash, used, at))?)
    }

    /// For the record opposite the hand, which is idle if a flood has left far more records than
    /// keys. Half of them so leave the index, and searches are short again.
    #[inline]
    fn free_if_idle(&self, number: u32, at: Occasion<'_>) {
        let row = self
            .records
            .row(number)
            .filter(|row| row.record.tag().is(State::Live));
        if let Some((row, tag)) = row.and_then(|row| self.claim_if_idle(row, at)) {
            row.record.set(tag.with(State::Free));
        }
    }

    /// For a run of busy records that is longer than one sweep. Otherwise the table would grow each
    /// time that the hand came by.
    #[cold]
    fn look_elsewhere(&self, hash: u64, used: u32, at: Occasion<'_>) -> Option<Claimed<'_>> {
        (0..u64::from(SAMPLES_AS_PROOF)).find_map(|sample| {
            let number = place_among(
                used as usize,
                hash.wrapping_add(sample.wrapping_mul(GOLDEN_RATIO)),
            );
            self.claim_if_idle(self.records.row(number as u32)?, at)
        })
    }

    #[inline(always)]
    fn claim_if_idle<'a>(&self, row: Row<'a>, at: Occasion<'_>) -> Option<Claimed<'a>> {
        let tag = row.record.tag();
        let fence_off = |column: usize, window: Salted<'_>, seen| {
            self.columns[column].try_fence_off(window, seen, at)
        };
        let is_claimed = if tag.is(State::Live) {
            row.all_windows(tag, |column, _, seen| {
                self.columns[column].lets_go(seen, at)
            }) && self.take_from_key(row, tag, || row.claim_if_idle(tag, fence_off))
        } else {
            tag.is(State::Free) && row.record.change(tag, State::Claimed)
        };
        is_claimed.then_some((row, tag))
    }

    /// Takes the record out of the index, if `claim` succeeds.
    #[inline]
    pub(super) fn take_from_key(
        &self,
        row: Row<'_>,
        tag: Tag,
        claim: impl FnOnce() -> bool,
    ) -> bool {
        let with_key = self.index.current();
        let is_claimed = claim();
        if is_claimed {
            let hash = self.scatter.hash(row.record.key(tag));
            self.index.remove(hash, row.number, with_key);
        }
        is_claimed
    }

    /// For a table that has all its records. A third of them are idle unless it is past its
    /// ceiling. If no sample is, it evicts the key that has used the least, but never a place.
    #[cold]
    fn sample(&self, hash: u64, at: Occasion<'_>) -> Option<Claimed<'_>> {
        let records = self.records.capacity();
        // A place may be freed at any moment, so each refusal needs its own proof.
        let samples = match self.room.is_full(at.now) && !self.holds_places() {
            true => SAMPLES_TO_CHOOSE_FROM.min(records),
            false => SAMPLES_AS_PROOF.min(records),
        };
        let first = place_among(records as usize, hash) as u32;
        let numbers =
            std::iter::successors(Some(first), |it| Some((it + self.room.stride) % records));
        let (mut least, mut busy) = (None::<(u128, Claimed<'_>)>, 0);
        for row in (numbers.take(samples as usize)).filter_map(|it| self.records.row(it)) {
            if let claimed @ Some(_) = self.claim_if_idle(row, at) {
                return claimed;
            }
            let tag = row.record.tag();
            busy += u64::from(tag.is(State::Live));
            if let Some(share) = self.share_used(row, tag, at)
                && least.is_none_or(|(least, _)| share < least)
            {
                least = Some((share, (row, tag)));
            }
        }
        // Records that other threads hold for a moment prove nothing.
        let is_past = busy * u64::from(records) > u64::from(self.room.ceiling) * u64::from(samples);
        let (_, (row, tag)) = least.filter(|_| is_past)?;
        self.room.full_at.store(at.now.0, Relaxed);
        if self.holds_places() {
            return None;
        }
        // After a stall the samples prove nothing either: keys that came and went look busy.
        let evict = || row.claim_unless_spared(tag, |_| at.timer.latest() == at.now);
        self.take_from_key(row, tag, evict).then(|| {
            self.room.evictions.fetch_add(1, Relaxed);
            (row, tag)
        })
    }

    /// The largest share of a column's limit that a live record has used, in 2^32ths.
    fn share_used(&self, row: Row<'_>, tag: Tag, at: Occasion<'_>) -> Option<u128> {
        // It spares nothing, so two threads that evict do not keep each other from it.
        let most = Cell::new(0);
        let read = |column: usize, window: Salted<'_>, seen| {
            let share = self.columns[column].try_share_used(window, seen, at.now, at.timer);
            share.inspect(|&it| most.set(it.max(most.get()))).is_some()
        };
        while tag.is(State::Live) && row.record.tag() == tag {
            if row.all_windows(tag, read) {
                return Some(most.get());
            }
        }
        None
    }
}
