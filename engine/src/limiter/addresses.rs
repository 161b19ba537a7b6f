//! The IP layer: one window for each client address.

use crate::{
    account::Context,
    table::{Key, Table},
    value::address::Address,
    window::{WindowAnswer, WindowRequest},
};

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
    pub(super) fn charge(&self, address: Address, limit: u32, context: &Context) -> WindowAnswer {
        let key = self.key(address);
        if key.tail.is_some() {
            return self.charge_other(address, limit, context);
        }
        // The slot is sought first, so that the clock is read while its line is on the way.
        let Some(slot) = self.table.guess(key) else {
            return self.charge_other(address, limit, context);
        };
        let request = context.request(context.timer.second(), limit, 1);
        match slot.try_charge(key, request) {
            Some(answer) => answer,
            None => self.charge_anywhere(key.word, request.now, limit, context),
        }
    }

    /// For a key that has a tail, or whose home has no memory yet.
    #[inline(never)]
    fn charge_other(&self, address: Address, limit: u32, context: &Context) -> WindowAnswer {
        let request = context.request(context.timer.second(), limit, 1);
        (self.table).charge(self.key(address), request, &context.timer)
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
