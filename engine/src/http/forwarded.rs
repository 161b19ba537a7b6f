//! The client's address behind trusted proxies.

use super::syntax::{parameter, split_from_right};
use crate::{Network, value::address::unmap};
use http::{HeaderMap, HeaderName, header::FORWARDED};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Debug)]
pub(super) struct Proxies {
    pub(super) trusted: Vec<Network>,
    pub(super) header: HeaderName,
}

pub(super) enum Client {
    At(IpAddr),
    /// What this trusted hop says of its client is no address.
    Garbled {
        hop: IpAddr,
    },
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
    /// The first untrusted hop from the right. What stands left of it is the client's own
    /// writing, and is never looked at.
    #[inline]
    pub(super) fn client(&self, peer: IpAddr, headers: &HeaderMap) -> Client {
        let mut hop = unmap(peer);
        if !self.trusts(hop) {
            return Client::At(hop);
        }
        let lines = headers.get_all(&self.header).into_iter().rev();
        for element in lines.flat_map(|line| split_from_right(line.as_bytes(), b',')) {
            let named = if self.header == FORWARDED {
                forwarded_for(element)
            } else {
                node(element)
            };
            match named {
                None => return Client::Garbled { hop },
                Some(address) if self.trusts(address) => hop = address,
                Some(address) => return Client::At(address),
            }
        }
        Client::At(hop)
    }

    #[inline]
    fn trusts(&self, address: IpAddr) -> bool {
        self.trusted.iter().any(|range| range.contains(address))
    }
}

/// The one `for` of an element of RFC 7239's header.
fn forwarded_for(element: &[u8]) -> Option<IpAddr> {
    let mut values = parameter(element, "for");
    let (value, None) = (values.next()?, values.next()) else {
        return None;
    };
    node(&value)
}

/// An address, with or without quotes, brackets, a zone and a port.
fn node(text: &[u8]) -> Option<IpAddr> {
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
