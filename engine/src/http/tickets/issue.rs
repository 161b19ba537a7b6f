//! Giving an admitted request its ticket.

use super::{
    LIFETIME, Tickets,
    seal::Fields,
    table::{Key, LANES, Stake, lock},
    unix_seconds,
};
use crate::{
    Kind, Places, Report, Reservation,
    decide::{RemotePlaces, RemoteReservation},
    http::{BoxFuture, settle::next_id},
};
use std::{
    fmt,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

/// What a ticket in the table takes, and what each of its request's limits adds.
const TICKET_BYTES: usize = 576;
const LIMIT_BYTES: usize = 64;

/// What a request has reserved, and the places that it holds.
pub(super) type Parts = (Option<Reservation>, Option<Places>);

/// An admitted request that may need a ticket.
pub(in crate::http) struct Holder<'a> {
    pub(in crate::http) report: &'a mut Report,
    pub(in crate::http) address: Option<IpAddr>,
    /// Whether its answer does not pass through this process, so that only the ticket can end it.
    pub(in crate::http) is_handed_over: bool,
}

/// A ticket's text, and its request's number if that reserved an amount.
#[derive(Clone)]
pub(in crate::http) struct Ticket(Arc<(String, Option<u64>)>);

impl Ticket {
    #[inline]
    pub(in crate::http) fn as_str(&self) -> &str {
        &self.0.0
    }

    #[inline]
    pub(in crate::http) fn id(&self) -> Option<u64> {
        self.0.1
    }
}

/// Does not show the text, which is a credential.
impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ticket").field(&self.id()).finish()
    }
}

impl Tickets {
    /// Takes the report's reservation and places. Unless the request is handed over, the report
    /// gets stand-ins, so that its answer can still settle the one and free the others.
    pub(in crate::http) fn issue(&self, holder: Holder<'_>) -> Option<Ticket> {
        let Holder {
            report,
            address,
            is_handed_over,
        } = holder;
        let (reservation, places) = (report.take_reservation(), report.take_places());
        if reservation.is_none() && places.is_none() {
            return None;
        }
        let fields = Fields {
            slot: 0,
            issued: unix_seconds(SystemTime::now()),
            issuer: self.0.issuer,
            id: next_id(),
            has_reservation: reservation.is_some(),
            reservation: &[],
            places: &[],
        };
        let mut parts = (reservation, places);
        #[cfg(feature = "redis")]
        let ticket =
            (self.0.fleet.as_ref()).and_then(|it| it.issue(fields, &mut parts, is_handed_over));
        #[cfg(not(feature = "redis"))]
        let ticket = None::<String>;
        #[cfg_attr(not(feature = "redis"), allow(clippy::unnecessary_literal_unwrap))]
        let ticket = ticket.unwrap_or_else(|| {
            let client = (report.account()).ok_or(address.map(network_of));
            let lane = self.0.lanes.hash_one(client) as usize % LANES;
            let bytes = TICKET_BYTES + LIMIT_BYTES * report.limits().len();
            self.keep((lane, fields.id), bytes, &mut parts, is_handed_over);
            let slot = lane as u32;
            self.0.book.seal(&Fields { slot, ..fields })
        });
        report.put_back(parts);
        let id = fields.has_reservation.then_some(fields.id);
        Some(Ticket(Arc::new((ticket, id))))
    }

    fn keep(&self, key: Key, bytes: usize, parts: &mut Parts, is_handed_over: bool) {
        let now = Instant::now();
        let (has_reservation, has_places) = (parts.0.is_some(), parts.1.is_some());
        let places = match parts.1.take() {
            None => Vec::new(),
            Some(places) if !is_handed_over => vec![(None, places)],
            Some(places) => {
                let end =
                    |hold: Option<Duration>| now + hold.unwrap_or_else(|| self.longest_hold());
                let holds = places.into_holds().into_iter();
                Vec::from_iter(holds.map(|(hold, places)| (Some(end(hold)), places)))
            }
        };
        let stake = Stake::new(parts.0.take(), places);
        if !is_handed_over {
            let stand_in = || StandIn {
                tickets: self.clone(),
                key,
                stake: stake.clone(),
            };
            parts.0 = has_reservation.then(|| Reservation::remote(Box::new(stand_in())));
            parts.1 = has_places.then(|| Places::remote(Box::new(FreesPlaces(stake.clone()))));
        }
        lock(&self.0.table).insert(key, stake, bytes, (now, now + LIFETIME));
    }

    /// For places that do not tell their own.
    fn longest_hold(&self) -> Duration {
        let in_force = self.0.windows.in_force();
        let holds = in_force.policy().limits().iter().map(|it| match it.kind() {
            Kind::InFlight { max_hold } => max_hold,
            _ => None,
        });
        holds.flatten().max().unwrap_or(LIFETIME)
    }
}

/// One client has a whole /64.
fn network_of(address: IpAddr) -> u128 {
    match address.to_canonical() {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits() >> 64,
    }
}

/// Settles for the answer, even if the table has forgotten the ticket, and uses the ticket up.
struct StandIn {
    tickets: Tickets,
    key: Key,
    stake: Arc<Stake>,
}

impl RemoteReservation for StandIn {
    fn settle(self: Box<Self>, amounts: &[(&str, u64)]) -> BoxFuture<'static, bool> {
        let reservation = self.stake.take_reservation();
        lock(&self.tickets.0.table).remove(self.key);
        match reservation {
            Some(reservation) => Box::pin(reservation.settle(amounts)),
            None => Box::pin(std::future::ready(true)),
        }
    }
}

struct FreesPlaces(Arc<Stake>);

impl RemotePlaces for FreesPlaces {}

impl Drop for FreesPlaces {
    fn drop(&mut self) {
        self.0.free_places();
    }
}
