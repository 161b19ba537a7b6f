//! The windows whose charges Redis does not have yet, and the batches that take them there.
//!
//! Each slot of a cluster has a lane, and a single server has one. A lane has one batch under
//! way, which is sent unchanged until Redis confirms it. Its number keeps it from counting twice.

use super::{
    copies::{MOST_OF_ACCOUNTS, MOST_OF_CLIENTS},
    window::LocalWindow,
};
use crate::{
    redis::{
        counting::{
            adjust::{Adjustment, Once, adjust},
            reading::Reading,
        },
        link::Link,
    },
    store::StoreError,
};
use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::sync::Notify;

/// For how many milliseconds charges gather. The longer, the less Redis has to do.
const GATHERING: u64 = 880;
/// So few windows all go with the first that is due, so that a quiet node makes one call for them.
const FEW: usize = 16;
/// A full batch holds up the server's other clients for about a millisecond.
const MOST_IN_A_BATCH: usize = 256;
/// A batch that an outage has kept for longer counts for nothing, so Redis can forget its number.
const BATCH_LIFETIME: Duration = Duration::from_secs(3600);

/// A cluster's slot, or `None` on a single server.
pub(super) type Slot = Option<u16>;
/// A place in the order of hurried windows.
pub(super) type Ticket = u64;

pub(super) struct Batch {
    slot: Slot,
    number: u64,
    /// On the store's clock.
    last_moment: u64,
    first_ticket: Option<Ticket>,
    windows: Vec<Arc<LocalWindow>>,
    adjustments: Vec<Adjustment>,
}

impl Batch {
    /// `marker` is the key of this node's lane.
    pub(super) async fn send(
        &self,
        link: &Link,
        marker: &str,
        deadline: Duration,
    ) -> Result<Vec<Reading>, StoreError> {
        let once = Once {
            marker,
            number: self.number,
            last_moment: self.last_moment,
            marker_ttl: 2 * BATCH_LIFETIME,
        };
        adjust(link, &self.adjustments, Some(once), deadline).await
    }
}

/// A window is in each queue once at most.
#[derive(Default)]
struct Lane {
    /// With the time at which each is due.
    queued: VecDeque<(u64, Arc<LocalWindow>)>,
    hurried: VecDeque<(Ticket, Arc<LocalWindow>)>,
    under_way: Option<Arc<Batch>>,
}

impl Lane {
    fn has_work(&self, now: u64) -> bool {
        let is_due = self.queued.front().is_some_and(|(due, _)| *due <= now);
        is_due || !self.hurried.is_empty() || self.under_way.is_some()
    }

    fn take_windows(&mut self, now: u64) -> (Vec<Arc<LocalWindow>>, Vec<Adjustment>) {
        let (mut windows, mut adjustments) = (Vec::<Arc<LocalWindow>>::new(), Vec::new());
        let mut keys = HashSet::new();
        let is_due = self.queued.front().is_some_and(|(due, _)| *due <= now);
        let now = if is_due && self.queued.len() <= FEW {
            u64::MAX
        } else {
            now
        };
        while windows.len() < MOST_IN_A_BATCH {
            let is_hurried = !self.hurried.is_empty();
            let queue = if is_hurried {
                &mut self.hurried
            } else {
                &mut self.queued
            };
            let Some((_, window)) = queue.front().filter(|(due, _)| is_hurried || *due <= now)
            else {
                break;
            };
            // A key is in a batch once. This entry opens the next.
            if keys.contains(&window.key) {
                break;
            }
            let window = window.clone();
            queue.pop_front();
            if is_hurried {
                &window.is_hurried
            } else {
                &window.is_queued
            }
            .store(false, Relaxed);
            if let Some(adjustment) = window.take_unsent() {
                keys.insert(window.key.clone());
                adjustments.push(adjustment);
                windows.push(window);
            }
        }
        (windows, adjustments)
    }
}

#[derive(Default)]
struct Lanes {
    by_slot: BTreeMap<Slot, Lane>,
    queued: usize,
    last_ticket: Ticket,
    last_batch: u64,
}

#[derive(Default)]
pub(super) struct Outbox {
    lanes: Mutex<Lanes>,
    /// Wakes the batch sender for a window that should not wait.
    pub(super) bell: Notify,
}

impl Outbox {
    fn lanes(&self) -> MutexGuard<'_, Lanes> {
        self.lanes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queued windows cannot be dropped, so while there are too many the node takes no new ones.
    pub(super) fn has_room(&self) -> bool {
        self.lanes().queued < MOST_OF_ACCOUNTS + MOST_OF_CLIENTS
    }

    /// Puts the window into a batch within a second.
    pub(super) fn queue(&self, window: &Arc<LocalWindow>, now: u64) {
        let mut lanes = self.lanes();
        if !window.is_queued.swap(true, Relaxed) {
            lanes.queued += 1;
            let lane = lanes.by_slot.entry(window.slot).or_default();
            lane.queued.push_back((now + GATHERING, window.clone()));
        }
    }

    /// Has the batch sender send the window now.
    pub(super) fn hurry(&self, window: &Arc<LocalWindow>) {
        if !window.is_hurried.load(Relaxed) {
            self.put_first(window);
            self.bell.notify_one();
        }
    }

    /// Puts the window into the next batch.
    pub(super) fn put_first(&self, window: &Arc<LocalWindow>) -> Ticket {
        let mut lanes = self.lanes();
        lanes.last_ticket += 1;
        let ticket = lanes.last_ticket;
        if !window.is_hurried.swap(true, Relaxed) {
            let lane = lanes.by_slot.entry(window.slot).or_default();
            lane.hurried.push_back((ticket, window.clone()));
        }
        ticket
    }

    /// Whether Redis has confirmed all that was put first in this lane, up to the ticket.
    pub(super) fn is_confirmed(&self, slot: Slot, ticket: Ticket) -> bool {
        self.lanes().by_slot.get(&slot).is_none_or(|lane| {
            let under_way = lane.under_way.as_ref().and_then(|batch| batch.first_ticket);
            let first = under_way.or(lane.hurried.front().map(|(ticket, _)| *ticket));
            first.is_none_or(|first| first > ticket)
        })
    }

    pub(super) fn slots_with_work(&self, now: u64) -> Vec<Slot> {
        let lanes = self.lanes();
        let with_work = lanes.by_slot.iter().filter(|(_, lane)| lane.has_work(now));
        with_work.map(|(slot, _)| *slot).collect()
    }

    /// The batch that is under way, or else a new one of what is hurried or due by `now`. `time`
    /// is the store's.
    pub(super) fn next_batch(&self, slot: Slot, now: u64, time: u64) -> Option<Arc<Batch>> {
        let lanes = &mut *self.lanes();
        let lane = lanes.by_slot.get_mut(&slot)?;
        if lane.under_way.is_none() {
            let (first_ticket, queued) = (
                lane.hurried.front().map(|(ticket, _)| *ticket),
                lane.queued.len(),
            );
            let (windows, adjustments) = lane.take_windows(now);
            lanes.queued -= queued - lane.queued.len();
            lanes.last_batch += 1;
            let (number, last_moment) =
                (lanes.last_batch, time + BATCH_LIFETIME.as_millis() as u64);
            let batch = Batch {
                slot,
                number,
                last_moment,
                first_ticket,
                windows,
                adjustments,
            };
            lane.under_way = (!batch.windows.is_empty()).then(|| Arc::new(batch));
        }
        let batch = lane.under_way.clone();
        if batch.is_none() && lane.queued.is_empty() {
            lanes.by_slot.remove(&slot);
        }
        batch
    }

    /// Takes in the reply to the batch that is under way in its lane.
    pub(super) fn confirm(&self, batch: &Batch, readings: &[Reading], asked: Range<u64>) {
        for (window, reading) in batch.windows.iter().zip(readings) {
            window.confirm(reading, asked.clone());
        }
        if let Some(lane) = self.lanes().by_slot.get_mut(&batch.slot) {
            lane.under_way = None;
        }
    }

    /// The time of the oldest change that Redis has not confirmed.
    pub(super) fn oldest(&self) -> Option<u64> {
        let lanes = self.lanes();
        let windows = lanes.by_slot.values().flat_map(|lane| {
            let under_way = lane.under_way.iter().flat_map(|batch| &batch.windows);
            lane.queued
                .iter()
                .map(|(_, window)| window)
                .chain(under_way)
        });
        windows.filter_map(|window| window.waiting_since()).min()
    }
}
