//! The IP layer: one window for each client address.

use super::Limiter;
use crate::{
    Decision,
    account::Context,
    policy::{Extras, Summary},
    sync::unlikely,
    table::{Key, ShortKey, Slot, Table},
    time::timer::Timer,
    value::address::Address,
    window::{Head, Window, WindowAnswer, WindowRequest},
};
use std::{
    convert::identity,
    net::{IpAddr, Ipv4Addr},
};

pub(super) struct Addresses {
    pub(super) table: Table,
    pub(super) ipv6_mask: u128,
}

/// What a look at an IPv4 address's home line found.
struct Lookup<'a> {
    key: ShortKey,
    hash: u64,
    now: u32,
    at_home: Option<(Slot<'a>, Head)>,
}

impl Addresses {
    #[inline(always)]
    fn look_up(&self, key: ShortKey, timer: &Timer) -> Lookup<'_> {
        let hash = self.table.place(key.key());
        let (at_home, now) = self.table.at_home(
            key.key(),
            hash,
            #[inline(always)]
            || timer.second(),
        );
        Lookup {
            key,
            hash,
            now,
            at_home,
        }
    }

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
    pub(super) fn try_decide_v4(
        &self,
        address: &Option<IpAddr>,
        extras: Extras,
    ) -> Option<Decision> {
        let Some(IpAddr::V4(v4)) = address else {
            return None;
        };
        let (lookup, summary) = self.look_up_v4(*v4, extras)?;
        self.try_charge_short(lookup, summary, decision)
    }

    /// As `try_decide_v4`, but `Some(None)` for an admission. More steps follow it, so it keeps few
    /// values alive: all but a busy window with room is left to a call.
    #[inline(always)]
    pub(super) fn try_refuse_v4(&self, address: Ipv4Addr) -> Option<Option<WindowAnswer>> {
        let (lookup, summary) = self.look_up_v4(address, Extras::NONE)?;
        let now = lookup.now;
        let answer = if let Some((slot, seen)) = lookup.at_home {
            if let Some(room) = slot.window().room(seen, summary.address_request(now)) {
                return room.take().map(|_| None);
            }
            unlikely();
            slot.prefetch_next_lines();
            self.try_charge_at_home(slot.window(), seen, now)
        } else {
            unlikely();
            self.try_charge_elsewhere(lookup.key, now)
        };
        answer.map(|answer| (!answer.fits()).then_some(answer))
    }

    /// It reads the policy anew, which spares a register. That may have exemptions by now.
    #[inline(never)]
    fn try_charge_at_home(&self, window: &Window, seen: Head, now: u32) -> Option<WindowAnswer> {
        let summary = self.context.rules.summary_without(Extras::EXEMPTIONS)?;
        window.try_charge_in_place(seen, summary.address_request(now), identity)
    }

    /// The same for an address that is not in its home line.
    #[inline(never)]
    fn try_charge_elsewhere(&self, key: ShortKey, now: u32) -> Option<WindowAnswer> {
        let summary = self.context.rules.summary_without(Extras::EXEMPTIONS)?;
        let hash = self.tables.addresses.table.place(key.key());
        Some(self.charge_anywhere(key, hash, now, summary))
    }

    #[inline(always)]
    fn look_up_v4(&self, address: Ipv4Addr, extras: Extras) -> Option<(Lookup<'_>, Summary)> {
        let Context { rules, timer, .. } = &*self.context;
        let summary = rules.summary_without(extras | Extras::EXEMPTIONS)?;
        let key = ShortKey::new(address)?;
        Some((self.tables.addresses.look_up(key, timer), summary))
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
        let lookup = self.tables.addresses.look_up(key, &self.context.timer);
        let quickly = self.try_charge_short(lookup, summary, identity);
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
        lookup: Lookup<'_>,
        summary: Summary,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        let Lookup { key, hash, now, .. } = lookup;
        let Some((slot, seen)) = lookup.at_home else {
            unlikely();
            return Some(present(self.charge_anywhere(key, hash, now, summary)));
        };
        slot.prefetch_next_lines();
        (slot.window()).try_charge_in_place(seen, summary.address_request(now), present)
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
