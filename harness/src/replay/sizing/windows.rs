//! The meters of one limit, by the number of their client.

use super::meter::{Decay, Meter};

/// The replay as it would have gone with one limit out of the way, by that limit's number.
pub(super) type Trial = u32;

#[derive(Default)]
pub(in crate::replay) struct Windows {
    slots: Vec<Slot>,
    /// The slots that have allocated something, which is freed once they are idle.
    large: Vec<Large>,
    sweep_at: usize,
}

#[derive(Clone, Default)]
struct Slot {
    meter: Meter,
    peak: u64,
    /// What the caller noted with the peak. 0 before the first.
    note: u32,
    /// Its place in `large`, from 1, with the bit [`HAS_COPIES`].
    large: u32,
}

/// It spares most requests a look into `large`.
const HAS_COPIES: u32 = 1 << 31;

impl Slot {
    fn place(&self) -> Option<usize> {
        ((self.large & !HAS_COPIES) as usize).checked_sub(1)
    }
}

const _: () = assert!(size_of::<Slot>() <= 32);

struct Large {
    slot: u32,
    /// The meter in each trial in which it differs.
    copies: Vec<(Trial, Meter)>,
}

/// Grows by an eighth, since a cap on memory counts what is merely reserved too.
#[inline]
pub(in crate::replay) fn reach<T: Clone + Default>(list: &mut Vec<T>, at: usize) -> &mut T {
    if at >= list.len() {
        if at >= list.capacity() {
            list.reserve_exact(at - list.len() + at / 8 + 16);
        }
        list.resize(at + 1, T::default());
    }
    &mut list[at]
}

impl Windows {
    /// Comes before anything else is done with a slot.
    #[inline]
    pub(in crate::replay) fn open(&mut self, slot: u32, now: u64) {
        reach(&mut self.slots, slot as usize);
        if self.large.len() > self.sweep_at {
            self.sweep(now);
        }
    }

    #[cold]
    fn sweep(&mut self, now: u64) {
        let mut kept = 0;
        self.large.retain(|Large { slot, copies }| {
            let slot = &mut self.slots[*slot as usize];
            let meters = copies.iter().map(|(_, copy)| copy).chain([&slot.meter]);
            if meters.into_iter().any(|meter| meter.end() > now) {
                kept += 1;
                slot.large = kept | slot.large & HAS_COPIES;
            } else {
                (slot.meter, slot.large) = (Meter::default(), 0);
            }
            slot.large > 0
        });
        self.sweep_at = self.large.len() * 3 / 2 + 1024;
    }

    #[inline]
    fn copies(&self, slot: u32) -> &[(Trial, Meter)] {
        match self.slots[slot as usize].large {
            ..HAS_COPIES => &[],
            place => &self.large[(place - HAS_COPIES) as usize - 1].copies,
        }
    }

    #[inline]
    pub(super) fn has_copies(&self, slot: u32) -> bool {
        self.slots[slot as usize].large >= HAS_COPIES
    }

    /// Charges the meter in each of these trials that has a copy of it or needs one, with the
    /// amount for that trial. The replay's own meter is to get `usual` afterwards.
    pub(super) fn add_in_trials(
        &mut self,
        slot: u32,
        now: u64,
        amounts: impl Iterator<Item = (Trial, u64)>,
        usual: u64,
        decay: Decay,
    ) {
        for (trial, amount) in amounts {
            let place = self.slots[slot as usize].place();
            let copies = place.map_or(&mut [][..], |place| &mut self.large[place].copies);
            match copies.iter_mut().find(|it| it.0 == trial) {
                Some((_, copy)) => copy.add(now, amount, decay),
                None if amount == usual => continue,
                None => self.meter_mut(slot, Some(trial)).add(now, amount, decay),
            };
        }
    }

    /// Those in which the meter has gone its own way.
    #[inline]
    pub(super) fn trials(&self, slot: u32) -> impl Iterator<Item = Trial> {
        self.copies(slot).iter().map(|&(trial, _)| trial)
    }

    /// `None` stands for the replay itself.
    #[inline]
    pub(super) fn meter(&self, slot: u32, trial: Option<Trial>) -> &Meter {
        let copy = trial.and_then(|trial| self.copies(slot).iter().find(|it| it.0 == trial));
        copy.map_or(&self.slots[slot as usize].meter, |(_, copy)| copy)
    }

    /// In a trial, the meter goes its own way from here on.
    pub(super) fn meter_mut(&mut self, slot: u32, trial: Option<Trial>) -> &mut Meter {
        let Some(trial) = trial else {
            return &mut self.slots[slot as usize].meter;
        };
        let place = self.enlarge(slot);
        let copies = &mut self.large[place].copies;
        let at = copies
            .iter()
            .position(|it| it.0 == trial)
            .unwrap_or_else(|| {
                self.slots[slot as usize].large |= HAS_COPIES;
                copies.push((trial, self.slots[slot as usize].meter.clone()));
                copies.len() - 1
            });
        &mut copies[at].1
    }

    /// The replay's own, and each trial's.
    pub(super) fn meters_mut(&mut self, slot: u32) -> impl Iterator<Item = &mut Meter> {
        let slot = &mut self.slots[slot as usize];
        let large = slot.place().map(|place| &mut self.large[place]);
        let copies = large.into_iter().flat_map(|it| &mut it.copies);
        copies.map(|(_, copy)| copy).chain([&mut slot.meter])
    }

    /// Charges the replay's own meter, and gives what counts then.
    #[inline]
    pub(in crate::replay) fn add(&mut self, slot: u32, now: u64, amount: u64, decay: Decay) -> u64 {
        let Slot { meter, large, .. } = &mut self.slots[slot as usize];
        let level = meter.add(now, amount, decay);
        if *large == 0 && matches!(meter, Meter::Many(_)) {
            self.enlarge(slot);
        }
        level
    }

    /// Gives its index in `large`.
    fn enlarge(&mut self, slot: u32) -> usize {
        let place = &mut self.slots[slot as usize].large;
        if *place == 0 {
            let copies = Vec::new();
            self.large.push(Large { slot, copies });
            *place = self.large.len() as u32;
        }
        (*place & !HAS_COPIES) as usize - 1
    }

    /// Keeps the highest, and a note on it that is not 0.
    #[inline]
    pub(super) fn raise_peak(&mut self, slot: u32, peak: u64, note: impl FnOnce() -> u32) {
        let slot = &mut self.slots[slot as usize];
        if peak > slot.peak || slot.note == 0 {
            (slot.peak, slot.note) = (peak, note());
        }
    }

    /// The slots that have a peak.
    pub(super) fn peaks(&self) -> impl Iterator<Item = (u32, u64)> {
        let with_peak = (0..).zip(&self.slots).filter(|(_, slot)| slot.note > 0);
        with_peak.map(|(number, slot)| (number, slot.peak))
    }

    pub(super) fn note(&self, slot: u32) -> u32 {
        self.slots[slot as usize].note
    }

    /// Forgets what counts, and keeps the peaks.
    pub(super) fn empty(&mut self) {
        self.large.clear();
        for slot in &mut self.slots {
            (slot.meter, slot.large) = (Meter::default(), 0);
        }
    }
}
