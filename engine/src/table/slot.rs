//! One key's place in a table, and the states that it goes through.
//!
//! A slot is vacant, then pending while one thread writes the key, then live. A live slot is
//! claimed again only in a later tick than any that its head has shown, so a swap that was meant
//! for an earlier owner fails.

use super::{key::Key, line::Line};
use crate::{
    sync::{Acquire, Release, size::LINE_SLOTS},
    window::{Head, Window, WindowAnswer, WindowRequest},
};

#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub(super) line: Line<'a>,
    pub(super) place: usize,
}

#[inline(always)]
fn is_free(seen: Head, request: WindowRequest) -> bool {
    match seen.is_window() {
        true => !request.counts(seen.tick()),
        false => seen.is_vacant() && seen.tick() <= request.now,
    }
}

impl<'a> Slot<'a> {
    /// Counted over the whole table.
    #[inline]
    pub(super) fn number(self) -> usize {
        self.line.number * LINE_SLOTS + self.place
    }

    #[inline(always)]
    pub(crate) fn window(self) -> &'a Window {
        &self.line.entries.windows[self.place]
    }

    #[inline(always)]
    fn word(self) -> u32 {
        // Acquire: pairs with the Release in `claim`, so a new key comes with a changed head, and
        // with the time at which the old key was replaced.
        self.line.entries.words[self.place].load(Acquire)
    }

    #[inline(always)]
    fn tail(self) -> Option<[u64; 2]> {
        let [low, high] = &self.line.annex.tails(self.line.number)?.0[self.place];
        // Acquire: as in `word`.
        Some([low.load(Acquire), high.load(Acquire)])
    }

    /// How often it has been cleared.
    #[inline]
    pub(super) fn clears(self) -> u32 {
        self.line.annex.clears(self.number())
    }

    pub(super) fn count_clear(self) {
        self.line.annex.count_clear(self.number());
    }

    /// The head, if the key is this one. That holds for as long as the head stays the same.
    #[inline(always)]
    pub(super) fn head_beside(self, key: Key) -> Option<Head> {
        let head = self.window().head();
        let is_tail =
            |[low, high]: [u64; 2]| self.tail().is_some_and(|it| it[0] == low && it[1] == high);
        let same = self.word() == key.word && key.tail.is_none_or(is_tail);
        same.then_some(head)
    }

    /// The head, if the slot is live and this key's.
    #[inline(always)]
    pub(super) fn head_for(self, key: Key) -> Option<Head> {
        self.head_beside(key).filter(|head| head.is_window())
    }

    /// For a slot in its key's home line. `None` if it is not this key's, or another thread came
    /// between.
    #[inline(always)]
    pub(super) fn try_charge<T>(
        self,
        key: Key,
        request: WindowRequest,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        let seen = self.head_beside(key)?;
        self.window().try_charge_busy_or(
            seen,
            request,
            present,
            #[inline(always)]
            |present| {
                self.prefetch_next_lines();
                self.window().try_charge_quiet(seen, request, present)
            },
        )
    }

    /// For where the key has been found at home. The processor gets there by guessing, while that
    /// line is still on its way. If the key is not in it after all, the next are then coming too.
    #[inline(always)]
    pub(crate) fn prefetch_next_lines(self) {
        self.line.prefetch_next();
    }

    /// Like `head_for`, but reads the head only of a slot that may be the key's.
    #[inline(always)]
    pub(super) fn head_if_holding(self, key: Key) -> Option<Head> {
        (self.word() == key.word).then(|| self.head_for(key))?
    }

    /// The key and the counts of a slot that counts anything.
    pub(super) fn contents(self, request: WindowRequest) -> Option<(Key, Vec<(u32, u32)>)> {
        loop {
            let seen = self.window().head();
            if !seen.is_window() || !request.counts(seen.tick()) {
                return None;
            }
            let key = Key::stored(self.word(), self.tail());
            if let Some(counts) = self.window().try_counts(seen, request) {
                return (!counts.is_empty()).then_some((key, counts));
            }
        }
    }

    pub(super) fn is_in_use(self, request: WindowRequest) -> bool {
        let head = self.window().head();
        head.is_window()
            && request.counts(head.tick())
            && (head.plainly_counts(request) || self.contents(request).is_some())
    }

    pub(super) fn is_free(self, request: WindowRequest) -> bool {
        is_free(self.window().head(), request)
    }

    /// Takes the slot if nothing in it counts, and writes the key. Lookups pass over it until
    /// it is live. Nobody else can take it meanwhile, so a late key harms no other owner.
    #[inline(always)]
    pub(super) fn claim(self, key: Key, request: WindowRequest) -> bool {
        loop {
            let seen = self.window().head();
            if !is_free(seen, request) {
                return false;
            }
            if self.window().swap(seen, Head::pending(request.now)) {
                break;
            }
        }
        // Release: pairs with the Acquire in `word` and `tail`.
        self.line.entries.words[self.place].store(key.word, Release);
        if let Some(tail) = key.tail {
            let halves = &self.line.annex.make_tails(self.line.number).0[self.place];
            for (half, bits) in halves.iter().zip(tail) {
                half.store(bits, Release);
            }
        }
        true
    }

    /// Makes live the claim of this tick, unless that has been done. Any thread may.
    pub(super) fn activate(self, tick: u32) {
        let _ = self
            .window()
            .swap(Head::pending(tick), Head::first(tick, 0));
    }

    /// Gives up a claim that was never live.
    pub(super) fn abandon(self, tick: u32) {
        let _ = self.window().swap(Head::pending(tick), Head::vacant(tick));
    }
}
