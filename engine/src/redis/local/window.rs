//! One window as a node knows it: what Redis last said, and the node's own charges.
//!
//! The own charges are in a lock-free [`Window`], whose limit is what Redis has confirmed of them
//! and the node's share. A batch is the difference between that window and what has been sent.

use crate::{
    MAX_QUOTA,
    meter::rolling::{Window, WindowRequest},
    redis::{
        counters::Reason,
        counting::{
            adjust::Adjustment,
            answer::WindowState,
            window::{Reading, Shape},
        },
    },
    time::ticks::LAST_TICK,
    value::period::Period,
};
use arc_swap::ArcSwap;
use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{
            AtomicBool, AtomicU64,
            Ordering::{AcqRel, Relaxed},
        },
    },
};

/// The number of the tick in which a window was first read. Those before it have numbers too.
const FIRST_NUMBER: u64 = 1 << 24;
/// Milliseconds after which charges that Redis has not confirmed mean that it cannot take them.
const OVERDUE: u64 = 2000;
const NEVER: u64 = u64::MAX;

/// Counts by the number of their tick, oldest first.
#[derive(Clone, Default, PartialEq, Eq)]
struct Tally {
    sum: u64,
    counts: Arc<[(u32, u32)]>,
}

impl Tally {
    fn new(counts: impl IntoIterator<Item = (u32, u32)>) -> Tally {
        let counts: Arc<[_]> = counts.into_iter().filter(|&(_, count)| count > 0).collect();
        Tally {
            sum: counts.iter().map(|&(_, count)| u64::from(count)).sum(),
            counts,
        }
    }

    /// The sum of what counts at the time of the request, and the oldest tick of that.
    #[inline]
    fn at(&self, request: WindowRequest) -> (u64, Option<u32>) {
        let mut sum = self.sum;
        for &(tick, count) in &*self.counts {
            if request.counts(tick) {
                return (sum, Some(tick));
            }
            sum -= u64::from(count);
        }
        (0, None)
    }

    fn count(&self, tick: u32) -> u32 {
        let at = self.counts.binary_search_by_key(&tick, |&(tick, _)| tick);
        at.map_or(0, |at| self.counts[at].1)
    }

    fn at_most(&self, ceiling: impl Fn(u32) -> u32) -> Tally {
        Tally::new(
            self.counts
                .iter()
                .map(|&(tick, count)| (tick, count.min(ceiling(tick)))),
        )
    }
}

/// What Redis said of the window, all nodes' charges together.
#[derive(Clone)]
struct Heard {
    counts: Tally,
    tick: u32,
    /// On the store's clock.
    time: u64,
    /// On the node's.
    received: u64,
}

/// Replaced whole, so that charges are never confirmed without the reading that holds them.
struct View {
    heard: Heard,
    /// The own charges that `heard` holds, less any that have been given back.
    confirmed: Tally,
}

pub(crate) struct LocalWindow {
    own: Window,
    view: ArcSwap<View>,
    /// The time of the oldest change that is in no batch yet.
    unsent_since: AtomicU64,
    /// The same for the batch that is under way. Relaxed: it publishes nothing.
    sent_since: AtomicU64,
    /// The store's tick that has [`FIRST_NUMBER`].
    origin: u64,
    shape: Shape,
    /// The own charges that Redis has, or will have once the batch under way has arrived. Held by
    /// whatever replaces the view, never by a charge.
    sent: Mutex<Tally>,
    pub(crate) key: Arc<str>,
    pub(super) slot: Option<u16>,
    /// Whether the outbox has it in each of its queues. Relaxed: written under that one's lock.
    pub(super) is_queued: AtomicBool,
    pub(super) is_hurried: AtomicBool,
}

pub(super) struct Charged {
    pub(super) state: WindowState,
    /// False if the window changed meanwhile. The charge must then be given back, and made anew.
    pub(super) is_sound: bool,
    /// Whether half the share is used, with no batch under way.
    pub(super) is_pressing: bool,
}

fn number(tick: u64, origin: u64) -> u32 {
    (tick + FIRST_NUMBER)
        .saturating_sub(origin)
        .clamp(1, LAST_TICK.into()) as u32
}

impl Heard {
    fn new(reading: &Reading, origin: u64, received: u64) -> Heard {
        let counts = reading
            .counts
            .iter()
            .map(|&(tick, count)| (number(tick, origin), count));
        Heard {
            counts: Tally::new(counts),
            tick: number(reading.tick, origin),
            time: reading.time,
            received,
        }
    }
}

impl LocalWindow {
    pub(super) fn new(
        key: Arc<str>,
        slot: Option<u16>,
        shape: Shape,
        reading: &Reading,
        received: u64,
    ) -> LocalWindow {
        let heard = Heard::new(reading, reading.tick, received);
        LocalWindow {
            own: Window::default(),
            view: ArcSwap::from_pointee(View {
                heard,
                confirmed: Tally::default(),
            }),
            unsent_since: NEVER.into(),
            sent_since: NEVER.into(),
            origin: reading.tick,
            shape,
            sent: Mutex::default(),
            key,
            slot,
            is_queued: false.into(),
            is_hurried: false.into(),
        }
    }

    fn tick(&self, number: u32) -> u64 {
        (u64::from(number) + self.origin).saturating_sub(FIRST_NUMBER)
    }

    /// A request in this tick, or in a later one that the own charges have reached.
    fn present(&self, tick: u32) -> WindowRequest {
        let request = WindowRequest {
            now: tick,
            span: self.shape.span,
            limit: 0,
            cost: 1,
        };
        request.not_before(self.own.open().1.tick())
    }

    /// Charges the cost if it is within the node's share, and leaves the window well below its
    /// limit. `time` is one that the store's clock has reached.
    #[inline]
    pub(super) fn charge(&self, limit: u32, cost: u32, time: u64) -> Result<Charged, Reason> {
        let view = self.view.load();
        let tick = number(time / self.shape.tick_millis(), self.origin).max(view.heard.tick);
        let present = self.present(tick);
        let (in_store, oldest) = view.heard.counts.at(WindowRequest {
            now: tick,
            ..present
        });
        let (confirmed, _) = view.confirmed.at(present);
        let share = u64::from(limit / 20);
        let room = u64::from(limit - limit / 10).saturating_sub(in_store);
        let allowed = (confirmed + share.min(room)).min(MAX_QUOTA) as u32;
        let own = self.own.charge(WindowRequest {
            limit: allowed,
            cost,
            ..present
        });
        if !own.fits() {
            return Err(if room < share {
                Reason::NearLimit
            } else {
                Reason::ShareSpent
            });
        }

        // The ticks of a minute are seconds, so this gives the reset in ticks.
        let usage = own.in_seconds(Period::MINUTE, 0).usage;
        let unconfirmed = usage.used().saturating_sub(confirmed);
        let own_oldest = (own.tick() + usage.reset).saturating_sub(present.span);
        let (now, oldest) = (
            self.tick(tick),
            self.tick(oldest.unwrap_or(tick).min(own_oldest)),
        );
        let counts = [(
            oldest.max(self.shape.first_tick(now)),
            (in_store + unconfirmed) as u32,
        )];
        let answer = self.shape.answer((time, now), &counts, (limit, cost), true);
        Ok(Charged {
            state: WindowState {
                answer,
                tick: self.tick(own.tick()),
            },
            is_sound: own.tick() == present.now && Arc::ptr_eq(&view, &self.view.load()),
            is_pressing: 2 * unconfirmed > share && self.sent_since.load(Relaxed) == NEVER,
        })
    }

    /// Tells whether Redis then has, or is being sent, more of that tick than is left.
    pub(super) fn give_back(&self, tick: u64, amount: u32) -> bool {
        let (sent, tick) = (self.sent(), number(tick, self.origin));
        let left = self.own_counts(tick).count(tick).saturating_sub(amount);
        let view = self.view.load();
        // First, so that what is given back never adds to the share.
        if view.confirmed.count(tick) > left {
            let confirmed = view
                .confirmed
                .at_most(|it| if it == tick { left } else { u32::MAX });
            self.view.store(Arc::new(View {
                heard: view.heard.clone(),
                confirmed,
            }));
        }
        self.own.give_back(self.present(tick), tick, amount);
        sent.count(tick) > left
    }

    fn sent(&self) -> MutexGuard<'_, Tally> {
        self.sent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn own_counts(&self, tick: u32) -> Tally {
        loop {
            let (own, head) = self.own.open();
            if let Some(counts) = own.try_counts(head, self.present(tick)) {
                return Tally::new(counts);
            }
        }
    }

    /// Tells whether this is the first change since the last batch.
    #[inline]
    pub(super) fn note_change(&self, now: u64) -> bool {
        // AcqRel: pairs with the swap in `take_unsent`, which either sees the change or comes first.
        self.unsent_since.fetch_min(now, AcqRel) == NEVER
    }

    /// The time of the oldest change that Redis has not confirmed.
    #[inline]
    pub(super) fn waiting_since(&self) -> Option<u64> {
        let since = self
            .unsent_since
            .load(Relaxed)
            .min(self.sent_since.load(Relaxed));
        (since != NEVER).then_some(since)
    }

    #[inline]
    pub(super) fn is_overdue(&self, now: u64) -> bool {
        self.waiting_since()
            .is_some_and(|since| since + OVERDUE <= now)
    }

    /// What has changed since the last batch, which must have been confirmed.
    pub(super) fn take_unsent(&self) -> Option<Adjustment> {
        let mut sent = self.sent();
        self.sent_since
            .store(self.unsent_since.load(Relaxed), Relaxed);
        // AcqRel: pairs with the one in `note_change`.
        self.unsent_since.swap(NEVER, AcqRel);
        let own = self.own_counts(0);
        // Read after the counts, so that a tick which they have lost meanwhile is passed over.
        let present = self.present(0);
        let ticks = own
            .counts
            .iter()
            .chain(&*sent.counts)
            .map(|&(tick, _)| tick);
        let changes = ticks.map(|tick| {
            (
                tick,
                i64::from(own.count(tick)) - i64::from(sent.count(tick)),
            )
        });
        let changes: BTreeMap<_, _> = changes
            .filter(|&(tick, change)| change != 0 && present.counts(tick))
            .collect();
        if changes.is_empty() {
            self.sent_since.store(NEVER, Relaxed);
            return None;
        }
        *sent = own;
        let changes = changes
            .into_iter()
            .rev()
            .map(|(tick, change)| (self.tick(tick), change));
        Some(Adjustment {
            key: self.key.clone(),
            shape: self.shape,
            changes: changes.collect(),
        })
    }

    /// Redis has the batch, and read the window after it, at some moment of `asked`.
    pub(super) fn confirm(&self, reading: &Reading, asked: Range<u64>) {
        let (sent, own) = (self.sent(), self.own_counts(0));
        let heard = self.newer(&self.view.load(), reading, asked);
        let confirmed = sent.at_most(|tick| own.count(tick));
        self.view.store(Arc::new(View { heard, confirmed }));
        self.sent_since.store(NEVER, Relaxed);
    }

    /// Redis read the window at some moment of `asked`.
    pub(crate) fn learn(&self, reading: &Reading, asked: Range<u64>) {
        let (_sent, view) = (self.sent(), self.view.load_full());
        let heard = self.newer(&view, reading, asked);
        self.view.store(Arc::new(View {
            heard,
            confirmed: view.confirmed.clone(),
        }));
    }

    /// Replies can overtake each other. Of two from one millisecond, the fuller is the safer.
    fn newer(&self, view: &View, reading: &Reading, asked: Range<u64>) -> Heard {
        let (old, new) = (&view.heard, Heard::new(reading, self.origin, asked.end));
        let is_newer =
            asked.start > old.received || (new.time, new.counts.sum) >= (old.time, old.counts.sum);
        if is_newer { new } else { old.clone() }
    }
}
