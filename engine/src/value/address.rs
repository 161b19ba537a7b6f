//! Which addresses are the same client.

use crate::Error;
use ipnet::IpNet;
use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

/// An address as one number, with IPv4-mapped and NAT64 addresses turned into IPv4.
#[derive(Clone, Copy)]
pub(crate) struct Address(u128);

const MAPPED: u128 = 0xffff;
const NAT64: u128 = 0x0064_ff9b << 64;

impl Address {
    #[inline(always)]
    pub(crate) fn new(address: &IpAddr) -> Address {
        let mapped = |v4: u32| Address((MAPPED << 32) + u128::from(v4));
        match address {
            IpAddr::V4(v4) => mapped(v4.to_bits()),
            IpAddr::V6(v6) if v6.to_bits() >> 32 == NAT64 => mapped(v6.to_bits() as u32),
            IpAddr::V6(v6) => Address(v6.to_bits()),
        }
    }

    /// Undoes `prefix(128)`.
    pub(crate) fn from_bits(bits: u128) -> Address {
        Address(bits)
    }

    #[inline]
    pub(crate) fn v4(self) -> Option<u32> {
        (self.0 >> 32 == MAPPED).then_some(self.0 as u32)
    }

    /// The leading bits of an IPv6 address.
    #[inline]
    pub(crate) fn prefix(self, bits: u8) -> u128 {
        self.0 & Address::mask(bits)
    }

    #[inline]
    pub(crate) fn mask(bits: u8) -> u128 {
        !u128::MAX.checked_shr(bits.into()).unwrap_or(0)
    }

    #[inline]
    pub(crate) fn masked(self, mask: u128) -> u128 {
        self.0 & mask
    }

    /// What everyone who shares a window with this address has in common. IPv4 is mapped.
    #[inline]
    pub(crate) fn client_bits(self, ipv6_prefix: u8) -> u128 {
        self.prefix(if self.v4().is_some() {
            128
        } else {
            ipv6_prefix
        })
    }

    /// The address that stands for them all.
    pub(crate) fn client(self, ipv6_prefix: u8) -> IpAddr {
        match self.v4() {
            Some(v4) => Ipv4Addr::from_bits(v4).into(),
            None => Ipv6Addr::from_bits(self.prefix(ipv6_prefix)).into(),
        }
    }

    pub(crate) fn whole(self) -> IpAddr {
        self.client(128)
    }
}

#[inline]
pub(crate) fn unmap(address: IpAddr) -> IpAddr {
    Address::new(&address).whole()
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

    pub(crate) fn first_and_last(&self) -> (IpAddr, IpAddr) {
        (self.0.network(), self.0.broadcast())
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
