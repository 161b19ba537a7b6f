//! The IP layer: one window for each client address.

use super::Limiter;
use crate::{
    Decision,
    account::Context,
    policy::{Extras, Summary},
    sync::unlikely,
    table::{Key, ShortKey, Table},
    value::address::Address,
    window::{WindowAnswer, WindowRequest},
};
use std::{
    convert::identity,
    net::{IpAddr, Ipv4Addr},
};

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
        let summary = context.rules.summary_unless_exempt(address)?;
        Some(summary.address_request(context.timer.second()))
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

impl Limiter {
    /// Step 1 for IPv4, with no trace of prefixes in it. After `None` nothing has been charged:
    /// the address is reserved, the policy has one of these extras, or it takes a second attempt.
    #[inline(always)]
    pub(super) fn try_charge_v4<T>(
        &self,
        address: Ipv4Addr,
        extras: Extras,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        let summary = self.context.rules.summary();
        if summary.has_any(extras | Extras::EXEMPTIONS) {
            return None;
        }
        self.try_charge_short(ShortKey::new(address)?, summary, present)
    }

    /// As `try_charge_v4`, and `None` too for any other address.
    #[inline(always)]
    pub(super) fn try_decide_v4(
        &self,
        address: &Option<IpAddr>,
        extras: Extras,
    ) -> Option<Decision> {
        match address {
            Some(IpAddr::V4(v4)) => self.try_charge_v4(*v4, extras, decision),
            _ => None,
        }
    }

    /// Step 1 for any address.
    #[inline(always)]
    pub(super) fn charge_any_address(&self, address: Option<Address>) -> Decision {
        let limited = |it| Some((it, self.context.rules.summary_unless_exempt(it)?));
        let Some((address, summary)) = address.and_then(limited) else {
            return Decision::UNLIMITED;
        };
        decision(match address.v4() {
            None => self.charge_long(address.masked(self.tables.addresses.ipv6_mask), summary),
            Some(v4) => match ShortKey::new(v4.into()) {
                Some(key) => self.charge_short(key, summary),
                None => self.charge_long(address.prefix(128), summary),
            },
        })
    }

    #[inline(never)]
    fn charge_short(&self, key: ShortKey, summary: Summary) -> WindowAnswer {
        let quickly = self.try_charge_short(key, summary, identity);
        quickly.unwrap_or_else(|| self.charge_slowly(key.key(), summary))
    }

    /// For the bits of a key that has a tail.
    #[inline(never)]
    fn charge_long(&self, bits: u128, summary: Summary) -> WindowAnswer {
        let request = summary.address_request(self.context.timer.second());
        let quickly =
            (self.tables.addresses.table).try_charge(Key::of_hash(bits), request, identity);
        quickly.unwrap_or_else(|| self.charge_slowly(Key::of_hash(bits), summary))
    }

    #[inline(always)]
    fn charge_slowly(&self, key: Key, summary: Summary) -> WindowAnswer {
        let timer = &self.context.timer;
        (self.tables.addresses.table).charge(key, summary.address_request(timer.second()), timer)
    }

    /// It does not try again, which would keep more in registers.
    #[inline(always)]
    fn try_charge_short<T>(
        &self,
        key: ShortKey,
        summary: Summary,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        let (table, timer) = (&self.tables.addresses.table, &self.context.timer);
        let hash = table.place(key.key());
        let (at_home, now) = table.at_home(
            key.key(),
            hash,
            #[inline(always)]
            || timer.second(),
        );
        let Some((slot, seen)) = at_home else {
            unlikely();
            return Some(present(self.charge_anywhere(key, hash, now, summary)));
        };
        slot.try_charge_from(seen, summary.address_request(now), present)
    }

    /// Starts from plain values, so that the common case keeps nothing in memory for it.
    #[inline(never)]
    fn charge_anywhere(
        &self,
        key: ShortKey,
        hash: u64,
        now: u32,
        summary: Summary,
    ) -> WindowAnswer {
        let (table, request) = (&self.tables.addresses.table, summary.address_request(now));
        (table.charge_anywhere(key.key(), hash, request, &self.context.timer, |_| ())).0
    }
}
