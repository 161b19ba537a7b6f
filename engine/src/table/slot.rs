//! One address's place in the table, and the states that it goes through.
//!
//! The head's tag is the state: vacant, then pending while one thread writes the key, then the
//! key's family. A slot is claimed only in a later second than any that its head has shown
//! while live, so a live head never repeats and a stale swap fails.

use super::{
    chunk::{Chunk, Entry},
    key::{Family, Key},
};
use crate::{
    sync::{Acquire, Release},
    value::verdict::{Ask, Verdict},
    window::{AtomicHead, Head, Window},
};

const VACANT: u8 = 0;
/// The sum holds the family that the slot will have.
const PENDING: u8 = 3;

#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub(super) chunk: &'a Chunk,
    pub(super) entry: &'a Entry,
    /// Counted over the whole table.
    pub(super) number: usize,
}

fn is_live(head: Head) -> bool {
    head.tag() == Family::V4 as u8 || head.tag() == Family::V6 as u8
}

impl<'a> Slot<'a> {
    #[inline]
    fn head(self) -> &'a AtomicHead {
        &self.entry.window.head
    }

    #[inline]
    pub(super) fn window(self) -> &'a Window {
        &self.entry.window
    }

    #[inline]
    fn may_hold(self, key: Key) -> bool {
        // Acquire: pairs with the Release in `claim`, so a new key comes with a changed head, and
        // with the second in which the old key was replaced.
        self.entry.word.load(Acquire) == key.word
    }

    /// The head, if the slot is this key's. That holds for as long as the head stays the same.
    #[inline]
    pub(super) fn head_for(self, key: Key) -> Option<Head> {
        let head = self.head().load();
        // Acquire: as in `may_hold`.
        let same = head.tag() == key.family as u8
            && self.may_hold(key)
            && key
                .tail
                .is_none_or(|tail| self.chunk.tail(self.number).load(Acquire) == tail);
        same.then_some(head)
    }

    /// `None` if the slot is not this key's, or another thread came between.
    #[inline(always)]
    pub(crate) fn try_charge(self, key: Key, ask: Ask) -> Option<Verdict> {
        self.window().try_charge(self.head_for(key)?, ask)
    }

    /// Like `head_for`, but reads the head only of a slot that may be the key's.
    #[inline]
    pub(super) fn if_holding(self, key: Key) -> Option<(Slot<'a>, Head)> {
        self.may_hold(key)
            .then(|| Some((self, self.head_for(key)?)))?
    }

    pub(super) fn counts_at(self, now: u32, span: u32) -> bool {
        let head = self.head().load();
        is_live(head) && !head.is_idle(now, span)
    }

    /// Takes the slot if nothing in it counts, and writes the key. Lookups pass over it until
    /// it is activated. Nobody else can take it meanwhile, so a late key harms no other owner.
    pub(super) fn claim(self, key: Key, now: u32, span: u32) -> bool {
        loop {
            let seen = self.head().load();
            let free = match seen.tag() {
                VACANT => seen.second() < now,
                PENDING => false,
                _ => seen.is_idle(now, span),
            };
            if !free {
                return false;
            }
            if self
                .head()
                .swap(seen, Head::new(now, PENDING, 0, key.family as u32))
            {
                break;
            }
        }
        // Release: pairs with the Acquire in `may_hold` and `head_for`.
        self.entry.word.store(key.word, Release);
        if let Some(tail) = key.tail {
            self.chunk.tail(self.number).store(tail, Release);
        }
        true
    }

    /// Makes live the claim of this second, unless that has been done. Any thread may.
    pub(super) fn activate(self, second: u32) {
        let seen = self.head().load();
        if seen.tag() == PENDING && seen.second() == second {
            let _ = self
                .head()
                .swap(seen, Head::new(second, seen.sum() as u8, 0, 0));
        }
    }

    /// Gives up a claim that was never live, so the slot can be claimed again in this second.
    pub(super) fn abandon(self) {
        let claim = self.head().load();
        let _ = self
            .head()
            .swap(claim, Head::new(claim.second() - 1, VACANT, 0, 0));
    }

    /// Forgets a live window, unless its head has changed.
    pub(super) fn vacate(self, seen: Head) -> bool {
        self.head()
            .swap(seen, Head::new(seen.second(), VACANT, 0, 0))
    }
}
