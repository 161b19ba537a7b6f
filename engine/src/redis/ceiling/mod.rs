//! The ceiling of windows by address or attribute, whose keys any client can make up.
//!
//! Past it, Redis stores no more of their charges, and each node keeps its own in a bounded table.
//! A window is then what Redis has and what the node has. The node sends its part with the
//! request, so the script still decides all windows together, also once Redis has room again.

mod looks;
mod room;
mod table;

pub(super) use room::Gauge;
pub(crate) use room::Room;

use super::{
    Shared,
    counting::{
        answer::Answer,
        question::{Question, Reply},
        rules::{WindowCharge, WindowCharges, digest},
        window::{Counts, Shape},
    },
};
use crate::{MAX_QUOTA, meter::rolling::Settlement, store::StoreError};
use looks::LOOK_PERIOD;
use sha2::Digest;
use std::{
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};
use table::{Table, add_count, sum};

/// Its atomics are hints, and publish nothing.
pub(super) struct Ceiling {
    max_addresses: usize,
    /// The least of any master.
    room: Arc<AtomicU8>,
    charges: AtomicU64,
    started: Instant,
    /// In milliseconds since `started`.
    next_look: AtomicU64,
    /// The store's last known time, less the milliseconds since `started`.
    store_offset: AtomicU64,
    table: Mutex<Table>,
    /// Whether the table may have anything. Written under its lock.
    is_in_use: AtomicBool,
    /// Keeps a client from choosing keys that fall into one set of the table.
    salt: u64,
    overflowed: AtomicU64,
}

/// The node's part of one window of a request.
struct Part {
    key: u128,
    counts: Counts,
    /// The tick in which the cost is held while Redis decides, so that other requests see it.
    held_in: Option<u64>,
    cost: u32,
}

/// In the order of a question's address and windows. Dropping it lets go of the costs it holds.
struct Parts<'a>(&'a Ceiling, Vec<Option<Part>>);

impl Drop for Parts<'_> {
    fn drop(&mut self) {
        if !self.1.is_empty() {
            release(&mut self.0.table(), &self.1);
        }
    }
}

fn release(table: &mut Table, parts: &[Option<Part>]) {
    for part in parts.iter().flatten() {
        (part.held_in).inspect(|&tick| table.give_back(part.key, tick, part.cost));
    }
}

impl Ceiling {
    pub(super) fn new(max_addresses: usize) -> Ceiling {
        Ceiling {
            max_addresses,
            room: Arc::default(),
            charges: 0.into(),
            started: Instant::now(),
            next_look: LOOK_PERIOD.into(),
            store_offset: 0.into(),
            table: Mutex::new(Table::new(max_addresses)),
            is_in_use: false.into(),
            salt: RandomState::new().hash_one(0),
            overflowed: 0.into(),
        }
    }

    pub(super) fn overflowed(&self) -> u64 {
        self.overflowed.load(Relaxed)
    }

    fn room(&self) -> Room {
        Room::from_number(self.room.load(Relaxed))
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn age(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    fn key(&self, question: Question<'_>, window: &WindowCharge<'_>) -> u128 {
        digest(|hash| {
            hash.update(self.salt.to_le_bytes());
            hash.update(window.rule.id.to_le_bytes());
            hash.update(window.part.to_le_bytes());
            // Only the script knows whose a stored key is.
            if let Some(subject) = question.subject.filter(|_| window.rule.is_of_account()) {
                match subject.key() {
                    Some(id) => hash.update(id.0),
                    None => hash.update(subject.name().unwrap_or_default()),
                }
            }
        })
    }

    /// Notes in each window what the node has of it, and which charges Redis takes.
    fn hold<'a, 'b: 'a>(
        &self,
        question: Question<'_>,
        windows: impl Iterator<Item = &'a mut WindowCharge<'b>>,
        time: u64,
    ) -> Parts<'_> {
        let (room, mut table) = (self.room(), self.table());
        let parts = windows.map(|window| {
            let (rule, cost) = (window.rule, window.cost);
            let key = rule.has_parts.then(|| self.key(question, window))?;
            let counts = table.counts(key, &rule.shape, time);
            (window.in_node, window.room) = (sum(&counts), room);
            // A count that saturated could not be given back truly.
            let can_fit = window.in_node.saturating_add(cost) <= MAX_QUOTA as u32;
            let held_in = (question.charges && can_fit && room != Room::Plenty).then(|| {
                table.charge(key, rule, time, cost);
                time / rule.shape.tick_millis()
            });
            Some(Part {
                key,
                counts,
                held_in,
                cost,
            })
        });
        let parts = parts.collect();
        self.is_in_use.store(!table.clear_if_idle(time), Relaxed);
        Parts(self, parts)
    }

    /// Keeps the charges that Redis has left out, and adds the node's part to each reading. Gives
    /// the key of each of the question's windows whose charge it has kept.
    fn keep(
        &self,
        question: Question<'_>,
        mut parts: Parts<'_>,
        reply: &mut Reply,
    ) -> Vec<Option<u128>> {
        let (parts, mut table) = (std::mem::take(&mut parts.1), self.table());
        release(&mut table, &parts);
        let address = reply.address.iter_mut().map(|it| (it, reply.passed));
        let rest = reply.rest.iter_mut().flat_map(|rest| {
            let admitted = rest.admitted;
            rest.readings.iter_mut().map(move |it| (it, admitted))
        });
        let windows = question.address.iter().chain(question.windows).zip(parts);
        let kept =
            (windows.zip(address.chain(rest))).map(|((window, part), (reading, admitted))| {
                (self.store_offset).store(reading.time.wrapping_sub(self.age()), Relaxed);
                let (part, shape) = (part?, &window.rule.shape);
                let is_kept = admitted && !window.is_stored(reading);
                // All that the script was told counts, so that the answer agrees with it.
                let first = shape.first_tick(reading.tick);
                for (tick, count) in part.counts {
                    add_count(&mut reading.counts, tick.clamp(first, reading.tick), count);
                }
                is_kept.then(|| {
                    add_count(&mut reading.counts, reading.tick, window.cost);
                    let time = reading.tick * shape.tick_millis();
                    table.charge(part.key, window.rule, time, window.cost);
                    part.key
                })
            });
        let kept = Vec::from_iter(kept);
        if kept.iter().any(Option::is_some) {
            self.is_in_use.store(true, Relaxed);
            self.overflowed.fetch_add(1, Relaxed);
        }
        Vec::from_iter(kept.into_iter().skip(question.address.iter().len()))
    }
}

impl Shared {
    /// The store's time as far as this node knows, in milliseconds.
    fn store_time(&self) -> u64 {
        let offset = self.ceiling.store_offset.load(Relaxed);
        let of_redis = || offset.wrapping_add(self.ceiling.age());
        self.link.clock.host_time().unwrap_or_else(of_redis)
    }

    /// Whether Redis has room for these windows, and the node has no part of any.
    pub(super) fn is_below_ceiling(&self, question: Question<'_>) -> bool {
        let ceiling = &self.ceiling;
        let windows = question.address.iter().chain(question.windows);
        let mut windows = windows.filter(|window| window.rule.has_parts).peekable();
        if windows.peek().is_none() {
            return true;
        }
        if ceiling.room() != Room::Plenty {
            return false;
        }
        !ceiling.is_in_use.load(Relaxed) || {
            let (time, mut table) = (self.store_time(), ceiling.table());
            (ceiling.is_in_use).store(!table.clear_if_idle(time), Relaxed);
            windows.all(|window| {
                let key = ceiling.key(question, window);
                table.counts(key, &window.rule.shape, time).is_empty()
            })
        }
    }

    /// Asks Redis, with the node's part of each window if it has any.
    pub(super) async fn ask_within_ceiling(
        &self,
        question: Question<'_>,
    ) -> Result<Answer, StoreError> {
        self.look_after_charges(question);
        if !self.is_below_ceiling(question) {
            // Boxed, to keep the future of other requests small.
            return Box::pin(self.ask_past_ceiling(question)).await;
        }
        let reply = self.ask_and_learn(question).await?;
        // So that the first costs held past the ceiling are held in the right tick.
        let of_rest = || reply.rest.as_ref()?.readings.first();
        if let Some(reading) = reply.address.as_ref().or_else(of_rest) {
            let offset = reading.time.wrapping_sub(self.ceiling.age());
            self.ceiling.store_offset.store(offset, Relaxed);
        }
        Ok(question.answer(&reply))
    }

    async fn ask_past_ceiling(&self, question: Question<'_>) -> Result<Answer, StoreError> {
        self.look_when_due(question.rules, self.ceiling.age());
        let (mut address, mut windows) = (question.address, WindowCharges::from(question.windows));
        let all = address.iter_mut().chain(&mut windows);
        let parts = self.ceiling.hold(question, all, self.store_time());
        let question = Question {
            address,
            windows: &windows,
            ..question
        };
        let mut reply = self.ask_and_learn(question).await?;
        let kept = self.ceiling.keep(question, parts, &mut reply);
        let mut answer = question.answer(&reply);
        answer
            .last_step
            .iter_mut()
            .for_each(|step| step.kept.clone_from(&kept));
        Ok(answer)
    }

    /// Settles a charge of `tick` that the node has kept.
    pub(super) fn settle_kept(
        &self,
        key: u128,
        rule: (&Shape, u32),
        tick: u64,
        change: Settlement,
    ) {
        let mut table = self.ceiling.table();
        match change {
            Settlement::GiveBack(surplus) => table.give_back(key, tick, surplus),
            Settlement::Charge(excess) => {
                table.add(key, rule, self.store_time(), excess.cost);
                self.ceiling.is_in_use.store(true, Relaxed);
            }
        }
    }
}
