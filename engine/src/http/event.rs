//! What the layer tells a log or a metric about each request.

use super::{Refusal, incoming::Found};
use crate::{Report, Resolved};
use http::request::Parts;
use std::{fmt, net::IpAddr, time::Duration};

/// One request that has been decided. See [`RateLimitLayer::on_decision`](super::RateLimitLayer::on_decision).
pub struct Event<'a> {
    pub(super) found: &'a Found<'a>,
    pub(super) report: &'a Report,
    pub(super) refusal: Option<&'a Refusal>,
    pub(super) id: Option<u64>,
}

impl<'a> Event<'a> {
    /// The request's method, URI, headers and extensions. They may hold its key.
    pub fn head(&self) -> &'a Parts {
        self.found.head
    }

    /// The client's address, as found behind any trusted proxies.
    pub fn address(&self) -> IpAddr {
        self.found.outline.address
    }

    /// The key as it was read, known or not, so that a log can keep it out.
    pub fn key(&self) -> Option<&'a str> {
        self.found.call().key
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
        (self.found.outline.began).map_or(Duration::ZERO, |began| began.elapsed())
    }

    /// Why it was refused or, in shadow mode, would have been.
    pub fn refusal(&self) -> Option<&'a Refusal> {
        self.refusal
    }

    /// If it reserved an amount, the number that its settlement will have.
    pub fn id(&self) -> Option<u64> {
        self.id
    }

    /// Whether a peer that is no trusted proxy sent the forwarding header. That is often a proxy
    /// whose clients all share one window, because it was left out of the trusted ones.
    pub fn has_untrusted_forwarding(&self) -> bool {
        !self.found.outline.is_from_trusted_proxy
            && (self.head().headers).contains_key(&self.found.config.proxies.header)
    }

    /// Gives `read` the request after the policy's routes, as far as it was read: its action, its
    /// cost, its attributes and its amounts.
    pub fn resolved<T>(&self, read: impl FnOnce(Resolved<'_>) -> T) -> T {
        self.found.with_resolved(read)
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
