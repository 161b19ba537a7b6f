//! One key with its windows, and the steps by which it changes hands.

use super::{
    Key,
    tag::{State, Tag},
};
use crate::{
    meter::{
        MeterRequest,
        rolling::{Head, Salted, Window},
    },
    sync::{AcqRel, Acquire, AtomicU64, Relaxed, Release},
};
use std::iter;

/// Half a cache line: all that a common decision reads and writes of a key.
#[repr(C, align(32))]
pub(super) struct Record {
    /// A [`Tag`]. Writes are Release and reads Acquire, and pair with each other.
    tag: AtomicU64,
    /// The rest of the key. It is written only while the record is claimed.
    low: AtomicU64,
    /// The window of the table's first column.
    pub(super) first: Window,
}

#[cfg(all(target_pointer_width = "64", not(ringlimit_loom)))]
const _: () = assert!(size_of::<Record>() == 32);

impl Record {
    pub(super) fn unused() -> Record {
        Record {
            tag: AtomicU64::new(Tag::UNUSED.0),
            low: AtomicU64::new(0),
            first: Window::default(),
        }
    }

    #[inline]
    pub(super) fn tag(&self) -> Tag {
        // Acquire: pairs with the Release in `change` and `set`, and shows the key and its windows.
        Tag(self.tag.load(Acquire))
    }

    #[inline]
    #[must_use]
    pub(super) fn change(&self, from: Tag, to: State) -> bool {
        // AcqRel: pairs with the Acquire in `tag`, and with other changes.
        (self
            .tag
            .compare_exchange(from.0, from.with(to).0, AcqRel, Relaxed))
        .is_ok()
    }

    /// For the thread that has claimed it.
    #[inline]
    pub(super) fn set(&self, tag: Tag) {
        // Release: pairs with the Acquire in `tag`.
        self.tag.store(tag.0, Release);
    }

    /// The key that goes with this tag, for as long as the tag's generation stays.
    #[inline]
    pub(super) fn key(&self, tag: Tag) -> Key {
        // Acquire: pairs with the Release in `write_key`, so a new key comes with a changed tag.
        let (low, high) = (self.low.load(Acquire), tag.high());
        Key { low, high }
    }

    /// For the thread that has claimed it.
    #[inline]
    pub(super) fn write_key(&self, key: Key) {
        // Release: pairs with the Acquire in `key`.
        self.low.store(key.low, Release);
    }

    /// Whether the owner still has the record, which is then not taken for idle until it is again.
    #[inline]
    fn confirm(&self, owner: Tag) -> bool {
        self.tag() == owner || self.spare(owner)
    }

    #[cold]
    fn spare(&self, owner: Tag) -> bool {
        loop {
            let tag = self.tag();
            if !tag.is_held() || tag.with(State::Live) != owner {
                return false;
            }
            if !tag.is(State::Closing) || self.change(tag, State::Spared) {
                return true;
            }
        }
    }
}

/// A record with the windows of its further columns.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub(super) record: &'a Record,
    pub(super) further: &'a [Window],
    pub(super) number: u32,
}

impl<'a> Row<'a> {
    #[inline]
    pub(super) fn windows(self) -> impl Iterator<Item = &'a Window> {
        iter::once(&self.record.first).chain(self.further)
    }

    /// One of its windows, for the key that holds it with this tag.
    #[inline(always)]
    pub(super) fn slot(self, tag: Tag, window: &'a Window) -> Slot<'a> {
        let (owner, number) = (tag.with(State::Live), self.number);
        Slot {
            record: self.record,
            window,
            holding: Holding { owner, number },
        }
    }

    /// Whether the record still has this tag, and `step` holds for each window, with its column.
    #[inline(always)]
    pub(super) fn all_windows(
        self,
        tag: Tag,
        step: impl Fn(usize, Salted<'_>, Head) -> bool,
    ) -> bool {
        let holds = |column, window: &Window| {
            let window = window.salted(tag.generation());
            let seen = window.head();
            self.record.tag() == tag && step(column, window, seen)
        };
        holds(0, &self.record.first)
            && (self.further.iter().zip(1..)).all(|(window, column)| holds(column, window))
    }

    /// Claims a live record in which nothing counts, unless its key comes back meanwhile.
    /// `fence_off` changes the head of a column if that is idle.
    #[inline]
    pub(super) fn claim_if_idle(
        self,
        live: Tag,
        fence_off: impl Fn(usize, Salted<'_>, Head) -> bool,
    ) -> bool {
        // A thread that read a head before this fails its swap. One that reads it later sees the tag.
        self.claim_unless_spared(live, |closing| self.all_windows(closing, fence_off))
    }

    /// Claims a live record if `may_go` holds once it is closing, and nobody uses it from then on.
    #[inline]
    pub(super) fn claim_unless_spared(self, live: Tag, may_go: impl FnOnce(Tag) -> bool) -> bool {
        if !self.record.change(live, State::Closing) {
            return false;
        }
        let closing = live.with(State::Closing);
        if may_go(closing) && self.record.change(closing, State::Claimed) {
            return true;
        }
        // It can only go from the one to the other. If it is neither, it has been cleared.
        let _ = [closing, live.with(State::Spared)]
            .iter()
            .any(|&it| self.record.change(it, State::Live));
        false
    }
}

/// One window of a key that has been found. Each step checks that the record is still that key's.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub(super) record: &'a Record,
    pub(super) window: &'a Window,
    pub(super) holding: Holding,
}

/// One key's time in one record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holding {
    /// In the state `Live`.
    pub(super) owner: Tag,
    pub(super) number: u32,
}

impl<'a> Slot<'a> {
    /// The window and its head. `None` if the key has gone.
    #[inline(always)]
    pub(crate) fn open(self) -> Option<(Salted<'a>, Head)> {
        let window = self.window.salted(self.holding.owner.generation());
        // The tag is read last, so it vouches for the key and for the head.
        let seen = window.head();
        self.record
            .confirm(self.holding.owner)
            .then_some((window, seen))
    }

    /// Takes a step until no other thread comes between. `None` if the key has gone.
    #[inline(always)]
    pub(crate) fn retry<T>(self, step: impl Fn(Salted<'_>, Head) -> Option<T>) -> Option<T> {
        loop {
            let (window, seen) = self.open()?;
            if let result @ Some(_) = step(window, seen) {
                return result;
            }
        }
    }

    /// Charges the cost if it fits. `None` if the key has gone.
    #[inline(never)]
    pub(crate) fn charge<M: MeterRequest>(self, request: M) -> Option<M::Answer> {
        self.retry(|window, seen| request.try_charge(window, seen))
    }

    /// What `charge` would say, charging nothing.
    pub(crate) fn look<M: MeterRequest>(self, request: M) -> Option<M::Answer> {
        self.retry(|window, seen| request.try_look(window, seen))
    }
}
