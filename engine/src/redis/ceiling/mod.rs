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
        question::Question,
        reading::{Outcome, Reading},
        reply::Reply,
        rules::digest,
        shape::Shape,
        window::{WindowCharge, WindowCharges},
    },
};
use crate::store::StoreError;
use sha2::Digest;
use std::{
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};
use table::Table;

/// Its atomics are hints, and publish nothing.
pub(super) struct Ceiling {
    max_addresses: usize,
    /// The least of any master.
    room: Arc<AtomicU8>,
    charges: AtomicU64,
    started: Instant,
    /// In milliseconds since `started`.
    last_look: AtomicU64,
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
    kept: Reading,
    /// The cost that is held while Redis decides, so that other requests see it.
    held: u64,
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
        table.release(part.key, part.held);
    }
}

impl Ceiling {
    pub(super) fn new(max_addresses: usize) -> Ceiling {
        Ceiling {
            max_addresses,
            room: Arc::default(),
            charges: 0.into(),
            started: Instant::now(),
            last_look: 0.into(),
            table: Mutex::new(Table::new(max_addresses)),
            is_in_use: false.into(),
            salt: RandomState::new().hash_one(0),
            overflowed: 0.into(),
        }
    }

    pub(super) fn overflowed(&self) -> u64 {
        self.overflowed.load(Relaxed)
    }

    #[inline]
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
            let key = window
                .rule
                .has_ceiling()
                .then(|| self.key(question, window))?;
            let (kept, pending) = table.read(key, &window.rule.shape, time);
            (window.in_node, window.pending, window.room) = (kept.used, pending, room);
            let may_be_kept = question.charges && room != Room::Plenty;
            let held = if may_be_kept {
                table.hold(key, window.cost, time)
            } else {
                0
            };
            Some(Part { key, kept, held })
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
        let address = reply.address.iter_mut().map(|it| (it, None));
        let rest = reply.rest.iter_mut().flat_map(|rest| {
            let granted = rest.granted.as_ref();
            rest.readings.iter_mut().map(move |it| (it, granted))
        });
        let windows = question.all_windows().zip(parts).zip(address.chain(rest));
        let kept = windows.map(|((window, part), (reading, granted))| {
            let (part, shape) = (part?, &window.rule.shape);
            let limit = question.rules.limit_of(window.rule, granted);
            // All that the script was told counts, so that the answer agrees with it.
            shape.add_all(reading, &part.kept);
            shape.add(reading, window.pending_weight(limit));
            (reading.outcome == Outcome::LeftToNode).then(|| {
                let weight = shape.weight(limit, window.cost);
                shape.add(reading, weight);
                table.add(
                    part.key,
                    (shape, limit),
                    (reading.time, reading.mark),
                    weight,
                );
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
    /// Whether Redis has room for these windows, and the node has no part of any.
    #[inline]
    pub(super) fn is_below_ceiling(&self, question: Question<'_>) -> bool {
        let is_calm = self.ceiling.room() == Room::Plenty && !self.ceiling.is_in_use.load(Relaxed);
        is_calm || self.is_clear_of_ceiling(question)
    }

    fn is_clear_of_ceiling(&self, question: Question<'_>) -> bool {
        let ceiling = &self.ceiling;
        let mut windows = question
            .all_windows()
            .filter(|it| it.rule.has_ceiling())
            .peekable();
        if windows.peek().is_none() {
            return true;
        }
        ceiling.room() == Room::Plenty && {
            let (time, mut table) = (self.link.clock.estimate(), ceiling.table());
            (ceiling.is_in_use).store(!table.clear_if_idle(time), Relaxed);
            windows.all(|window| {
                let (kept, pending) =
                    table.read(ceiling.key(question, window), &window.rule.shape, time);
                kept.used == 0 && pending == 0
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
        Ok(question.answer(self.ask_and_learn(question).await?))
    }

    async fn ask_past_ceiling(&self, question: Question<'_>) -> Result<Answer, StoreError> {
        self.look_past_ceiling(question.rules);
        let (mut address, mut windows) = (
            question.address.copied(),
            WindowCharges::from(question.windows),
        );
        let all = address.iter_mut().chain(&mut windows);
        let parts = self.ceiling.hold(question, all, self.link.clock.estimate());
        let question = Question {
            address: address.as_ref(),
            windows: &windows,
            ..question
        };
        let mut reply = self.ask_and_learn(question).await?;
        let kept = self.ceiling.keep(question, parts, &mut reply);
        let mut answer = question.answer(reply);
        answer
            .last_step
            .iter_mut()
            .for_each(|step| step.kept.clone_from(&kept));
        Ok(answer)
    }

    /// Changes a charge that the node has kept.
    pub(super) fn settle_kept(&self, key: u128, rule: (&Shape, u64), mark: u64, weight: i64) {
        let (time, mut table) = (self.link.clock.estimate(), self.ceiling.table());
        if weight < 0 {
            return table.give_back(key, rule.0, (time, mark), weight.unsigned_abs());
        }
        table.add(key, rule, (time, mark), weight as u64);
        self.ceiling.is_in_use.store(true, Relaxed);
    }
}
