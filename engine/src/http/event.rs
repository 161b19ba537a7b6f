//! What the layer tells a log or a metric about each request.

use super::{Refusal, ask::without_query};
use crate::{
    Policy, Report, Request, Resolved, decide::Passenger, policy::Routed, wire::forwarded::UNNAMED,
};
use http::{HeaderName, request::Parts};
use std::{
    fmt,
    net::IpAddr,
    time::{Duration, Instant},
};

/// One request that has been decided. See [`RateLimitLayer::on_decision`](super::RateLimitLayer::on_decision).
pub struct Event<'a> {
    pub(super) head: &'a Parts,
    pub(super) policy: &'a Policy,
    pub(super) request: Request<'a>,
    pub(super) routed: Routed,
    pub(super) key: Option<&'a str>,
    pub(super) began: Option<Instant>,
    /// The forwarding header, if the peer is not trusted to send it.
    pub(super) untrusted_header: Option<&'a HeaderName>,
    pub(super) report: &'a Report,
    pub(super) refusal: Option<&'a Refusal>,
    pub(super) id: Option<u64>,
    pub(super) passenger: Option<Passenger>,
}

impl<'a> Event<'a> {
    /// The request's method, URI, headers and extensions. They may hold its key. For a request
    /// that the layer was [asked](super::RateLimitLayer::ask) about, they are the question's.
    pub fn head(&self) -> &'a Parts {
        self.head
    }

    /// The method that routes go by.
    pub fn method(&self) -> &'a str {
        self.request.method
    }

    /// The path that routes go by, without its query. It is empty if a question gave none.
    pub fn path(&self) -> &'a str {
        self.request.path.map_or("", without_query)
    }

    /// The client's address, as found behind any trusted proxies.
    pub fn address(&self) -> IpAddr {
        self.client().unwrap_or(UNNAMED)
    }

    /// As [`address`](Self::address), but `None` if a question gave none.
    pub fn client(&self) -> Option<IpAddr> {
        self.request.address
    }

    /// The key as it was read, known or not, so that a log can keep it out.
    pub fn key(&self) -> Option<&'a str> {
        self.key
    }

    /// The account's name.
    pub fn account(&self) -> Option<&'a str> {
        self.report.account()
    }

    /// The decision, and each named limit that applied. For a request that was refused before it
    /// could be decided, only [`refusal`](Self::refusal) tells.
    pub fn report(&self) -> &'a Report {
        self.report
    }

    /// The time since the layer began on the request, with any wait for its body, its key or Redis.
    pub fn elapsed(&self) -> Duration {
        (self.began).map_or(Duration::ZERO, |began| began.elapsed())
    }

    /// Why it was refused or, in shadow mode, would have been.
    pub fn refusal(&self) -> Option<&'a Refusal> {
        self.refusal
    }

    /// If it reserved an amount, the number that its settlement will have.
    pub fn id(&self) -> Option<u64> {
        self.id
    }

    /// Whether it was admitted with places in flight.
    pub fn holds_places(&self) -> bool {
        self.passenger.is_some()
    }

    /// Drops `value` when this process lets go of the request's places in flight, so that a log can
    /// tell how long it took. If it has none, or keeps a value already, that is at once.
    pub fn keep_with_places(&self, value: impl Send + Sync + 'static) {
        if let Some(passenger) = &self.passenger {
            let _ = passenger.set(Box::new(value));
        }
    }

    /// Whether a peer that is no trusted proxy sent the forwarding header. That is often a proxy
    /// whose clients all share one window, because it was left out of the trusted ones.
    pub fn has_untrusted_forwarding(&self) -> bool {
        (self.untrusted_header).is_some_and(|name| self.head.headers.contains_key(name))
    }

    /// Gives `read` the request after the policy's routes, as far as it was read: its action, its
    /// cost, its attributes and its amounts.
    pub fn resolved<T>(&self, read: impl FnOnce(Resolved<'_>) -> T) -> T {
        read((self.policy.match_routed(&self.request, self.routed)).of(&self.request))
    }
}

/// Shows neither the key nor the query and headers that may hold it.
impl fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("address", &self.address())
            .field("account", &self.account())
            .field("refusal", &self.refusal)
            .finish_non_exhaustive()
    }
}
