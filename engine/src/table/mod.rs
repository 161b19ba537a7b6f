//! From keys to windows: a lock-free hash table that reuses idle records in place.
//!
//! A key has one record, with a window for each of the table's *columns*. An index leads from its
//! hash to that record's number. A new key claims a record, enters it in the index, and then makes
//! the claim count with one swap of the key's gate. `docs/internals.md` argues each race.

mod buckets;
mod column;
mod gate;
mod hashing;
mod index;
mod key;
mod record;
mod records;
mod room;
mod sizing;
mod tag;
#[cfg(all(test, not(ringlimit_loom)))]
mod tests;

pub(crate) use hashing::{FastHasher, StableHasher};
pub(crate) use key::Key;
pub(crate) use record::{Holding, Slot};
pub(crate) use sizing::Sizing;

use crate::{
    meter::{
        Ask, MeterRequest, Metering,
        rolling::{Head, Salted},
    },
    sync::{
        OnceBox,
        size::{GATES, SPARE_RECORDS},
    },
    time::{ticks::Now, timer::Timer},
};
use column::Column;
use crossbeam_utils::CachePadded;
use gate::{Claim, Gate};
use hashing::Scatter;
use index::Index;
use records::{Chunk, Records};
use room::Room;
use tag::{State, Tag};

/// A key that has been found, and may have gone since.
#[derive(Clone, Copy)]
pub(crate) struct Found<'a> {
    chunk: &'a Chunk,
    holding: Holding,
}

impl<'a> Found<'a> {
    #[inline]
    fn is_still_held(self) -> bool {
        self.chunk.record(self.holding.number).tag().generation() == self.holding.owner.generation()
    }

    #[inline]
    pub(crate) fn holding(self) -> Holding {
        self.holding
    }

    #[inline(always)]
    pub(crate) fn slot(self, column: usize) -> Slot<'a> {
        let Found { chunk, holding } = self;
        Slot {
            record: chunk.record(holding.number),
            window: chunk.window(holding.number, column),
            holding,
        }
    }
}

pub(crate) struct Table {
    scatter: Scatter,
    index: Index,
    records: Records,
    columns: Box<[Column]>,
    gates: OnceBox<[Gate; GATES]>,
    room: CachePadded<Room>,
}

impl Table {
    /// With a column for each of these, and at least one. Requests in flight need a table to
    /// themselves. `sizing` has been checked.
    pub(crate) fn new(columns: impl IntoIterator<Item = Metering>, sizing: Sizing) -> Table {
        let ceiling = sizing.ceiling as u32;
        let capacity = ceiling + ceiling / 2 + SPARE_RECORDS;
        let up_front = if sizing.is_up_front { ceiling } else { 0 };
        let columns: Box<[Column]> = columns.into_iter().map(Column::new).collect();
        let records = Records::new(capacity, columns.len());
        records.allocate(up_front);
        Table {
            scatter: Scatter::new(),
            index: Index::new(capacity, up_front),
            records,
            columns,
            gates: OnceBox::default(),
            room: CachePadded::new(Room::new(ceiling, capacity)),
        }
    }

    #[inline]
    pub(crate) fn column(&self, column: usize) -> &Column {
        &self.columns[column]
    }

    /// Whether it counts requests in flight, whose keys are never evicted or cleared.
    #[inline]
    fn holds_places(&self) -> bool {
        self.columns[0].metering.is_in_flight()
    }

    /// Whether it has never had a key.
    pub(crate) fn is_untouched(&self) -> bool {
        self.records.used() == 0
    }

    /// Whether freeing it would take longer than starting a thread.
    pub(crate) fn is_large(&self) -> bool {
        self.records.chunk(1000).is_some()
    }

    #[inline(always)]
    fn if_held_by(&self, number: u32, key: Key) -> Option<Found<'_>> {
        let chunk = self.records.chunk(number)?;
        let (record, tag) = (chunk.record(number), chunk.record(number).tag());
        let owner = tag.with(State::Live);
        let holding = Holding { owner, number };
        (tag.is_held_by(key.high) && record.key(tag).low == key.low)
            .then_some(Found { chunk, holding })
    }

    /// The key's record, if that is where it is most likely to be.
    #[inline(always)]
    pub(crate) fn glance(&self, key: Key) -> Option<Found<'_>> {
        self.if_held_by(
            self.index.buckets()?.likeliest(self.scatter.hash(key))?,
            key,
        )
    }

    /// The key's record. It may miss one that another thread is adding.
    #[inline]
    pub(crate) fn find(&self, key: Key) -> Option<Found<'_>> {
        self.search(key, self.scatter.hash(key))
    }

    #[inline(always)]
    fn search(&self, key: Key, hash: u64) -> Option<Found<'_>> {
        // A key that is being written can pair with the old tag, and hide the record that has it.
        let accept = |number| self.if_held_by(number, key).filter(|it| it.is_still_held());
        self.index.buckets()?.find(hash, accept)
    }

    /// As [`charge`](Self::charge), for a key that has been looked for.
    #[cold]
    #[inline(never)]
    pub(crate) fn charge_again<M: MeterRequest>(
        &self,
        key: Key,
        found: Option<Holding>,
        column: usize,
        request: M,
        timer: &Timer,
    ) -> (M::Answer, Option<Holding>) {
        match found.and_then(|it| self.find_again(it)?.slot(column).charge(request)) {
            Some(answer) => (answer, found),
            None => self.charge(key, column, request, timer),
        }
    }

    /// Charges the cost if it fits, and tells in which record. A key that is refused takes none.
    #[inline(never)]
    pub(crate) fn charge<M: MeterRequest>(
        &self,
        key: Key,
        column: usize,
        request: M,
        timer: &Timer,
    ) -> (M::Answer, Option<Holding>) {
        let hash = self.scatter.hash(key);
        let open = || Box::new(std::array::from_fn(|_| Gate::default()));
        let gate = &self.gates.get_or_init(open)[(hash >> 32) as usize % GATES];
        loop {
            let latest = gate.latest();
            if !gate.is_finished(latest) {
                // Its thread may have stalled, and it may be this very key's.
                self.activate(latest);
            }
            let found = match self.search(key, hash) {
                found @ Some(_) => found,
                None if !request.fits_if_empty() => return (request.of_empty(), None),
                None => self.add(key, hash, (gate, latest), timer),
            };
            if let Some(found) = found
                && let Some(answer) = found.slot(column).charge(request)
            {
                return (answer, Some(found.holding));
            }
            if found.is_none() && self.holds_places() && self.room.is_full(timer.latest()) {
                return (request.crowded_out(), None);
            }
        }
    }

    /// Gives a key that was not found after `latest` a record, unless another thread comes between.
    fn add(
        &self,
        key: Key,
        hash: u64,
        (gate, latest): (&Gate, Claim),
        timer: &Timer,
    ) -> Option<Found<'_>> {
        let (row, old) = self.claim(hash, timer)?;
        let (record, tag) = (row.record, old.next(key.high));
        record.write_key(key);
        for (window, column) in row.windows().zip(&self.columns) {
            // The time is read after the search, so the key starts no earlier than it last ended.
            (column.metering).restart(window, [old, tag].map(Tag::generation), timer);
        }
        record.set(tag);
        self.index
            .insert(hash, row.number, |number| self.hash_of(number));
        let claim = Claim::new(tag, row.number);
        if !gate.pass(latest, claim) {
            self.free(row, tag);
            return None;
        }
        // If this fails, another thread has done it.
        let _ = record.change(tag, State::Live);
        gate.finish(claim);
        let holding = row.slot(tag, &record.first).holding;
        Some(Found {
            chunk: self.records.chunk(row.number)?,
            holding,
        })
    }

    /// The record of a key that was found before. The key may have left it.
    #[inline]
    pub(crate) fn find_again(&self, holding: Holding) -> Option<Found<'_>> {
        let chunk = self.records.chunk(holding.number)?;
        Some(Found { chunk, holding })
    }

    /// For a record that has a key, or is about to.
    #[inline]
    fn hash_of(&self, number: u32) -> Option<u64> {
        let record = self.records.chunk(number)?.record(number);
        let tag = record.tag();
        (tag.is_held() || tag.is(State::Pending)).then(|| self.scatter.hash(record.key(tag)))
    }

    /// Makes live a claim that has passed its gate, unless that has been done. Any thread may.
    #[cold]
    fn activate(&self, claim: Claim) {
        if let Some(row) = self.records.row(claim.number())
            && let tag = row.record.tag()
            && tag.is(State::Pending)
            && claim.is_of(tag)
        {
            let _ = row.record.change(tag, State::Live);
        }
    }

    /// Takes the record from its key, if it still has this tag.
    #[cold]
    fn free(&self, row: record::Row<'_>, tag: Tag) -> bool {
        let is_claimed = self.take_from_key(row, tag, || row.record.change(tag, State::Claimed));
        if is_claimed {
            row.record.set(tag.with(State::Free));
            self.room.note_a_free_record();
        }
        is_claimed
    }

    /// What the key's window would say, charging nothing.
    pub(crate) fn look<M: MeterRequest>(&self, key: Key, column: usize, request: M) -> M::Answer {
        let answer = self.find(key).and_then(|it| it.slot(column).look(request));
        answer.unwrap_or_else(|| request.of_empty())
    }

    /// Takes a step in a key's window, unless the key has left the record.
    #[inline]
    pub(crate) fn revisit(
        &self,
        holding: Holding,
        column: usize,
        step: impl Fn(Salted<'_>, Head) -> Option<()>,
    ) {
        if let Some(found) = self.find_again(holding) {
            found.slot(column).retry(step);
        }
    }

    /// Forgets the key, but never its places.
    pub(crate) fn clear(&self, key: Key) {
        while !self.holds_places()
            && let Some(Found { chunk, holding }) = self.find(key)
        {
            let row = chunk.row(holding.number);
            let tag = row.record.tag();
            if !tag.is_held() || tag.with(State::Live) != holding.owner || self.free(row, tag) {
                return;
            }
        }
    }

    /// Each key, with what `read` makes of its window. Reads the whole table.
    pub(crate) fn contents<T>(
        &self,
        column: usize,
        read: impl Fn(Salted<'_>, Head) -> Option<T>,
    ) -> impl Iterator<Item = (Key, T)> {
        (self.held(column)).filter_map(move |(key, slot)| Some((key, slot.retry(&read)?)))
    }

    /// How many keys have a window that counts. Reads the whole table.
    pub(crate) fn tracked(&self, column: usize, now: Now, timer: &Timer) -> usize {
        let (metering, ask) = (&self.columns[column].metering, Ask::new(timer, 1, 1));
        let usages = self.contents(column, |window, seen| {
            metering.try_usage(window, seen, now, ask)
        });
        usages.filter(|(_, [used, _])| *used > 0).count()
    }

    fn held(&self, column: usize) -> impl Iterator<Item = (Key, Slot<'_>)> {
        self.records.rows().filter_map(move |row| {
            let tag = Some(row.record.tag()).filter(|tag| tag.is_held())?;
            Some((
                row.record.key(tag),
                row.slot(tag, row.windows().nth(column)?),
            ))
        })
    }

    /// So that a model can choose keys that meet.
    #[cfg(all(test, ringlimit_loom))]
    pub(crate) fn hash(&self, key: Key) -> u64 {
        self.scatter.hash(key)
    }

    /// How many keys have been forgotten to make room for others.
    pub(crate) fn evictions(&self) -> u64 {
        self.room.evictions()
    }
}
