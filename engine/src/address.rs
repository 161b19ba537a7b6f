//! Which addresses are the same client.

use crate::Error;
use ipnet::IpNet;
use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

/// The IPv4 address inside an IPv4-mapped or NAT64 address, or else the address itself.
#[inline]
pub(crate) fn unmap(address: IpAddr) -> IpAddr {
    const MAPPED: u128 = 0xffff;
    const NAT64: u128 = 0x0064_ff9b << 64;
    match address {
        IpAddr::V6(v6) if matches!(v6.to_bits() >> 32, MAPPED | NAT64) => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        _ => address,
    }
}

/// The address that stands for everyone who shares a window with this one.
#[inline]
pub(crate) fn client(address: IpAddr, ipv6_prefix: u8) -> IpAddr {
    match unmap(address) {
        IpAddr::V6(v6) => {
            let host = u128::MAX.checked_shr(ipv6_prefix.into()).unwrap_or(0);
            Ipv6Addr::from_bits(v6.to_bits() & !host).into()
        }
        v4 => v4,
    }
}

/// A range of addresses, such as `10.0.0.0/8`, or a single one.
///
/// IPv4-mapped and NAT64 addresses count as their IPv4 address, in the range and in what is
/// matched against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Network(IpNet);

impl Network {
    /// Whether the range holds this address.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&unmap(address))
    }
}

impl FromStr for Network {
    type Err = Error;

    fn from_str(text: &str) -> Result<Network, Error> {
        let refuse = || {
            Error::invalid(format!(
                "{text:?} is not an address or a range such as 10.0.0.0/8"
            ))
        };
        let trimmed = text.trim_ascii();
        let (address, prefix) = trimmed.split_once('/').unzip();
        let address: IpAddr = address.unwrap_or(trimmed).parse().map_err(|_| refuse())?;
        let net = match prefix {
            Some(prefix) => IpNet::new(address, prefix.parse().map_err(|_| refuse())?),
            None => Ok(address.into()),
        };
        let net = net.map_err(|_| refuse())?.trunc();
        Ok(Network(
            match (unmap(net.addr()), net.prefix_len().checked_sub(96)) {
                (v4 @ IpAddr::V4(_), Some(prefix)) => {
                    IpNet::new(v4, prefix).map_err(|_| refuse())?
                }
                _ => net,
            },
        ))
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
