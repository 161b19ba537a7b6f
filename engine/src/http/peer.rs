//! The address of the connection, and of the client behind trusted proxies.

use crate::{
    Network,
    wire::forwarded::{self, Client},
};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, header::FORWARDED};
use std::net::{IpAddr, SocketAddr};

#[inline]
pub(super) fn find(extensions: &Extensions) -> Option<IpAddr> {
    #[cfg(feature = "axum")]
    if let Some(info) = extensions.get::<axum::extract::ConnectInfo<SocketAddr>>() {
        return Some(info.0.ip());
    }
    #[cfg(feature = "tonic")]
    if let Some(info) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return info.remote_addr().map(|peer| peer.ip());
    }
    #[cfg(feature = "axum")]
    if let Some(mock) = extensions.get::<axum::extract::connect_info::MockConnectInfo<SocketAddr>>()
    {
        return Some(mock.0.ip());
    }
    extensions.get().map(SocketAddr::ip)
}

#[derive(Clone, Debug)]
pub(super) struct Proxies {
    pub(super) trusted: Vec<Network>,
    pub(super) header: HeaderName,
}

impl Default for Proxies {
    fn default() -> Proxies {
        Proxies {
            trusted: Vec::new(),
            header: HeaderName::from_static("x-forwarded-for"),
        }
    }
}

impl Proxies {
    #[inline]
    pub(super) fn client(&self, peer: IpAddr, headers: &HeaderMap) -> Client {
        let lines = || {
            headers
                .get_all(&self.header)
                .into_iter()
                .map(HeaderValue::as_bytes)
        };
        self.client_among(peer, lines)
    }

    /// `lines` gives those of the forwarding header, and is called only for a trusted peer.
    #[inline]
    pub(super) fn client_among<'a, Lines: DoubleEndedIterator<Item = &'a [u8]>>(
        &self,
        peer: IpAddr,
        lines: impl FnOnce() -> Lines,
    ) -> Client {
        let read_hop = match self.header == FORWARDED {
            true => forwarded::forwarded_for,
            false => forwarded::hop_address,
        };
        forwarded::client(peer, &self.trusted, lines, read_hop)
    }

    #[inline]
    pub(super) fn trusts(&self, peer: IpAddr) -> bool {
        forwarded::trusts(&self.trusted, peer)
    }
}
