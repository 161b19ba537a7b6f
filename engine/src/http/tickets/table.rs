//! The open tickets of this process, within a total of bytes.
//!
//! Clients are spread over lanes. A full table forgets the oldest ticket of its fullest lane, so
//! a client whose tickets are never settled pushes out its own.

use crate::{Places, Reservation};
use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

pub(super) const LANES: usize = 64;

/// A lane, and the request's number.
pub(super) type Key = (usize, u64);

/// What a ticket stands for. Behind a layer the request's answer shares it, and each part goes
/// to whoever takes it first.
pub(super) struct Stake(Mutex<Parts>);

struct Parts {
    reservation: Option<Reservation>,
    /// Each with the time at which it is freed, if it has one.
    places: Vec<(Option<Instant>, Places)>,
}

impl Stake {
    pub(super) fn new(
        reservation: Option<Reservation>,
        places: Vec<(Option<Instant>, Places)>,
    ) -> Arc<Stake> {
        Arc::new(Stake(Mutex::new(Parts {
            reservation,
            places,
        })))
    }

    pub(super) fn take_reservation(&self) -> Option<Reservation> {
        lock(&self.0).reservation.take()
    }

    pub(super) fn free_places(&self) {
        let places = mem::take(&mut lock(&self.0).places);
        drop(places);
    }

    fn is_empty(&self) -> bool {
        let parts = lock(&self.0);
        parts.reservation.is_none() && parts.places.is_empty()
    }

    /// Frees the places whose time has come, and tells when the next one's does.
    fn free_places_due(&self, now: Instant) -> Option<Instant> {
        let places = &mut lock(&self.0).places;
        places.retain(|(end, _)| end.is_none_or(|end| now < end));
        places.iter().filter_map(|(end, _)| *end).min()
    }
}

struct Entry {
    stake: Arc<Stake>,
    bytes: usize,
    /// When the ticket is too old to be settled.
    expiry: Instant,
    /// Its time in [`Table::due`].
    due: Instant,
}

#[derive(Default)]
struct Lane {
    entries: BTreeMap<u64, Entry>,
    /// A ticket up to this number may have been forgotten. A later one that is absent was settled.
    forgotten_up_to: u64,
}

pub(super) struct Table {
    lanes: [Lane; LANES],
    /// When each entry must next be looked at.
    due: BTreeSet<(Instant, Key)>,
    bytes: usize,
    max_bytes: usize,
    forgotten: u64,
}

impl Table {
    pub(super) fn new(max_bytes: usize) -> Table {
        Table {
            lanes: std::array::from_fn(|_| Lane::default()),
            due: BTreeSet::new(),
            bytes: 0,
            max_bytes,
            forgotten: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.due.len()
    }

    pub(super) fn forgotten(&self) -> u64 {
        self.forgotten
    }

    pub(super) fn insert(
        &mut self,
        key: Key,
        stake: Arc<Stake>,
        bytes: usize,
        (now, expiry): (Instant, Instant),
    ) {
        while self.bytes + bytes > self.max_bytes && self.forget_one().is_some() {}
        let due = stake.free_places_due(now).unwrap_or(expiry);
        let entry = Entry {
            stake,
            bytes,
            expiry,
            due,
        };
        self.put(key, entry);
    }

    pub(super) fn get(&self, (lane, id): Key) -> Option<&Arc<Stake>> {
        Some(&self.lanes[lane].entries.get(&id)?.stake)
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<Arc<Stake>> {
        self.take(key).map(|entry| entry.stake)
    }

    pub(super) fn may_have_forgotten(&self, (lane, id): Key) -> bool {
        id <= self.lanes[lane].forgotten_up_to
    }

    /// Deals with one entry whose time has come. Tells whether there was one.
    pub(super) fn expire_one(&mut self, now: Instant) -> bool {
        let Some(&(_, key)) = self.due.first().filter(|(due, _)| *due <= now) else {
            return false;
        };
        let entry = self.take(key).expect("each time has its entry");
        let expiry = Some(entry.expiry).filter(|&expiry| now < expiry);
        if let Some(due) = entry.stake.free_places_due(now).or(expiry) {
            self.put(key, Entry { due, ..entry });
        }
        true
    }

    fn forget_one(&mut self) -> Option<Entry> {
        let fullest = (0..LANES).max_by_key(|&lane| self.lanes[lane].entries.len())?;
        let lane = &mut self.lanes[fullest];
        let (&oldest, _) = lane.entries.first_key_value()?;
        lane.forgotten_up_to = lane.forgotten_up_to.max(oldest);
        let entry = self.take((fullest, oldest))?;
        self.forgotten += u64::from(!entry.stake.is_empty());
        Some(entry)
    }

    fn put(&mut self, key @ (lane, id): Key, entry: Entry) {
        self.bytes += entry.bytes;
        self.due.insert((entry.due, key));
        self.lanes[lane].entries.insert(id, entry);
    }

    fn take(&mut self, key @ (lane, id): Key) -> Option<Entry> {
        let entry = self.lanes[lane].entries.remove(&id)?;
        self.bytes -= entry.bytes;
        self.due.remove(&(entry.due, key));
        Some(entry)
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
