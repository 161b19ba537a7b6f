//! What the layer tells the handler.

use super::{Refusal, places::SharedPlaces, settle::Unsettled, tickets::Ticket};
use crate::{Places, Reservation, decide::AccountName};
use std::{net::IpAddr, sync::Arc};

/// Who made a request. It is among the extensions of every request that the layer passes on.
///
/// ```
/// # #[cfg(feature = "axum")] {
/// use axum::Extension;
/// use ringlimit::http::Admission;
///
/// async fn hello(Extension(admission): Extension<Admission>) -> String {
///     format!("hello, {}", admission.account().unwrap_or("stranger"))
/// }
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Admission {
    pub(super) address: IpAddr,
    pub(super) account: Option<AccountName>,
    pub(super) shadowed: Option<Refusal>,
    pub(super) unsettled: Option<Arc<Unsettled>>,
    pub(super) places: Option<SharedPlaces>,
    pub(super) ticket: Option<Ticket>,
}

impl Admission {
    /// The client's address, as found behind any trusted proxies.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// The account's name. `None` for an anonymous request and, in shadow mode, an unknown key.
    #[inline]
    pub fn account(&self) -> Option<&str> {
        self.account.as_ref().map(AccountName::as_str)
    }

    /// In shadow mode, the refusal that the request would have met.
    #[inline]
    pub fn shadowed(&self) -> Option<&Refusal> {
        self.shadowed.as_ref()
    }

    /// Takes what the request has reserved, to settle it after the answer has begun, as when it
    /// is streamed. `None` if no limit counted one of its amounts, or if it has been taken.
    pub fn take_reservation(&self) -> Option<Reservation> {
        self.unsettled.as_ref()?.take()
    }

    /// Whether some limit has counted one of its amounts, so that there is something to settle.
    #[inline]
    pub fn has_reserved(&self) -> bool {
        self.unsettled.is_some()
    }

    /// Whether it was admitted under some limit on requests in flight.
    #[inline]
    pub fn has_places(&self) -> bool {
        self.places.is_some()
    }

    /// Takes the request's places in flight, for work that outlasts the answer's body, such as a
    /// WebSocket. `None` if no such limit applied, or if they have been taken or freed.
    pub fn take_places(&self) -> Option<Places> {
        self.places.as_ref()?.take()
    }

    /// The request's ticket, for another program that is to settle it. `None` unless the layer has
    /// [`tickets`](super::RateLimitLayer::tickets) and the request needs one.
    #[inline]
    pub fn ticket(&self) -> Option<&str> {
        self.ticket.as_ref().map(Ticket::as_str)
    }

    /// Keeps what an outer layer found, where this one found nothing.
    pub(super) fn inherit(&mut self, outer: Admission) {
        self.account = self.account.take().or(outer.account);
        self.shadowed = outer.shadowed.or(self.shadowed);
        self.unsettled = self.unsettled.take().or(outer.unsettled);
        self.places = self.places.take().or(outer.places);
        self.ticket = self.ticket.take().or(outer.ticket);
    }
}
