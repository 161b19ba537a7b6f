//! The IP layer: one window for each client address.

use super::Limiter;
use crate::{
    Decision,
    account::Context,
    policy::Extras,
    table::{Key, ShortKey, Table},
    value::address::Address,
    window::{WindowAnswer, WindowRequest},
};
use std::{convert::identity, net::IpAddr};

pub(super) struct Addresses {
    pub(super) table: Table,
    pub(super) ipv6_mask: u128,
}

impl Addresses {
    #[inline(always)]
    pub(super) fn key(&self, address: Address) -> Key {
        Key::of_masked(address, self.ipv6_mask)
    }

    /// `None` if the address is exempt.
    pub(super) fn request(&self, address: Address, context: &Context) -> Option<WindowRequest> {
        let limit = context.rules.ip_limit(address)?;
        Some(context.request(context.timer.second(), limit, 1))
    }
}

#[inline(always)]
pub(super) fn decision(answer: WindowAnswer) -> Decision {
    // The same either way, but an admission then gets a copy with less to work out.
    if answer.fits() {
        return Decision::of_address(answer.of_seconds());
    }
    unlikely();
    Decision::of_address(answer.of_seconds())
}

#[cold]
fn unlikely() {}

impl Limiter {
    /// Step 1 for IPv4, with no trace of prefixes in it. After `None` nothing has been charged:
    /// the address is another, the policy has one of these extras, or it takes a second attempt.
    #[inline(always)]
    pub(super) fn try_charge_v4<T>(
        &self,
        address: &Option<IpAddr>,
        extras: Extras,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        let summary = self.context.rules.summary();
        match address {
            Some(IpAddr::V4(v4)) if !summary.has_any(extras | Extras::EXEMPTIONS) => {
                self.try_charge_short(ShortKey::new(*v4)?, summary.ip_limit(), present)
            }
            _ => None,
        }
    }

    /// Step 1 for any address.
    #[inline(always)]
    pub(super) fn charge_any_address(&self, address: Option<Address>) -> Decision {
        let limited = |it| Some((it, self.context.rules.ip_limit(it)?));
        let Some((address, limit)) = address.and_then(limited) else {
            return Decision::UNLIMITED;
        };
        decision(match address.v4() {
            None => self.charge_long(address.masked(self.tables.addresses.ipv6_mask), limit),
            Some(v4) => match ShortKey::new(v4.into()) {
                Some(key) => self.charge_short(key, limit),
                None => self.charge_long(address.prefix(128), limit),
            },
        })
    }

    #[inline(never)]
    fn charge_short(&self, key: ShortKey, limit: u32) -> WindowAnswer {
        let quickly = self.try_charge_short(key, limit, identity);
        quickly.unwrap_or_else(|| self.charge_slowly(key.key(), limit))
    }

    /// For the bits of a key that has a tail.
    #[inline(never)]
    fn charge_long(&self, bits: u128, limit: u32) -> WindowAnswer {
        let request = self.request(self.context.timer.second(), limit);
        let quickly =
            (self.tables.addresses.table).try_charge(Key::of_hash(bits), request, identity);
        quickly.unwrap_or_else(|| self.charge_slowly(Key::of_hash(bits), limit))
    }

    #[inline(always)]
    fn charge_slowly(&self, key: Key, limit: u32) -> WindowAnswer {
        let timer = &self.context.timer;
        (self.tables.addresses.table).charge(key, self.request(timer.second(), limit), timer)
    }

    #[inline(always)]
    fn request(&self, now: u32, limit: u32) -> WindowRequest {
        self.context.request(now, limit, 1)
    }

    /// It does not try again, which would keep more in registers.
    #[inline(always)]
    fn try_charge_short<T>(
        &self,
        key: ShortKey,
        limit: u32,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        let table = &self.tables.addresses.table;
        let hash = table.place(key.key());
        let (at_home, now) = table.at_home(
            key.key(),
            hash,
            #[inline(always)]
            || self.context.timer.second(),
        );
        match at_home {
            Some((window, seen)) => window.try_charge_as(seen, self.request(now, limit), present),
            None => Some(present(self.charge_anywhere(key, hash, now, limit))),
        }
    }

    /// Starts from plain values, so that the common case keeps nothing in memory for it.
    #[inline(never)]
    fn charge_anywhere(&self, key: ShortKey, hash: u64, now: u32, limit: u32) -> WindowAnswer {
        let (table, request) = (&self.tables.addresses.table, self.request(now, limit));
        (table.charge_anywhere(key.key(), hash, request, &self.context.timer, |_| ())).0
    }
}
