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
        size::{EARLY_PROBES, LINE_SLOTS, PROBES},
    },
    window::{Head, WindowRequest},
};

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
            Memory::UpFront { .. } => [Level::whole(ceiling)].into(),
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
        self.lines.get_or_make(number / LINE_SLOTS).slots()[number % LINE_SLOTS]
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Slot<'_>> {
        let lines = (0..self.newest().end()).filter_map(|line| self.lines.get(line));
        lines.flat_map(Line::slots)
    }

    /// The key's live slot and its head. It may miss a slot that is being activated.
    #[inline(always)]
    pub(super) fn search(&self, key: Key, hash: u64) -> Option<(Slot<'_>, Head)> {
        let newest = self.newest();
        for level in self.levels.iter().rev().filter(|&&level| level <= newest) {
            let Some(home) = self.lines.get(level.home(hash)) else {
                continue;
            };
            let (reach, mut number, mut line) = (home.reach(), home.number, Some(home));
            for probe in 0.. {
                if let Some([first, second]) = line.map(Line::slots)
                    && let Some(found) = first.if_holding(key).or_else(|| second.if_holding(key))
                {
                    return Some(found);
                }
                if probe >= reach {
                    break;
                }
                number = level.after(number, probe);
                line = self.lines.get(number);
            }
        }
        None
    }

    /// Tries the newest level, then opens later ones, and last goes back to the older ones.
    #[inline(always)]
    pub(super) fn claim(&self, key: Key, hash: u64, request: WindowRequest) -> Option<Slot<'_>> {
        let newest = self.newest();
        let at_home = self.lines.get_or_make(newest.home(hash)).slots();
        let claimed = at_home.into_iter().find(|slot| slot.claim(key, request));
        claimed.or_else(|| self.claim_farther(newest, key, hash, request))
    }

    #[inline(never)]
    fn claim_farther(
        &self,
        newest: Level,
        key: Key,
        hash: u64,
        request: WindowRequest,
    ) -> Option<Slot<'_>> {
        let older = self.levels.partition_point(|&level| level < newest);
        let (older, later) = self.levels.split_at(older);
        for level in later.iter().chain(older.iter().rev()) {
            if *level > newest {
                self.newest.fetch_max(level.0, Relaxed);
            }
            let is_last = Some(level) == self.levels.last();
            let probes = if is_last { PROBES } else { EARLY_PROBES };
            for (probe, line) in level.probes(hash).take(probes).enumerate() {
                let slots = self.lines.get_or_make(line).slots();
                if let Some(&slot) = slots.iter().find(|slot| slot.claim(key, request)) {
                    self.lines.get_or_make(level.home(hash)).extend_reach(probe);
                    return Some(slot);
                }
            }
        }
        None
    }
}
