//! Tickets: text with which another program settles a request and frees its places.
//!
//! What a ticket stands for waits in this process's `table`. With Redis it travels in the ticket
//! itself, so that any node of the `fleet` can settle it.

#[cfg(feature = "redis")]
mod fleet;
mod issue;
mod seal;
mod table;

pub(super) use issue::{Holder, Ticket};

use super::Windows;
use crate::Error;
use seal::{Book, Fields, Sealed};
use std::{
    fmt,
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};
use table::{Table, lock};

/// How long a ticket can be settled.
const LIFETIME: Duration = Duration::from_secs(3600);
/// How late a place may be freed after its `max_hold`.
const SWEEP: Duration = Duration::from_millis(20);

/// Lets another program settle a request, once and within an hour. A layer that has these as its
/// [`tickets`](super::RateLimitLayer::tickets) gives one to each request that reserves an amount
/// or holds a place in flight. Whoever has a ticket can settle it, so keep it from the client.
///
/// With Redis, any node can settle it. Otherwise it ends with this process. Clones share.
///
/// ```
/// use ringlimit::{Limiter, http::{RateLimitLayer, Settled, Tickets}};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), ringlimit::Error> {
/// let limiter = Limiter::default();
/// let tickets = Tickets::new(limiter.clone(), 0, 32 << 20)?;
/// tokio::spawn(tickets.clone().maintain());
/// let limit = RateLimitLayer::ip_only(limiter).tickets(tickets.clone());
/// // A handler passes on `Admission::ticket`, and it comes back with the true amounts.
/// assert_eq!(tickets.settle("made up", &[("tokens", 50)]).await, Settled::Unknown);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Tickets(Arc<Shared>);

struct Shared {
    issuer: u64,
    /// Seals the tickets in the table. Its secret never leaves this process.
    book: Book,
    table: Mutex<Table>,
    lanes: ahash::RandomState,
    windows: Windows,
    #[cfg(feature = "redis")]
    fleet: Option<fleet::Fleet>,
}

/// What became of a ticket that was to be settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Settled {
    /// It has been settled by this call.
    Now {
        /// The `issuer` of the [`Tickets`] that made it.
        issuer: u64,
        /// Its request's [`Event::id`](super::Event::id), if that reserved an amount.
        id: Option<u64>,
    },
    /// It had been settled before.
    Before,
    /// It is no ticket, is over an hour old, or has been forgotten.
    Unknown,
    /// Redis did not answer. It is safe to try again.
    Unavailable,
}

impl Tickets {
    /// `issuer` is any number by which a log tells this process from the others of its fleet.
    ///
    /// Open tickets take at most `max_bytes` of this process's memory, at about 700 bytes each.
    /// Past that, the client that has the most loses its oldest: its amounts stay as reserved, and
    /// its places are freed.
    ///
    /// # Errors
    /// If the system gives no random numbers.
    pub fn new(
        windows: impl Into<Windows>,
        issuer: u64,
        max_bytes: usize,
    ) -> Result<Tickets, Error> {
        let windows = windows.into();
        let book = Book::random()
            .map_err(|error| Error::invalid(format!("tickets need random numbers: {error}")))?;
        Ok(Tickets(Arc::new(Shared {
            issuer,
            book,
            table: Mutex::new(Table::new(max_bytes)),
            lanes: ahash::RandomState::new(),
            #[cfg(feature = "redis")]
            fleet: windows.redis().cloned().map(fleet::Fleet::new),
            windows,
        })))
    }

    /// With Redis, makes sure that the next tickets can be settled on any node. Await it before
    /// the first request. While Redis is down it does nothing.
    pub async fn prepare(&self) {
        #[cfg(feature = "redis")]
        if let Some(fleet) = &self.0.fleet {
            fleet.keep_book().await;
        }
    }

    /// Frees places at their `max_hold`, drops old tickets, and repeats
    /// [`prepare`](Self::prepare). It never ends, so spawn it on tokio.
    pub async fn maintain(self) {
        #[cfg(feature = "redis")]
        if let Some(fleet) = &self.0.fleet {
            futures_util::future::join(self.sweep_for_ever(), fleet.keep_books()).await;
        }
        self.sweep_for_ever().await;
    }

    async fn sweep_for_ever(&self) {
        loop {
            tokio::time::sleep(SWEEP).await;
            self.sweep(Instant::now());
        }
    }

    fn sweep(&self, now: Instant) {
        while lock(&self.0.table).expire_one(now) {}
    }

    /// Settles a ticket's request with its true amounts, as [`Reservation::settle`](crate::Reservation::settle) does, and
    /// frees its places.
    pub async fn settle(&self, ticket: &str, amounts: &[(&str, u64)]) -> Settled {
        self.redeem(ticket, Some(amounts), SystemTime::now()).await
    }

    /// Frees a ticket's places, and leaves its amounts to be settled later. It gives
    /// [`Settled::Now`] however often it is repeated, without an `id`.
    pub async fn free_places(&self, ticket: &str) -> Settled {
        self.redeem(ticket, None, SystemTime::now()).await
    }

    /// How many tickets wait in this process's memory.
    pub fn open(&self) -> usize {
        lock(&self.0.table).len()
    }

    /// How many were forgotten for want of memory, with something still to settle or to free.
    pub fn forgotten(&self) -> u64 {
        lock(&self.0.table).forgotten()
    }

    async fn redeem(
        &self,
        ticket: &str,
        amounts: Option<&[(&str, u64)]>,
        now: SystemTime,
    ) -> Settled {
        let Some(sealed) = Sealed::parse(ticket) else {
            return Settled::Unknown;
        };
        let is_own = sealed.book() == Some(self.0.book.id);
        #[cfg(feature = "redis")]
        if let Some(fleet) = self.0.fleet.as_ref().filter(|_| !is_own) {
            return fleet.redeem(&sealed, amounts, now).await;
        }
        let fields = sealed.open(&self.0.book);
        let Some(fields) = fields.filter(|it| is_own && it.is_fresh(now)) else {
            return Settled::Unknown;
        };
        let key = (fields.slot as usize, fields.id);
        let found = {
            let mut table = lock(&self.0.table);
            match amounts {
                Some(_) => table.remove(key),
                None => table.get(key).cloned(),
            }
            .ok_or_else(|| table.may_have_forgotten(key))
        };
        let stake = match (found, amounts) {
            (Ok(stake), _) => stake,
            (Err(true), _) => return Settled::Unknown,
            (Err(false), Some(_)) => return Settled::Before,
            (Err(false), None) => return fields.settled(false),
        };
        // The amounts come first, so that whoever gets the place is judged by them.
        let settling = amounts.and_then(|amounts| Some(stake.take_reservation()?.settle(amounts)));
        stake.free_places();
        let is_confirmed = match settling {
            Some(settling) => settling.await,
            // The answer's own header came first.
            None if amounts.is_some() && fields.has_reservation => return Settled::Before,
            None => true,
        };
        match is_confirmed {
            true => fields.settled(amounts.is_some()),
            false => Settled::Unavailable,
        }
    }
}

impl Fields<'_> {
    fn is_fresh(&self, now: SystemTime) -> bool {
        unix_seconds(now).saturating_sub(self.issued) < LIFETIME.as_secs()
    }

    fn settled(&self, with_amounts: bool) -> Settled {
        Settled::Now {
            issuer: self.issuer,
            id: (with_amounts && self.has_reservation).then_some(self.id),
        }
    }
}

fn unix_seconds(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.unwrap_or_default().as_secs()
}

impl fmt::Debug for Tickets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tickets").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
