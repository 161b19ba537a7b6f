//! Who a logged request came from.

use crate::replay::timeline::Timeline;
use anyhow::Result;
use ringlimit::{Network, Policy, forwarded_client};
use std::{
    borrow::Cow,
    net::{IpAddr, SocketAddr},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Client<'a> {
    Address(IpAddr),
    /// Limited as one address.
    Host(&'a str),
}

impl<'a> Client<'a> {
    /// The address under which it is limited.
    #[inline(always)]
    pub(super) fn address(self, timeline: &mut Timeline) -> Result<IpAddr> {
        match self {
            Client::Address(address) => Ok(address),
            Client::Host(host) => timeline.address_of_host(host),
        }
    }

    /// One spelling for each client.
    pub(super) fn name(self) -> Cow<'a, str> {
        match self {
            Client::Address(address) => address.to_canonical().to_string().into(),
            Client::Host(host) => host.to_ascii_lowercase().into(),
        }
    }
}

/// The trusted proxies, behind which the client is found as `serve` finds it.
#[derive(Clone, Copy)]
pub(super) struct Proxies<'a> {
    pub(super) trusted: &'a [Network],
    pub(super) policy: &'a Policy,
}

impl Proxies<'_> {
    /// The client behind a peer. `forwarded` gives `X-Forwarded-For`, if that is needed.
    pub(super) fn behind<'t>(
        self,
        peer: IpAddr,
        forwarded: impl FnOnce() -> Option<&'t str>,
    ) -> IpAddr {
        if !self.trusted.iter().any(|range| range.contains(peer)) {
            return peer;
        }
        let list = forwarded().filter(|&list| list != "-").unwrap_or_default();
        forwarded_client(peer, self.trusted, list.as_bytes(), self.policy)
    }

    /// The client in a forwarded list whose last hop is the peer.
    pub(super) fn in_list(self, list: &str) -> Option<IpAddr> {
        let list = list.trim_end_matches([',', ' ']);
        let (earlier, peer) = list.rsplit_once(',').unwrap_or(("", list));
        Some(self.behind(address(peer.trim_ascii())?, || Some(earlier)))
    }
}

/// An address as logs write it: perhaps with a port, brackets or a zone.
pub(super) fn address(text: &str) -> Option<IpAddr> {
    let bare = || {
        text.trim_matches(['[', ']'])
            .split('%')
            .next()?
            .parse()
            .ok()
    };
    let with_port = || text.parse().ok().map(|socket: SocketAddr| socket.ip());
    text.parse().ok().or_else(with_port).or_else(bare)
}

pub(super) fn is_host_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte);
    text.starts_with(char::is_alphanumeric) && text.bytes().all(allowed)
}
