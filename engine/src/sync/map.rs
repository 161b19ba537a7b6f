//! A map that is read without a lock and without a write to any shared count. Writers take turns.

use super::{Acquire, ArcSwap, AtomicU64, Guard, Mutex, Release, size::MAP_SHARDS};
use std::{
    hint::black_box,
    sync::{Arc, OnceLock, PoisonError},
};

/// The places whose tags share a word.
const GROUP: usize = 8;
const ONES: u64 = u64::from_le_bytes([1; GROUP]);
const UNUSED: u8 = 0;
const REMOVED: u8 = 1;

/// The tag of a place that is in use has its high bit set.
#[inline]
fn tag(hash: u64) -> u8 {
    (hash >> 56) as u8 | 0x80
}

/// The places of a group that have this tag.
#[inline]
fn places_with(tag: u8, tags: u64) -> impl Iterator<Item = usize> {
    let (differences, low) = (tags ^ (ONES * u64::from(tag)), ONES * 0x7f);
    let mut same = !(((differences & low) + low) | differences | low);
    std::iter::from_fn(move || {
        let place = (same != 0).then(|| same.trailing_zeros() as usize / 8)?;
        same &= same - 1;
        Some(place)
    })
}

/// A place is written once. A shard that runs out, or is half removed, is copied and swapped.
struct Places<V> {
    /// Writes are Release and reads Acquire, and pair with each other: a tag shows its value.
    tags: Box<[AtomicU64]>,
    values: Box<[OnceLock<V>]>,
}

impl<V> Places<V> {
    fn with_room_for(values: usize) -> Places<V> {
        let groups = match values {
            0 => 0,
            _ => (values * 4 / 3 / GROUP + 1).next_power_of_two(),
        };
        Places {
            tags: (0..groups).map(|_| AtomicU64::new(0)).collect(),
            values: (0..groups * GROUP).map(|_| OnceLock::new()).collect(),
        }
    }

    #[inline]
    fn groups(&self, hash: u64) -> impl Iterator<Item = (usize, u64)> {
        (0..self.tags.len()).map(move |step| {
            let group = (hash as usize).wrapping_add(step) & (self.tags.len() - 1);
            (group, self.tags[group].load(Acquire))
        })
    }

    #[inline]
    fn find(&self, hash: u64, is_it: impl Fn(&V) -> bool) -> Option<usize> {
        for (group, tags) in self.groups(hash) {
            // Most values are near their group's start. Read here, that miss overlaps the tags'.
            black_box(self.values[group * GROUP + 1].get());
            let mut places = places_with(tag(hash), tags).map(|place| group * GROUP + place);
            if let Some(found) = places.find(|&at| self.values[at].get().is_some_and(&is_it)) {
                return Some(found);
            }
            // A group fills from its start.
            if (tags >> 56) as u8 == UNUSED {
                break;
            }
        }
        None
    }

    /// For the one writer, and only with room to spare.
    fn push(&self, hash: u64, value: V) {
        let unused = |(group, tags)| Some(group * GROUP + places_with(UNUSED, tags).next()?);
        if let Some(at) = self.groups(hash).find_map(unused) {
            self.values[at].get_or_init(|| value);
            self.set_tag(at, tag(hash));
        }
    }

    fn set_tag(&self, at: usize, tag: u8) {
        let mut tags = self.tags[at / GROUP].load(Acquire).to_le_bytes();
        tags[at % GROUP] = tag;
        self.tags[at / GROUP].store(u64::from_le_bytes(tags), Release);
    }

    fn live(&self) -> impl Iterator<Item = &V> {
        let tags = (self.tags.iter()).flat_map(|tags| tags.load(Acquire).to_le_bytes());
        let places = tags.zip(&self.values).filter(|&(tag, _)| tag > REMOVED);
        places.filter_map(|(_, value)| value.get())
    }
}

#[derive(Default)]
struct Tally {
    live: usize,
    removed: usize,
}

struct Shard<V> {
    places: ArcSwap<Places<V>>,
    writer: Mutex<Tally>,
}

/// A value of a [`SharedMap`]. It keeps its shard's memory, so it is for brief use.
pub(crate) struct Found<V> {
    places: Guard<Places<V>>,
    at: usize,
}

impl<V> Found<V> {
    #[inline]
    pub(crate) fn get(&self) -> &V {
        let value = self.places.values[self.at].get();
        value.expect("a place that was found stays written")
    }
}

/// Callers bring a value's hash, and `rehash` gives the same for a value that is stored.
pub(crate) struct SharedMap<V> {
    shards: Box<[Shard<V>; MAP_SHARDS]>,
}

impl<V: Clone> SharedMap<V> {
    pub(crate) fn new() -> SharedMap<V> {
        let empty = |_| Shard {
            places: ArcSwap::from_pointee(Places::with_room_for(0)),
            writer: Mutex::default(),
        };
        let shards = Box::new(std::array::from_fn(empty));
        SharedMap { shards }
    }

    #[inline]
    fn shard(&self, hash: u64) -> &Shard<V> {
        // The places use the lowest bits, and the tags the highest.
        &self.shards[(hash >> 32) as usize % MAP_SHARDS]
    }

    #[inline]
    pub(crate) fn find(&self, hash: u64, is_it: impl Fn(&V) -> bool) -> Option<Found<V>> {
        let places = self.shard(hash).places.load();
        let at = places.find(hash, is_it)?;
        Some(Found { places, at })
    }

    /// Every value, a shard at a time.
    pub(crate) fn values(&self) -> impl Iterator<Item = V> {
        let of = |shard: &Shard<V>| Vec::from_iter(shard.places.load().live().cloned());
        self.shards.iter().flat_map(of)
    }

    /// Lets `edit` see the value that `is_it` finds, and say what is to become of it.
    pub(crate) fn edit<T>(
        &self,
        hash: u64,
        is_it: impl Fn(&V) -> bool,
        rehash: impl Fn(&V) -> u64,
        edit: impl FnOnce(Option<&V>) -> (Edit<V>, T),
    ) -> T {
        let shard = self.shard(hash);
        let mut tally = shard.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let places = shard.places.load_full();
        let old = places.find(hash, &is_it);
        let (new, result) = match edit(old.and_then(|at| places.values[at].get())) {
            (Edit::Keep, result) => return result,
            (Edit::Remove, result) => (None, result),
            (Edit::Put(value), result) => (Some(value), result),
        };
        tally.removed += usize::from(old.is_some());
        tally.live = tally.live + usize::from(new.is_some()) - usize::from(old.is_some());
        if tally.removed > tally.live || (tally.live + tally.removed) * 4 > places.values.len() * 3
        {
            let fresh = Places::with_room_for(tally.live + tally.live / 2);
            let kept = places.live().filter(|value| !is_it(value)).cloned();
            kept.chain(new).for_each(|it| fresh.push(rehash(&it), it));
            shard.places.store(Arc::new(fresh));
            tally.removed = 0;
            return result;
        }
        // The new value lies behind the old, so a reader that misses the one finds the other.
        new.into_iter().for_each(|value| places.push(hash, value));
        old.into_iter().for_each(|at| places.set_tag(at, REMOVED));
        result
    }
}

pub(crate) enum Edit<V> {
    Keep,
    Remove,
    /// In place of the old value, if there is one.
    Put(V),
}
