//! Tickets that any node can settle.
//!
//! Such a ticket carries its reservation and its places, so issuing one costs no round trip, and
//! it outlasts its node. Redis keeps each book's secret, and one bit for each ticket of the book,
//! which the first settlement sets.

use super::{
    LIFETIME, Settled,
    issue::Parts,
    seal::{Book, Fields, Sealed},
};
use crate::{
    Kind, Limit, Reservation,
    decide::RemoteReservation,
    http::BoxFuture,
    redis::{RedisStore, TicketClaim},
    store::StoreError,
};
use arc_swap::ArcSwapOption;
use quick_cache::sync::Cache;
use smol_str::SmolStr;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

/// How often a node makes sure that Redis still has its book.
const CHECK: Duration = Duration::from_secs(3);
/// How often it does while its policy gives no tickets, so that a new policy finds a book.
const IDLE_CHECK: Duration = Duration::from_secs(300);
/// How soon it notices that a check is due, or tries again after a failure.
const LOOK: Duration = Duration::from_millis(250);
/// A book that is in use is closed after this long, so that its bits expire.
const OPEN_FOR: Duration = Duration::from_secs(60);
/// How long a book is used without word from Redis, which keeps it that much beyond its tickets.
const GRACE: Duration = Duration::from_secs(600);
/// An hour's books of 64 nodes.
const KNOWN_BOOKS: usize = 4096;

pub(super) struct Fleet {
    store: RedisStore,
    open: ArcSwapOption<Confirmed>,
    known: Cache<u64, Book>,
}

/// The book that this node issues from, and when Redis last had it.
struct Confirmed {
    book: Arc<OpenBook>,
    at: Instant,
}

struct OpenBook {
    book: Book,
    opened: Instant,
    /// Relaxed: each number only has to be new.
    issued: AtomicU32,
}

impl Fleet {
    pub(super) fn new(store: RedisStore) -> Fleet {
        Fleet {
            store,
            open: ArcSwapOption::empty(),
            known: Cache::new(KNOWN_BOOKS),
        }
    }

    pub(super) async fn keep_books(&self) {
        loop {
            self.keep_book().await;
            tokio::time::sleep(LOOK).await;
        }
    }

    /// Has a book ready, unless Redis does not answer.
    pub(super) async fn keep_book(&self) {
        let open = self.open.load_full();
        let gives_tickets = |limit: &Limit| {
            limit.amount().is_some() || matches!(limit.kind(), Kind::InFlight { .. })
        };
        let check = match self.store.policy().limits().iter().any(gives_tickets) {
            true => CHECK,
            false => IDLE_CHECK,
        };
        let at = Instant::now();
        if open.as_ref().is_none_or(|it| at - it.at >= check)
            && let Some(book) = self.renewed(open.map(|it| it.book.clone())).await
        {
            self.open.store(Some(Arc::new(Confirmed { book, at })));
        }
    }

    async fn renewed(&self, open: Option<Arc<OpenBook>>) -> Option<Arc<OpenBook>> {
        let (store, kept_for) = (&self.store, LIFETIME + GRACE);
        let is_done = |it: &OpenBook| it.opened.elapsed() > OPEN_FOR && it.issued.load(Relaxed) > 0;
        if let Some(open) = open.filter(|it| !is_done(it))
            && store.prolong_book(open.book.id, kept_for).await.ok()?
        {
            return Some(open);
        }
        // A book that Redis has lost is never written again, since its bits are gone.
        let book = Book::random().ok()?;
        (store.open_book(book.id, &book.secret, kept_for).await).ok()?;
        Some(Arc::new(OpenBook {
            book,
            opened: Instant::now(),
            issued: AtomicU32::new(0),
        }))
    }

    /// `None`, with the parts as they were, if only this node can settle them.
    pub(super) fn issue(
        &self,
        fields: Fields<'_>,
        parts: &mut Parts,
        is_handed_over: bool,
    ) -> Option<String> {
        let open = self.open.load();
        let open = &open.as_ref().filter(|it| it.at.elapsed() < GRACE)?.book;
        let (mut reservation, mut places) = (Vec::new(), Vec::new());
        let is_portable = (parts.0.as_ref()).is_none_or(|it| it.export(&mut reservation))
            && (parts.1.as_ref()).is_none_or(|it| it.export(&mut places));
        let slot = is_portable.then(|| open.issued.fetch_add(1, Relaxed))?;
        if let Some(places) = parts.1.take_if(|_| is_handed_over) {
            places.hand_over();
        }
        parts.0 = (parts.0.take().filter(|_| !is_handed_over)).map(|reservation| {
            Reservation::remote(Box::new(StandIn {
                store: self.store.clone(),
                bit: (open.book.id, slot),
                reservation,
            }))
        });
        Some(open.book.seal(&Fields {
            slot,
            reservation: &reservation,
            places: &places,
            ..fields
        }))
    }

    pub(super) async fn redeem(
        &self,
        sealed: &Sealed,
        amounts: Option<&[(&str, u64)]>,
        now: SystemTime,
    ) -> Settled {
        let book = match self.book_of(sealed).await {
            Ok(Some(book)) => book,
            Ok(None) => return Settled::Unknown,
            Err(_) => return Settled::Unavailable,
        };
        let Some(fields) = sealed.open(&book).filter(|it| it.is_fresh(now)) else {
            return Settled::Unknown;
        };
        let (store, bit) = (self.store.clone(), (book.id, fields.slot));
        let reservation = store.import_reservation(fields.reservation);
        if fields.has_reservation && reservation.is_none() {
            return Settled::Unknown;
        }
        let (amounts, places) = (amounts.map(owned), fields.places.to_vec());
        let settled = fields.settled(amounts.is_some());
        let work = async move {
            let mut outcome = settled;
            if let Some(amounts) = amounts {
                match store.claim_ticket(bit).await {
                    Ok(TicketClaim::First) if settle(reservation, &amounts).await => {}
                    Ok(TicketClaim::Repeated) => outcome = Settled::Before,
                    Ok(TicketClaim::NoBook) => outcome = Settled::Unknown,
                    Ok(TicketClaim::First) | Err(_) => outcome = Settled::Unavailable,
                }
            }
            // Also on a second try, since the first may have failed just here.
            match places.is_empty() || store.free_places(&places).await {
                true => outcome,
                false => Settled::Unavailable,
            }
        };
        let done = self.store.carry_on(work).await;
        done.unwrap_or(Settled::Unavailable)
    }

    async fn book_of(&self, sealed: &Sealed) -> Result<Option<Book>, StoreError> {
        let Some(id) = sealed.book() else {
            return Ok(None);
        };
        if let Some(book) = self.known.get(&id) {
            return Ok(Some(book));
        }
        let secret = self.store.secret_of_book(id).await?;
        let book = secret.map(|secret| Book { id, secret });
        Ok(book.inspect(|&book| self.known.insert(id, book)))
    }
}

fn owned(amounts: &[(&str, u64)]) -> Vec<(SmolStr, u64)> {
    Vec::from_iter(amounts.iter().map(|&(name, amount)| (name.into(), amount)))
}

async fn settle(reservation: Option<Reservation>, amounts: &[(SmolStr, u64)]) -> bool {
    let amounts = Vec::from_iter(amounts.iter().map(|(name, amount)| (&**name, *amount)));
    match reservation {
        Some(reservation) => reservation.settle(&amounts).await,
        None => true,
    }
}

/// Settles for the answer, unless the ticket has come first.
struct StandIn {
    store: RedisStore,
    bit: (u64, u32),
    reservation: Reservation,
}

impl RemoteReservation for StandIn {
    fn settle(self: Box<Self>, amounts: &[(&str, u64)]) -> BoxFuture<'static, bool> {
        let (store, amounts) = (self.store.clone(), owned(amounts));
        let work = store.carry_on(async move {
            // In an outage the ticket is of no use, and the node's own windows need the amounts.
            matches!(
                self.store.claim_ticket(self.bit).await,
                Ok(TicketClaim::Repeated)
            ) || settle(Some(self.reservation), &amounts).await
        });
        Box::pin(async move { work.await.unwrap_or(false) })
    }
}
