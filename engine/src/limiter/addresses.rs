//! The IP layer: one window for each client address.

use crate::{
    Decision,
    account::Context,
    table::{Key, Table},
    value::address::Address,
    window::{WindowAnswer, WindowRequest},
};
use std::convert::identity;

pub(super) struct Addresses {
    pub(super) table: Table,
    pub(super) ipv6_prefix: u8,
}

impl Addresses {
    #[inline(always)]
    pub(super) fn key(&self, address: Address) -> Key {
        Key::of_address(address, self.ipv6_prefix)
    }

    #[inline(always)]
    pub(super) fn charge(&self, address: Address, limit: u32, context: &Context) -> Decision {
        let present = |answer: WindowAnswer| Decision::of_address(answer.of_seconds());
        let key = self.key(address);
        if key.tail.is_some() {
            return present(self.charge_other(address, limit, context));
        }
        let request = context.request(context.timer.second(), limit, 1);
        if let Some(decision) = self.table.try_charge(key, request, present) {
            return decision;
        }
        present(self.charge_anywhere(key.word, request.now, limit, context))
    }

    /// For a key that has a tail.
    #[cold]
    #[inline(never)]
    fn charge_other(&self, address: Address, limit: u32, context: &Context) -> WindowAnswer {
        let request = context.request(context.timer.second(), limit, 1);
        let key = self.key(address);
        let at_home = self.table.try_charge(key, request, identity);
        at_home.unwrap_or_else(|| self.table.charge(key, request, &context.timer))
    }

    /// Starts from plain values, so that the common case keeps nothing in memory for it.
    #[inline(never)]
    fn charge_anywhere(&self, word: u64, now: u32, limit: u32, context: &Context) -> WindowAnswer {
        let (key, request) = (Key { word, tail: None }, context.request(now, limit, 1));
        let (answer, _) = (self.table).charge_anywhere(key, request, &context.timer, |_| ());
        answer
    }

    /// `None` if the address is exempt.
    pub(super) fn request(&self, address: Address, context: &Context) -> Option<WindowRequest> {
        let limit = context.rules.ip_limit(address)?;
        Some(context.request(context.timer.second(), limit, 1))
    }
}
