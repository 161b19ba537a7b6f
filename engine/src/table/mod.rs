//! The windows of addresses: a lock-free hash table that reuses idle slots in place.
//!
//! At most one live slot holds a key. A first sight claims a slot, and then makes that claim
//! count with one swap of the key's gate; `docs/internals.md` argues each race.

mod chunk;
mod gate;
mod key;
mod levels;
mod overflow;
mod slot;
#[cfg(all(test, not(ringlimit_loom)))]
mod tests;

pub(crate) use key::Key;

use crate::{
    sync::size::{CHUNK_LINES, EARLY_PROBES, GATES, LINE_SLOTS, PROBES},
    sync::{AtomicU64, OnceBox, Relaxed, keyed_hasher},
    time::timer::Timer,
    value::verdict::{Ask, Verdict},
    window::Head,
};
use chunk::Chunk;
use gate::{Claim, Gate};
use levels::Level;
use overflow::Overflow;
use slot::Slot;

pub(crate) struct Table {
    hasher: ahash::RandomState,
    /// The latest [`Level`] to have been opened. Relaxed, because the gate orders it before
    /// every search that must not miss.
    newest: AtomicU64,
    chunks: Box<[OnceBox<Chunk>]>,
    levels: Box<[Level]>,
    gates: Box<[Gate]>,
    overflow: Overflow,
}

impl Table {
    pub(crate) fn new(ceiling: usize) -> Table {
        let levels = Level::all(ceiling);
        let lines = levels.last().map_or(0, |level| level.end());
        Table {
            hasher: keyed_hasher(),
            newest: AtomicU64::new(levels[0].0),
            chunks: (0..lines.div_ceil(CHUNK_LINES))
                .map(|_| OnceBox::default())
                .collect(),
            levels,
            gates: (0..GATES).map(|_| Gate::default()).collect(),
            overflow: Overflow::new(),
        }
    }

    /// The slot in which most addresses are found. If it is not this key's, call `charge`.
    #[inline(always)]
    pub(crate) fn guess(&self, key: Key) -> Option<Slot<'_>> {
        let home = self.newest().home(key.hash(&self.hasher));
        Some(self.chunk(home)?.guess(home, key))
    }

    #[inline]
    pub(crate) fn charge(&self, key: Key, ask: Ask, timer: &Timer) -> Verdict {
        let hash = key.hash(&self.hasher);
        loop {
            match self.search(key, hash) {
                Some((slot, seen)) => {
                    if let Some(verdict) = slot.window().try_charge(seen, ask) {
                        return verdict;
                    }
                }
                None if !ask.fits(0) => return Verdict::of_empty(ask),
                None => {
                    if !self.make_room(key, hash, ask.span, timer) {
                        return self.overflow.charge(hash, ask);
                    }
                }
            }
        }
    }

    pub(crate) fn look(&self, key: Key, ask: Ask) -> Verdict {
        while let Some((slot, seen)) = self.search(key, key.hash(&self.hasher)) {
            if let Some(verdict) = slot.window().try_look(seen, ask) {
                return verdict;
            }
        }
        Verdict::of_empty(ask)
    }

    pub(crate) fn clear(&self, key: Key) {
        let hash = key.hash(&self.hasher);
        while self
            .search(key, hash)
            .is_some_and(|(slot, seen)| !slot.vacate(seen))
        {}
    }

    /// The addresses whose windows count at `now`. Reads the whole table.
    pub(crate) fn tracked(&self, now: u32, span: u32) -> usize {
        let lines = (0..self.newest().end()).filter_map(|line| Some(self.chunk(line)?.slots(line)));
        lines
            .flatten()
            .filter(|slot| slot.counts_at(now, span))
            .count()
    }

    pub(crate) fn overflowed(&self) -> u64 {
        self.overflow.requests()
    }

    #[inline]
    fn newest(&self) -> Level {
        Level(self.newest.load(Relaxed))
    }

    #[inline]
    fn chunk(&self, line: usize) -> Option<&Chunk> {
        self.chunks.get(line / CHUNK_LINES)?.get()
    }

    fn make_chunk(&self, line: usize) -> &Chunk {
        self.chunks[line / CHUNK_LINES].get_or_init(Chunk::boxed)
    }

    /// The key's live slot and its head. It may miss a slot that is being activated.
    #[inline(always)]
    fn search(&self, key: Key, hash: u64) -> Option<(Slot<'_>, Head)> {
        let newest = self.newest();
        for level in self.levels.iter().rev().filter(|&&level| level <= newest) {
            let home = level.home(hash);
            let Some(home_chunk) = self.chunk(home) else {
                continue;
            };
            for (probe, line) in level.probes(hash).enumerate() {
                if let Some(chunk) = self.chunk(line) {
                    let [first, second] = chunk.slots(line);
                    if let Some(found) = first.if_holding(key).or_else(|| second.if_holding(key)) {
                        return Some(found);
                    }
                }
                // The next line is likelier to hold the key than the reach is to be in the cache.
                if probe > 0 && probe >= home_chunk.reach(home) {
                    break;
                }
            }
        }
        None
    }

    /// Gives the key a live slot, unless another first sight at its gate wins. Either way the
    /// caller searches again. False if there is no room.
    #[inline(never)]
    fn make_room(&self, key: Key, hash: u64, span: u32, timer: &Timer) -> bool {
        let gate = &self.gates[hash as usize % GATES];
        let latest = gate.latest();
        if let Some(Claim { second, slot }) = latest {
            // Its thread may have stalled, and it may be this very key's.
            let (line, place) = (slot as usize / LINE_SLOTS, slot as usize % LINE_SLOTS);
            self.make_chunk(line).slots(line)[place].activate(second);
        }
        if self.search(key, hash).is_some() {
            return true;
        }
        // Read after the search: if the key's old slot was reused, this is no earlier than that.
        let second = timer.latest();
        let Some(slot) = self.claim(key, hash, second, span) else {
            return gate.latest() != latest;
        };
        if gate.pass(
            latest,
            Claim {
                second,
                slot: slot.number as u32,
            },
        ) {
            slot.activate(second);
        } else {
            slot.abandon();
        }
        true
    }

    /// Tries the newest level, then opens later ones, and last goes back to the older ones.
    fn claim(&self, key: Key, hash: u64, now: u32, span: u32) -> Option<Slot<'_>> {
        let newest = self.newest();
        let (older, later) = self
            .levels
            .split_at(self.levels.partition_point(|&level| level < newest));
        for level in later.iter().chain(older.iter().rev()) {
            if *level > newest {
                self.newest.fetch_max(level.0, Relaxed);
            }
            let probes = if Some(level) == self.levels.last() {
                PROBES
            } else {
                EARLY_PROBES
            };
            for (probe, line) in level.probes(hash).take(probes).enumerate() {
                let slots = self.make_chunk(line).slots(line);
                if let Some(&slot) = slots.iter().find(|slot| slot.claim(key, now, span)) {
                    let home = level.home(hash);
                    self.make_chunk(home).extend_reach(home, probe);
                    return Some(slot);
                }
            }
        }
        None
    }
}
