//! One window as a node knows it: what Redis last said, and the node's own changes since.

use super::{
    clock::{TRUSTED_FOR, at_most},
    pending::{NEVER, Pending},
};
use crate::{
    redis::{
        clock::MILLISECOND,
        counters::Reason,
        counting::{adjust::Adjustment, answer::WindowState, reading::Reading, shape::Shape},
    },
    value::usage::LayerAnswer,
};
use std::{
    ops::Range,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

/// A window with a lower limit, or a bucket of a smaller size, is always left to Redis.
pub(super) const LEAST_LIMIT: u64 = 100;
/// Milliseconds after which charges that Redis has not confirmed mean that it cannot take them.
const OVERDUE: u64 = 2000;

/// What a charge reads comes first here and in the window, so that it touches few cache lines.
#[repr(C)]
struct State {
    /// All nodes' charges together, less what has expired since Redis told them.
    heard: Reading,
    /// Its oldest tick, which spares a charge the look at its counts.
    oldest_heard: Option<u64>,
    /// In no batch yet.
    unsent: Pending,
    /// In the batch that is under way.
    sent: Pending,
    /// The one under which Redis was last asked.
    billing_day: u8,
    /// Whether the next batch is to read it even if it has not changed.
    is_watched: bool,
    /// The store's time of the last reading, and the node's time in which that was taken.
    read_at: u64,
    asked: Range<u64>,
}

#[repr(C)]
pub(crate) struct LocalWindow {
    /// Until when the node may repeat a refusal. 0 unless the last request that Redis saw did not
    /// fit. Relaxed: written under the lock, and only a hint outside it.
    refuses_until: AtomicU64,
    /// Held for a few additions, and never while anything is waited for.
    state: Mutex<State>,
    shape: Arc<Shape>,
    pub(crate) key: Arc<str>,
    pub(super) slot: Option<u16>,
    /// Whether the outbox has it in each of its queues. Relaxed: written under that one's lock.
    pub(super) is_queued: AtomicBool,
    pub(super) is_hurried: AtomicBool,
}

/// What a request asks of a window, under the policy in force.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub(super) shape: &'a Shape,
    pub(super) limit: u64,
    pub(super) cost: u64,
    pub(super) billing_day: u8,
}

/// The node's time in milliseconds, and a time in nanoseconds that the store's clock has reached.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) now: u64,
    pub(super) time: u64,
}

pub(super) struct Charged {
    pub(super) state: WindowState,
    /// Whether it is the first change since the last batch.
    pub(super) is_first: bool,
    /// Whether half the share is used, with no batch under way.
    pub(super) is_pressing: bool,
}

/// How much a node may admit beyond what Redis has confirmed. A bucket cannot date a batch's
/// charges exactly, which may let as much through twice more, so it has a third of that.
#[inline]
fn share_of(shape: &Shape, capacity: u64) -> u64 {
    match shape {
        Shape::Bucket(_) => capacity / 60,
        _ => capacity / 20,
    }
}

impl State {
    #[inline]
    fn waiting_since(&self) -> u64 {
        self.unsent.since.min(self.sent.since)
    }

    /// Whether the reading says anything of this request's period.
    #[inline]
    fn is_current(&self, wanted: &Wanted<'_>, time: u64) -> bool {
        !wanted.shape.is_over(&self.heard, time)
            && (self.billing_day == wanted.billing_day
                || !matches!(wanted.shape, Shape::Calendar(_)))
    }
}

impl LocalWindow {
    pub(super) fn new(key: Arc<str>, slot: Option<u16>, shape: Arc<Shape>) -> LocalWindow {
        let state = State {
            heard: Reading::empty(0),
            oldest_heard: None,
            read_at: 0,
            asked: 0..0,
            billing_day: 1,
            unsent: Pending::default(),
            sent: Pending::default(),
            is_watched: false,
        };
        LocalWindow {
            state: Mutex::new(state),
            refuses_until: 0.into(),
            shape,
            key,
            slot,
            is_queued: false.into(),
            is_hurried: false.into(),
        }
    }

    #[inline]
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Charges the cost if it is within the node's share, and leaves the window well below its
    /// limit.
    #[inline]
    pub(super) fn charge(&self, wanted: &Wanted<'_>, at: Moment) -> Result<Charged, Reason> {
        let Wanted {
            shape, limit, cost, ..
        } = *wanted;
        let ((size, capacity), weight) = (shape.size(limit), shape.weight(limit, cost));
        if size < LEAST_LIMIT {
            return Err(Reason::SmallLimit);
        }
        let state = &mut *self.state();
        if state.waiting_since().saturating_add(OVERDUE) <= at.now {
            return Err(Reason::NotHeard);
        }
        if !state.is_current(wanted, at.time) {
            return Err(Reason::NewWindow);
        }
        let heard = &mut state.heard;
        shape.advance(heard, at.time);
        let oldest = shape.oldest_mark(heard);
        if state.oldest_heard.is_some_and(|tick| tick < oldest) {
            state.oldest_heard = heard.oldest_tick();
        }
        let unconfirmed = state.sent.added(oldest) + state.unsent.added(oldest) + weight;
        let share = share_of(shape, capacity);
        let room = (capacity - capacity / 10).saturating_sub(heard.used);
        if unconfirmed > share.min(room) {
            return Err(if room < share {
                Reason::NearLimit
            } else {
                Reason::ShareSpent
            });
        }

        let made = if matches!(shape, Shape::Bucket(_)) {
            heard.time
        } else {
            heard.mark
        };
        let is_first = state.unsent.note(shape, (made, weight as i64), at.now);
        let own = state.sent.changes.iter().chain(&state.unsent.changes);
        let first_own = own.map(|it| it.0).find(|&mark| mark >= oldest);
        let first = first_own.into_iter().chain(state.oldest_heard).min();
        let (mark, answer) = shape.admission(heard, (first, unconfirmed), (limit, cost));
        Ok(Charged {
            state: WindowState {
                answer,
                mark: Some(mark),
            },
            is_first,
            is_pressing: 2 * unconfirmed > share && state.sent.since == NEVER,
        })
    }

    /// Takes back a part of a charge. Tells whether that is the first change since the last batch,
    /// and whether Redis has, or is being sent, more than is left.
    pub(super) fn give_back(&self, mark: u64, weight: u64, at: Moment) -> (bool, bool) {
        let state = &mut *self.state();
        let weight = self
            .shape
            .returnable(mark, weight, at.time.max(state.heard.time));
        let is_first = state
            .unsent
            .note(&self.shape, (mark, -(weight as i64)), at.now);
        (is_first, state.unsent.changes.iter().any(|it| it.1 < 0))
    }

    #[inline]
    pub(super) fn may_refuse(&self, now: u64) -> bool {
        now < self.refuses_until.load(Relaxed)
    }

    /// Redis's refusal, if that is under a second old and the cost cannot fit yet. With it comes
    /// whether the window has to be queued for a new reading.
    pub(super) fn refusal(&self, wanted: &Wanted<'_>, at: Moment) -> Option<(LayerAnswer, bool)> {
        let state = &mut *self.state();
        let passed = at_most(at.now.saturating_sub(state.asked.start)) * MILLISECOND;
        let latest = (state.read_at + passed).max(state.heard.time);
        let answer_at =
            |time| (wanted.shape).answer(&state.heard, time, (wanted.limit, wanted.cost), false);
        if !self.may_refuse(at.now) || !state.is_current(wanted, latest) || answer_at(latest).fits()
        {
            return None;
        }
        let answer = answer_at(at.time.clamp(state.heard.time, latest));
        Some((answer, !std::mem::replace(&mut state.is_watched, true)))
    }

    /// What the last reading says of a cost that is not charged.
    pub(super) fn look(&self, wanted: &Wanted<'_>, time: u64) -> Option<LayerAnswer> {
        let state = self.state();
        let (heard, asked) = (&state.heard, (wanted.limit, wanted.cost));
        (state.is_current(wanted, time)).then(|| {
            wanted
                .shape
                .answer(heard, time.max(heard.time), asked, false)
        })
    }

    /// The time of the oldest change that Redis has not confirmed.
    pub(super) fn waiting_since(&self) -> Option<u64> {
        Some(self.state().waiting_since()).filter(|&since| since != NEVER)
    }

    /// What has changed since the last batch, which must have been confirmed.
    pub(super) fn take_unsent(&self) -> Option<Adjustment> {
        let state = &mut *self.state();
        let mut unsent = std::mem::take(&mut state.unsent);
        unsent.changes.retain(|it| it.1 != 0);
        unsent.changes.sort_unstable();
        let (changes, is_watched) = (
            unsent.changes.clone(),
            std::mem::take(&mut state.is_watched),
        );
        if !changes.is_empty() {
            state.sent = unsent;
        }
        (is_watched || !changes.is_empty()).then(|| Adjustment {
            key: self.key.clone(),
            shape: self.shape.clone(),
            changes,
        })
    }

    /// Redis has the batch, and read the window after it, at some moment of `asked`.
    pub(super) fn confirm(&self, reading: &Reading, asked: Range<u64>) {
        let state = &mut *self.state();
        self.hear(state, reading, asked);
        state.sent = Pending::default();
    }

    /// Redis read the window at some moment of `asked`.
    pub(crate) fn learn(&self, reading: &Reading, asked: Range<u64>) {
        self.hear(&mut self.state(), reading, asked);
    }

    /// As `learn`, where Redis was asked about a cost that did or did not fit.
    pub(super) fn learn_verdict(
        &self,
        reading: &Reading,
        asked: Range<u64>,
        billing_day: u8,
        fits: bool,
    ) {
        let state = &mut *self.state();
        if self.hear(state, reading, asked.clone()) {
            state.billing_day = billing_day;
            let until = if fits { 0 } else { asked.start + TRUSTED_FOR };
            self.refuses_until.store(until, Relaxed);
        }
    }

    /// Replies can overtake each other, so this tells whether the reading is the newest. Of two from
    /// one moment, the fuller is the safer.
    fn hear(&self, state: &mut State, reading: &Reading, asked: Range<u64>) -> bool {
        let is_newer = asked.start > state.asked.end
            || (reading.time, reading.used) >= (state.read_at, state.heard.used);
        if is_newer {
            if self.refuses_until.load(Relaxed) != 0 {
                (self.refuses_until).store(asked.start + TRUSTED_FOR, Relaxed);
            }
            state.heard.clone_from(reading);
            state.oldest_heard = reading.oldest_tick();
            (state.read_at, state.asked) = (reading.time, asked);
        }
        is_newer
    }
}
