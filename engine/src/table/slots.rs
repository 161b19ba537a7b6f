//! Finds a key's slot, or claims one for it.

use super::{
    key::Key,
    levels::Level,
    line::Line,
    memory::{Lines, Memory},
    slot::Slot,
};
use crate::{
    sync::{
        AtomicU64, Relaxed,
        size::{CROWDED_SIXTEENTHS, EARLY_PROBES, LINE_SLOTS, PROBES},
    },
    window::{Head, WindowRequest},
};
use std::ops::Range;

pub(super) struct Slots {
    /// The latest [`Level`] to have been opened. Relaxed, because the gate orders it before
    /// every search that must not miss.
    newest: AtomicU64,
    lines: Lines,
    pub(super) levels: Box<[Level]>,
}

impl Slots {
    pub(super) fn new(ceiling: usize, memory: Memory) -> Slots {
        let levels = match memory {
            Memory::AsNeeded => Level::growing(ceiling),
            Memory::UpFront => [Level::whole(ceiling)].into(),
        };
        Slots {
            newest: AtomicU64::new(levels[0].0),
            lines: Lines::new(levels.last().map_or(0, |level| level.end()), memory),
            levels,
        }
    }

    #[inline]
    pub(super) fn newest(&self) -> Level {
        Level(self.newest.load(Relaxed))
    }

    /// The slot in which most keys are found.
    #[inline(always)]
    pub(super) fn guess(&self, key: Key, hash: u64) -> Option<Slot<'_>> {
        let home = match self.lines.home_up_front(hash) {
            Some(home) => home,
            None => self.lines.as_needed(self.newest().home(hash))?,
        };
        Some(home.guess(key))
    }

    pub(super) fn numbered(&self, number: usize) -> Slot<'_> {
        self.lines
            .get_or_make(number / LINE_SLOTS)
            .slot(number % LINE_SLOTS)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Slot<'_>> {
        let lines = (0..self.newest().end()).filter_map(|line| self.lines.get(line));
        lines.flat_map(Line::slots)
    }

    /// The key's live slot and its head. It may miss a slot that is being activated.
    #[inline(always)]
    pub(super) fn search(&self, key: Key, hash: u64) -> Option<(Slot<'_>, Head)> {
        let newest = self.newest();
        match self.search_in(newest, key, hash) {
            None if newest.first() > 0 => {
                let older = self.levels.iter().rev().filter(|&&level| level < newest);
                for &level in older {
                    if let found @ Some(_) = self.search_in(level, key, hash) {
                        return found;
                    }
                }
                None
            }
            found => found,
        }
    }

    #[inline(always)]
    fn search_in(&self, level: Level, key: Key, hash: u64) -> Option<(Slot<'_>, Head)> {
        let home = self.lines.get(level.home(hash))?;
        if let found @ Some(_) = home.find(key) {
            return found;
        }
        let mut number = home.number;
        for probe in 0..home.reach(hash) {
            number = level.after(number, probe);
            if let found @ Some(_) = self.lines.get(number).and_then(|line| line.find(key)) {
                return found;
            }
        }
        None
    }

    /// Tries the newest level, then opens later ones, and last goes back to the older ones.
    #[inline(always)]
    pub(super) fn claim(&self, key: Key, hash: u64, request: WindowRequest) -> Option<Slot<'_>> {
        let newest = self.newest();
        let claimed = self
            .lines
            .get_or_make(newest.home(hash))
            .claim(key, request);
        claimed.or_else(|| self.claim_farther(key, hash, request.now, request.span))
    }

    /// It takes the request in pieces, so that the common case keeps them in registers.
    #[inline(never)]
    fn claim_farther(&self, key: Key, hash: u64, now: u32, span: u32) -> Option<Slot<'_>> {
        let (newest, request) = (self.newest(), WindowRequest::new(now, span, 0, 1));
        // Most keys that come here find room nearby.
        let nearby = self.claim_in(newest, 1..EARLY_PROBES, key, hash, request);
        nearby.or_else(|| self.claim_elsewhere(newest, key, hash, request))
    }

    #[cold]
    fn claim_elsewhere(
        &self,
        newest: Level,
        key: Key,
        hash: u64,
        request: WindowRequest,
    ) -> Option<Slot<'_>> {
        let near = |level| self.claim_in(level, 0..EARLY_PROBES, key, hash, request);
        let far = |level| self.claim_in(level, EARLY_PROBES..PROBES, key, hash, request);
        let older = self.levels.partition_point(|&level| level < newest);
        let (older, later) = self.levels.split_at(older);
        let last = *later.last()?;
        let in_later = later.iter().find_map(|&level| {
            if level > newest {
                self.newest.fetch_max(level.0, Relaxed);
            }
            let is_roomy = || level != last && !self.is_crowded(level, hash, request);
            near(level).or_else(|| is_roomy().then(|| far(level))?)
        });
        // The older levels drain, so they spare the last one long searches.
        let in_older = || older.iter().rev().find_map(|&level| near(level));
        in_later.or_else(in_older).or_else(|| far(last))
    }

    #[inline(always)]
    fn claim_in(
        &self,
        level: Level,
        probes: Range<usize>,
        key: Key,
        hash: u64,
        request: WindowRequest,
    ) -> Option<Slot<'_>> {
        for (probe, line) in level.probes(hash).enumerate().take(probes.end) {
            if probe >= probes.start
                && let Some(slot) = self.lines.get_or_make(line).claim(key, request)
            {
                self.lines
                    .get_or_make(level.home(hash))
                    .extend_reach(hash, probe);
                return Some(slot);
            }
        }
        None
    }

    /// Judged by a sample. Sooner or later some key is unlucky even in a roomy level, and the next
    /// would then take twelve times the memory, and slow every search.
    #[cold]
    fn is_crowded(&self, level: Level, hash: u64, request: WindowRequest) -> bool {
        let lines = level.sample(hash).filter_map(|line| self.lines.get(line));
        let taken = (lines.flat_map(Line::slots)).filter(|slot| !slot.is_free(request));
        taken.count() * 16 > level.sample(hash).len() * LINE_SLOTS * CROWDED_SIXTEENTHS
    }
}
