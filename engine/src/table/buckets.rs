//! A hash table of a fixed size, from a key's hash to the numbers of records that may hold it.
//!
//! The record has the last word, so an entry too many does no harm. Only the thread that has
//! claimed a record removes entries with its number.

use super::hashing::place_among;
use crate::sync::{
    AcqRel, Acquire, AtomicU32, AtomicU64, OnceBox, Relaxed, Release,
    size::{BUCKET_ENTRIES, PAGE_BUCKETS, PRINT_BITS},
};
use std::{array, iter};

const VACANT: u32 = u32::MAX;
/// The lowest bit of each entry's print.
const ONES: u64 = u64::MAX / 0xff % (1 << (8 * BUCKET_ENTRIES));
/// One more entry that lies past a bucket which it tried.
const PASSED: u64 = 1 << 48;

/// A byte of a hash, and never 0.
#[inline]
fn print(hash: u64) -> u64 {
    ((hash >> 24) as u8 & PRINT_BITS).max(1).into()
}

/// The places that have this print, and rarely a few more.
#[inline(always)]
fn places_like(print: u64, prints: u64) -> impl Iterator<Item = usize> {
    let differences = prints ^ (ONES * print);
    let mut same = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
    iter::from_fn(move || {
        let place = (same != 0).then(|| same.trailing_zeros() as usize / 8)?;
        same &= same - 1;
        Some(place)
    })
}

#[inline]
fn print_at(place: usize, prints: u64) -> u64 {
    prints >> (8 * place) & 0xff
}

/// Half a cache line. An entry's number is written before its print, and taken out after it.
#[repr(C, align(32))]
struct Bucket {
    /// A byte for each entry, and above them how many entries have [`PASSED`]. Every write is a swap
    /// of some kind with Release, and pairs with the Acquire in `prints`.
    prints: AtomicU64,
    numbers: [AtomicU32; BUCKET_ENTRIES],
}

impl Bucket {
    fn empty() -> Bucket {
        Bucket {
            prints: AtomicU64::new(0),
            numbers: array::from_fn(|_| AtomicU32::new(VACANT)),
        }
    }

    #[inline]
    fn prints(&self) -> u64 {
        // Acquire: pairs with the Release of each write, and shows the entries' numbers.
        self.prints.load(Acquire)
    }

    #[inline]
    fn number(&self, place: usize) -> Option<u32> {
        // Acquire: pairs with the Release in `put` and `take_out`.
        Some(self.numbers.get(place)?.load(Acquire))
    }

    /// The places of the whole entries for this record.
    #[inline]
    fn places_of(&self, print: u64, number: u32) -> impl Iterator<Item = usize> {
        // The print is read again, since the first may have been an earlier entry's.
        places_like(print, self.prints()).filter(move |&place| {
            self.number(place) == Some(number) && print_at(place, self.prints()) == print
        })
    }

    /// False if it is full.
    #[inline]
    fn put(&self, print: u64, number: u32) -> bool {
        // AcqRel: pairs with the Release in `take_out`, and with the Acquire in `number`.
        let take = |it: &AtomicU32| it.compare_exchange(VACANT, number, AcqRel, Relaxed).is_ok();
        let mut places = places_like(0, self.prints());
        let Some(place) = places.find(|&it| self.numbers.get(it).is_some_and(take)) else {
            return false;
        };
        self.prints.fetch_add(print << (8 * place), Release);
        true
    }

    #[inline]
    fn take_out(&self, print: u64, place: usize) {
        self.prints.fetch_sub(print << (8 * place), Release);
        // Release: pairs with the Acquire in `put` and `number`.
        self.numbers[place].store(VACANT, Release);
    }
}

/// Buckets that are allocated together.
type Page = [Bucket; PAGE_BUCKETS];

pub(super) struct Buckets {
    pages: Box<[OnceBox<Page>]>,
    count: usize,
}

impl Buckets {
    /// With a third more room than so many entries need. Its memory is taken a page at a time.
    pub(super) fn with_room_for(entries: u32) -> Buckets {
        let count = (entries as usize)
            .div_ceil(3)
            .saturating_mul(4)
            .div_ceil(BUCKET_ENTRIES);
        let pages = (0..count.div_ceil(PAGE_BUCKETS)).map(|_| OnceBox::default());
        Buckets {
            pages: pages.collect(),
            count,
        }
    }

    /// Takes all its memory now.
    pub(super) fn allocate(&self) {
        (0..self.count)
            .step_by(PAGE_BUCKETS)
            .for_each(|at| _ = self.make(at));
    }

    #[inline]
    fn get(&self, at: usize) -> Option<&Bucket> {
        Some(&self.pages.get(at / PAGE_BUCKETS)?.get()?[at % PAGE_BUCKETS])
    }

    #[cold]
    fn make(&self, at: usize) -> &Bucket {
        let page = || Box::new(array::from_fn(|_| Bucket::empty()));
        &self.pages[at / PAGE_BUCKETS].get_or_init(page)[at % PAGE_BUCKETS]
    }

    /// The places of all buckets, from the hash's home on.
    #[inline]
    fn path(&self, hash: u64) -> impl Iterator<Item = usize> + use<> {
        let (home, count) = (place_among(self.count, hash), self.count);
        (home..home + count).map(move |at| if at < count { at } else { at - count })
    }

    /// The number that is most likely to be the key's.
    #[inline(always)]
    pub(super) fn likeliest(&self, hash: u64) -> Option<u32> {
        let home = self.get(place_among(self.count, hash))?;
        home.number(places_like(print(hash), home.prints()).next()?)
    }

    /// The first thing that `accept` makes of a number for this hash.
    #[inline(always)]
    pub(super) fn find<T>(&self, hash: u64, accept: impl Fn(u32) -> Option<T>) -> Option<T> {
        for at in self.path(hash) {
            let bucket = self.get(at)?;
            let prints = bucket.prints();
            for place in places_like(print(hash), prints) {
                if let found @ Some(_) = bucket.number(place).and_then(&accept) {
                    return found;
                }
            }
            if prints < PASSED {
                break;
            }
        }
        None
    }

    /// Adds an entry, unless the hash's home has it.
    #[inline]
    pub(super) fn insert(&self, hash: u64, number: u32) {
        for (distance, at) in self.path(hash).enumerate() {
            let bucket = self.get(at).unwrap_or_else(|| self.make(at));
            let has_it = || distance == 0 && bucket.places_of(print(hash), number).next().is_some();
            if has_it() || bucket.put(print(hash), number) {
                return;
            }
            bucket.prints.fetch_add(PASSED, Release);
        }
    }

    /// Takes out the record's entries. Lookups then stop earlier again, but only if it
    /// `was_entered`: a stray entry from one of its earlier keys may have come by another path.
    #[inline]
    pub(super) fn remove(&self, hash: u64, number: u32, was_entered: bool) {
        let mut nearest = None;
        for (distance, bucket) in self.path(hash).map_while(|at| self.get(at)).enumerate() {
            for place in bucket.places_of(print(hash), number) {
                bucket.take_out(print(hash), place);
                nearest.get_or_insert(distance);
            }
            if bucket.prints() < PASSED {
                break;
            }
        }
        let passed = self
            .path(hash)
            .take(nearest.filter(|_| was_entered).unwrap_or(0));
        for bucket in passed.filter_map(|at| self.get(at)) {
            bucket.prints.fetch_sub(PASSED, Release);
        }
    }

    /// How many buckets a lookup of an absent key reads, on average.
    #[cfg(all(test, not(ringlimit_loom)))]
    pub(super) fn cost_of_a_miss(&self) -> f64 {
        let goes_on = |at: &usize| {
            self.get(at % self.count)
                .is_some_and(|it| it.prints() >= PASSED)
        };
        let reads =
            (0..self.count).map(|home| 1 + (home..home + self.count).take_while(goes_on).count());
        reads.sum::<usize>() as f64 / self.count as f64
    }
}
