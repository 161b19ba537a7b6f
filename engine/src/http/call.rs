//! A request, as the host's resolver and hooks see it.

use http::request::Parts;
use std::{fmt, net::IpAddr};

/// A request that the IP layer has admitted, as the host's resolver and hooks see it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(super) head: &'a Parts,
    pub(super) address: IpAddr,
    pub(super) is_from_trusted_proxy: bool,
    pub(super) key: Option<&'a str>,
    pub(super) action: Option<&'a str>,
}

impl<'a> Call<'a> {
    /// The API key, if the request has one.
    pub fn key(&self) -> Option<&'a str> {
        self.key
    }

    /// The action, from the `action` parameter or the host's hook, without outer white space.
    /// Compare it without ASCII case.
    pub fn action(&self) -> Option<&'a str> {
        self.action
    }

    /// The client's address, as found behind any trusted proxies.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// Whether the peer is a trusted proxy, so that headers which it sets can be believed.
    pub fn is_from_trusted_proxy(&self) -> bool {
        self.is_from_trusted_proxy
    }

    /// The request's method, URI, headers and extensions.
    pub fn head(&self) -> &'a Parts {
        self.head
    }
}

/// Shows neither the key nor the query and headers that may hold it.
impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("address", &self.address)
            .field("action", &self.action)
            .finish_non_exhaustive()
    }
}
