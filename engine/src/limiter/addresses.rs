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
    pub(super) ipv6_prefix: u8,
}

impl Addresses {
    #[inline(always)]
    pub(super) fn key(&self, address: Address) -> Key {
        Key::of_address(address, self.ipv6_prefix)
    }

    /// `None` if the address is exempt.
    #[inline(always)]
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
    /// the address is another, the policy has one of these extras, or a thread came between.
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
                let key = ShortKey::new(*v4)?;
                let request = self.request(self.context.timer.second(), summary.ip_limit());
                self.try_charge_short(key, request, present)
            }
            _ => None,
        }
    }

    /// Step 1 for any address.
    #[inline(always)]
    pub(super) fn charge_any_address(&self, address: Option<Address>) -> Decision {
        let addresses = &self.tables.addresses;
        let asked = |it| Some((addresses.key(it), addresses.request(it, &self.context)?));
        let Some((key, request)) = address.and_then(asked) else {
            return Decision::UNLIMITED;
        };
        let quickly = match key.short() {
            Some(key) => self.try_charge_short(key, request, identity),
            None => addresses.table.try_charge(key, request, identity),
        };
        decision(
            quickly.unwrap_or_else(|| addresses.table.charge(key, request, &self.context.timer)),
        )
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
        request: WindowRequest,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        let table = &self.tables.addresses.table;
        let hash = table.place(key.key());
        match table.at_home(key.key(), hash) {
            Some((window, seen)) => window.try_charge_as(seen, request, present),
            None => Some(present(self.charge_anywhere(
                key,
                hash,
                request.now,
                request.limit,
            ))),
        }
    }

    /// Starts from plain values, so that the common case keeps nothing in memory for it.
    #[inline(never)]
    fn charge_anywhere(&self, key: ShortKey, hash: u64, now: u32, limit: u32) -> WindowAnswer {
        let (table, request) = (&self.tables.addresses.table, self.request(now, limit));
        (table.charge_anywhere(key.key(), hash, request, &self.context.timer, |_| ())).0
    }
}
