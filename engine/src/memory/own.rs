//! The windows that an account keeps itself, so that they are found without a lookup.

use crate::{
    Error,
    meter::{calendar::BillingDays, rolling::Window},
    sync::{Acquire, AtomicU32, OnceBox, Relaxed, Release, size::RING_BUCKETS},
    time::ticks::LAST_TICK,
};
use crossbeam_utils::CachePadded;

const UNUSED: u32 = 0;
/// Moving a window's time on by this much empties it.
pub(super) const WHOLE_WINDOW: u32 = RING_BUCKETS as u32;
/// How far an account's time may be moved on: 17 million clears.
const MAX_SKEW: u32 = 1 << 30;
/// How far the time of one id's windows may be moved on.
pub(super) const MAX_ID_SKEW: u32 = 1 << 24;
const _: () = assert!(LAST_TICK < u32::MAX - MAX_SKEW - MAX_ID_SKEW - 2 * WHOLE_WINDOW);

/// Set in the number of an id whose windows are one word, which clearing sets to 0.
pub(super) const WORD: u32 = 1 << 31;
/// Set in that of one whose windows hold places, which no clear may free.
pub(super) const PLACES: u32 = 1 << 30;

/// Which of an account's windows counts for a rule.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OwnId {
    pub(super) number: u32,
    /// Added to the time. It rises by a whole window when the number goes to another rule, so that
    /// every account's old usage has expired without a visit to any.
    pub(super) skew: u32,
}

impl OwnId {
    /// That of the account layer.
    pub(crate) const ACCOUNT: OwnId = OwnId {
        number: UNUSED,
        skew: 0,
    };
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct OwnWindows {
    /// Added to the time of all that roll. Clearing moves it on by a whole window, so everything
    /// expires at once and no head ever repeats.
    skew: AtomicU32,
    account: Window,
    others: WindowTree,
    pub(crate) billing: BillingDays,
}

impl OwnWindows {
    /// What is added to the time of this id's rolling window.
    #[inline]
    pub(crate) fn skew(&self, id: OwnId) -> u32 {
        self.clears() + id.skew
    }

    /// It changes with each clear.
    #[inline]
    pub(super) fn clears(&self) -> u32 {
        // Acquire: pairs with the Release in `clear`, and shows the words emptied.
        self.skew.load(Acquire)
    }

    /// `None` if it has never been needed.
    pub(crate) fn get(&self, id: OwnId) -> Option<&Window> {
        match id.number {
            UNUSED => Some(&self.account),
            number => self.others.get(number),
        }
    }

    #[inline]
    pub(crate) fn get_or_insert(&self, id: OwnId) -> &Window {
        match id.number {
            UNUSED => &self.account,
            number => self.others.get_or_insert(number),
        }
    }

    /// Each with the number of its id.
    pub(super) fn for_each(&self, visit: &mut impl FnMut(u32, &Window)) {
        visit(UNUSED, &self.account);
        self.others.for_each(visit);
    }

    pub(crate) fn clear(&self) -> Result<(), Error> {
        let later = |skew| Some(skew + WHOLE_WINDOW).filter(|&skew| skew < MAX_SKEW);
        later(self.clears()).ok_or_else(|| {
            Error::conflict("this account cannot be cleared again; remove it and make it anew")
        })?;
        // The words come first, so that this clear takes no charge that has seen it counted.
        self.others.for_each(&mut |number, window| {
            if number & WORD != 0 {
                window.set_word(0, 0);
            }
        });
        let _ = self.skew.fetch_update(Release, Relaxed, later);
        Ok(())
    }
}

/// A tree that only grows, with its root inside the account: one action needs no allocation.
/// The bits of an id spell the way down, so the tree stays shallow.
#[derive(Default)]
#[repr(C)]
struct WindowTree {
    window: Window,
    /// Set once. Relaxed, because the window is ready before it has an owner.
    id: AtomicU32,
    below: OnceBox<CachePadded<[WindowTree; 2]>>,
}

impl WindowTree {
    fn get(&self, id: u32) -> Option<&Window> {
        let (mut node, mut way) = (self, id as usize);
        while node.id.load(Relaxed) != id {
            node = &node.below.get()?[way % 2];
            way /= 2;
        }
        Some(&node.window)
    }

    #[inline]
    fn get_or_insert(&self, id: u32) -> &Window {
        let (mut node, mut way) = (self, id as usize);
        while node.owner_or(id) != id {
            node = &node.below.get_or_init(Box::default)[way % 2];
            way /= 2;
        }
        &node.window
    }

    fn for_each(&self, visit: &mut impl FnMut(u32, &Window)) {
        if let id @ 1.. = self.id.load(Relaxed) {
            visit(id, &self.window);
        }
        for node in self.below.get().into_iter().flat_map(|below| below.iter()) {
            node.for_each(visit);
        }
    }

    #[inline]
    fn owner_or(&self, id: u32) -> u32 {
        match self.id.load(Relaxed) {
            UNUSED => self
                .id
                .compare_exchange(UNUSED, id, Relaxed, Relaxed)
                .err()
                .unwrap_or(id),
            owner => owner,
        }
    }
}
