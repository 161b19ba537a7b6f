//! The client's address behind trusted proxies.

use super::syntax::{parameter, split_from_right};
use crate::{Network, Policy, value::address::unmap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Stands for clients that an exempt proxy failed to name, who would otherwise meet no window.
pub(crate) const UNNAMED: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

/// Whom a forwarding header names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    At(IpAddr),
    /// A trusted hop, whose word for its client is no address.
    Behind(IpAddr),
}

impl Client {
    /// The address that is charged.
    pub(crate) fn address(self, policy: &Policy) -> IpAddr {
        match self {
            Client::Behind(hop) if policy.exempts(&hop) => UNNAMED,
            Client::Behind(address) | Client::At(address) => address,
        }
    }
}

/// The address that the layer would charge for a request with this `X-Forwarded-For` list: the
/// first hop from the right that is not among the `trusted` proxies.
///
/// ```
/// use ringlimit::{Policy, forwarded_client};
///
/// let (peer, proxies) = ("10.0.0.1".parse()?, ["10.0.0.0/8".parse()?]);
/// let client = forwarded_client(peer, &proxies, b"192.0.2.9, 203.0.113.7", &Policy::default());
/// assert_eq!(client.to_string(), "203.0.113.7");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn forwarded_client(peer: IpAddr, trusted: &[Network], list: &[u8], policy: &Policy) -> IpAddr {
    client(peer, trusted, || [list].into_iter(), hop_address).address(policy)
}

/// The first untrusted hop from the right. What stands left of it is the client's own writing,
/// and is never looked at.
#[inline]
pub(crate) fn client<'a, Lines: DoubleEndedIterator<Item = &'a [u8]>>(
    peer: IpAddr,
    trusted: &[Network],
    lines: impl FnOnce() -> Lines,
    read_hop: fn(&[u8]) -> Option<IpAddr>,
) -> Client {
    let mut hop = unmap(peer);
    if !trusts(trusted, hop) {
        return Client::At(hop);
    }
    for element in lines().rev().flat_map(|line| split_from_right(line, b',')) {
        match read_hop(element) {
            None => return Client::Behind(hop),
            Some(address) if trusts(trusted, address) => hop = address,
            Some(address) => return Client::At(address),
        }
    }
    Client::At(hop)
}

#[inline]
pub(crate) fn trusts(trusted: &[Network], address: IpAddr) -> bool {
    trusted.iter().any(|range| range.contains(address))
}

/// The one `for` of an element of RFC 7239's header.
#[cfg_attr(not(feature = "tower"), allow(dead_code))]
pub(crate) fn forwarded_for(element: &[u8]) -> Option<IpAddr> {
    let mut values = parameter(element, "for");
    let (value, None) = (values.next()?, values.next()) else {
        return None;
    };
    hop_address(&value)
}

/// An address, with or without quotes, brackets, a zone and a port.
pub(crate) fn hop_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim_ascii();
    let unquoted = || text.strip_prefix('"')?.strip_suffix('"');
    let text = unquoted().unwrap_or(text);
    let v6 = |text: &str| text.split('%').next()?.parse::<Ipv6Addr>().ok();
    let address = if let Some(bracketed) = text.strip_prefix('[') {
        let (address, rest) = bracketed.split_once(']')?;
        v6(address).filter(|_| rest.is_empty() || rest.strip_prefix(':').is_some_and(is_port))?
    } else if let Ok(v4) = text.parse::<Ipv4Addr>() {
        v4.to_ipv6_mapped()
    } else if let Some(address) = v6(text) {
        address
    } else {
        let (address, _) = text.rsplit_once(':').filter(|(_, port)| is_port(port))?;
        let v4 = address.parse().ok().map(|v4: Ipv4Addr| v4.to_ipv6_mapped());
        v4.or_else(|| v6(address))?
    };
    Some(unmap(address.into()))
}

/// RFC 7239 lets a proxy hide the port behind a name that begins with `_`.
fn is_port(text: &str) -> bool {
    text.parse::<u16>().is_ok() || text.starts_with('_')
}
