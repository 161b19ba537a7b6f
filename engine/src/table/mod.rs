//! From keys to windows: a lock-free hash table that reuses idle slots in place.
//!
//! At most one live slot holds a key. A new key claims a slot, and then makes that claim count
//! with one swap of the key's gate; `docs/internals.md` argues each race.

mod gate;
mod hashing;
mod index;
mod key;
mod levels;
mod line;
mod memory;
mod overflow;
mod slot;
mod slots;
#[cfg(all(test, not(ringlimit_loom)))]
mod tests;
mod together;

pub(crate) use hashing::{FastHasher, StableHasher};
pub(crate) use index::{Edit, Found, Index};
pub(crate) use key::{Key, Keys, ShortKey};
pub(crate) use memory::Memory;
pub(crate) use slot::Slot;
pub(crate) use together::{Part, Place, charge_all};

use crate::{
    Error,
    sync::{OnceBox, size::GATES},
    time::{ticks::Ticks, timer::Timer},
    window::{Head, Settlement, WindowAnswer, WindowRequest},
};
use gate::{Claim, Gate};
use hashing::Scatter;
use levels::group_among;
use overflow::Overflow;
use slots::Slots;
use std::convert::identity;

pub(crate) const DEFAULT_CEILING: usize = 1_000_000;
const HIGHEST_CEILING: usize = 1_000_000_000;

/// `of` says what the keys are, in the plural.
pub(crate) fn check_ceiling(ceiling: usize, of: &str) -> Result<usize, Error> {
    if (1..=HIGHEST_CEILING).contains(&ceiling) {
        return Ok(ceiling);
    }
    Err(Error::invalid(format!(
        "the ceiling of {ceiling} {of} is not from 1 to {HIGHEST_CEILING}"
    )))
}

/// Where a charge was made, so that it can be given back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receipt {
    key: Key,
    tick: u32,
    cost: u32,
    /// How often the key's slot had been cleared. `None` in an overflow window.
    clears: Option<u32>,
}

/// The windows of one period. Every request to it has the span of its [`Ticks`].
pub(crate) struct Table {
    keys: Keys,
    scatter: Scatter,
    slots: Slots,
    ticks: Ticks,
    gates: OnceBox<[Gate; GATES]>,
    overflow: Overflow,
}

impl Table {
    pub(crate) fn new(keys: Keys, ticks: Ticks, ceiling: usize, memory: Memory) -> Table {
        Table {
            keys,
            scatter: Scatter::new(),
            slots: Slots::new(ceiling, memory),
            ticks,
            gates: OnceBox::default(),
            overflow: Overflow::default(),
        }
    }

    #[inline]
    pub(crate) fn ticks(&self) -> Ticks {
        self.ticks
    }

    /// The hash that chooses a key's lines and its gate.
    #[inline(always)]
    pub(crate) fn place(&self, key: Key) -> u64 {
        match key.tail {
            None => self.scatter.short(key.word),
            Some([_, high]) if self.keys == Keys::SecretHashes => high,
            Some(_) => self.scatter.long(key.to_hash()),
        }
    }

    /// The slot in which most keys are found.
    #[inline(always)]
    fn guess(&self, key: Key) -> Option<Slot<'_>> {
        self.slots.guess(key, self.place(key))
    }

    /// A quicker `charge` for a key in its home line. After `None`, nothing has been charged.
    #[inline(always)]
    pub(crate) fn try_charge<T>(
        &self,
        key: Key,
        request: WindowRequest,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        self.guess(key)?.try_charge(key, request, present)
    }

    /// The key's slot and its head, if it is in its home line. The head may be of no window.
    /// `meanwhile` runs while that line is on its way from memory.
    #[inline(always)]
    pub(crate) fn at_home<T>(
        &self,
        key: Key,
        hash: u64,
        meanwhile: impl FnOnce() -> T,
    ) -> (Option<(Slot<'_>, Head)>, T) {
        let Some(slot) = self.slots.guess(key, hash) else {
            return (None, meanwhile());
        };
        let done = meanwhile();
        (slot.head_beside(key).map(|head| (slot, head)), done)
    }

    /// Charges the cost if it fits. A key that is refused takes no slot.
    #[inline(never)]
    pub(crate) fn charge(&self, key: Key, request: WindowRequest, timer: &Timer) -> WindowAnswer {
        self.charge_anywhere(key, self.place(key), request, timer, |_| ())
            .0
    }

    /// `charge`, with a receipt that is good if the cost fitted.
    #[inline(never)]
    pub(crate) fn reserve(
        &self,
        key: Key,
        request: WindowRequest,
        timer: &Timer,
    ) -> (WindowAnswer, Receipt) {
        let clears = |slot: Slot<'_>| slot.clears();
        let guessed = self.guess(key).and_then(|slot| {
            let clears = Some(clears(slot));
            Some((slot.try_charge(key, request, identity)?, clears))
        });
        let (answer, clears) = guessed
            .unwrap_or_else(|| self.charge_anywhere(key, self.place(key), request, timer, clears));
        let receipt = Receipt {
            key,
            tick: answer.tick(),
            cost: request.cost,
            clears,
        };
        (answer, receipt)
    }

    /// True only if the cost fits. It is false too if finding out would take more than a glance.
    #[inline]
    fn plainly_fits(&self, key: Key, request: WindowRequest) -> bool {
        let slot = self.guess(key).filter(|slot| slot.head_for(key).is_some());
        slot.is_some_and(|slot| slot.window().plainly_fits(request))
    }

    /// Brings a charge to its true amount.
    pub(crate) fn settle(&self, receipt: Receipt, amount: u64, timer: &Timer) {
        let present = self.ticks.request(timer.now(), 0, 1);
        match present.settlement(receipt.cost, amount) {
            Settlement::GiveBack(amount) => self.give_back(receipt, present, amount),
            Settlement::Charge(excess) => _ = self.charge(receipt.key, excess, timer),
        }
    }

    /// The steps of `charge`. `inspect` sees the key's slot, if it has one, before the charge.
    #[inline(always)]
    pub(crate) fn charge_anywhere<T>(
        &self,
        key: Key,
        hash: u64,
        request: WindowRequest,
        timer: &Timer,
        inspect: impl Fn(Slot<'_>) -> T,
    ) -> (WindowAnswer, Option<T>) {
        let gate = self.gate(hash);
        loop {
            let latest = gate.latest();
            if !gate.is_finished(latest) {
                // Its thread may have stalled, and it may be this very key's.
                self.slots.numbered(latest.slot()).activate(latest.tick());
            }
            if let Some((slot, seen)) = self.slots.search(key, hash) {
                let seen_of_slot = inspect(slot);
                match slot.window().try_charge(seen, request) {
                    Some(answer) => return (answer, Some(seen_of_slot)),
                    None => continue,
                }
            }
            if !request.fits(0) {
                return (WindowAnswer::of_empty(request), None);
            }
            // Read after the search: if the key's old slot was reused, this is no earlier.
            let request = request.not_before(self.ticks.at(timer.latest()));
            let Some(slot) = self.slots.claim(key, hash, request) else {
                match gate.latest() == latest {
                    true => return (self.overflow.charge(hash, request), None),
                    false => continue,
                }
            };
            let claim = Claim::new(request.now, slot.number());
            if !gate.pass(latest, claim) {
                slot.abandon(request.now);
                continue;
            }
            let seen_of_slot = inspect(slot);
            if let Some(answer) = slot.window().try_start(Head::pending(request.now), request) {
                gate.finish(claim);
                return (answer, Some(seen_of_slot));
            }
        }
    }

    #[inline(always)]
    fn gate(&self, hash: u64) -> &Gate {
        let open = || Box::new(std::array::from_fn(|_| Gate::default()));
        &self.gates.get_or_init(open)[group_among(GATES, hash)]
    }

    /// Takes a step on the key's window until it succeeds. `None` if the key has no slot.
    fn with_slot<T>(&self, key: Key, step: impl Fn(Slot<'_>, Head) -> Option<T>) -> Option<T> {
        let hash = self.place(key);
        loop {
            let (slot, seen) = self.slots.search(key, hash)?;
            // A step may end without a look at the head, and only that vouches for the key.
            if slot.window().head() == seen
                && let Some(result) = step(slot, seen)
            {
                return Some(result);
            }
        }
    }

    /// What the key's own window would say, charging nothing.
    pub(crate) fn look(&self, key: Key, request: WindowRequest) -> WindowAnswer {
        let answer = self.with_slot(key, |slot, seen| slot.window().try_look(seen, request));
        answer.unwrap_or_else(|| WindowAnswer::of_empty(request))
    }

    /// Takes up to `amount` out of the receipt's tick, unless that has expired or been cleared.
    pub(crate) fn give_back(&self, receipt: Receipt, request: WindowRequest, amount: u32) {
        let Receipt {
            key, tick, clears, ..
        } = receipt;
        if clears.is_none() {
            let window = self.overflow.window(self.place(key));
            return window.give_back(request, tick, amount);
        }
        self.with_slot(key, |slot, seen| match clears == Some(slot.clears()) {
            true => slot.window().try_give_back(seen, request, tick, amount),
            false => Some(()),
        });
    }

    /// Each tick that counts in the key's window, with its count, oldest first.
    pub(crate) fn counts(&self, key: Key, request: WindowRequest) -> Vec<(u32, u32)> {
        let counts = self.with_slot(key, |slot, seen| slot.window().try_counts(seen, request));
        counts.unwrap_or_default()
    }

    /// Gives back all that the key's window holds, and voids its receipts. The key keeps its slot.
    pub(crate) fn clear(&self, key: Key, request: WindowRequest) {
        let void_receipts = || {
            self.with_slot(key, |slot, _| {
                slot.count_clear();
                Some(())
            })
        };
        void_receipts();
        for (tick, _) in self.counts(key, request) {
            self.with_slot(key, |slot, seen| {
                slot.window().try_give_back(seen, request, tick, u32::MAX)
            });
        }
        // Again, for the charges that were made meanwhile and have gone with the rest.
        void_receipts();
    }

    /// Each key with its counts, one window after another. Reads the whole table.
    pub(crate) fn contents(
        &self,
        request: WindowRequest,
    ) -> impl Iterator<Item = (Key, Vec<(u32, u32)>)> {
        (self.slots.all()).filter_map(move |slot| slot.contents(request))
    }

    /// The keys whose windows count at the time of the request. Reads the whole table.
    pub(crate) fn tracked(&self, request: WindowRequest) -> usize {
        let in_use = self.slots.all().filter(|slot| slot.is_in_use(request));
        in_use.count()
    }

    pub(crate) fn overflowed(&self) -> u64 {
        self.overflow.requests()
    }
}
