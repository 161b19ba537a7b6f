//! A policy's named limits, indexed so that those which cannot apply are not visited.

use super::{
    Actions, By, Limit,
    fault::{Fault, ensure},
};
use std::{fmt, iter};

pub(crate) const MAX_LIMITS: usize = u128::BITS as usize;

/// Each mask has one bit for each limit, by its place in `list`.
#[derive(Clone, Default)]
pub(super) struct Limits {
    pub(super) list: Vec<Limit>,
    for_any_action: u128,
    /// Every action that a limit names. `for_action` is in the same order.
    actions: Actions,
    for_action: Vec<u128>,
    need_address: u128,
    need_account: u128,
    need_attribute: u128,
    need_amount: u128,
}

/// What a request has.
#[derive(Clone, Copy)]
pub(super) struct Has {
    pub(super) address: bool,
    pub(super) account: bool,
    pub(super) attributes: bool,
    pub(super) amounts: bool,
}

impl Has {
    pub(super) const ADDRESS: Has = Has {
        address: true,
        account: false,
        attributes: false,
        amounts: false,
    };
    pub(super) const ADDRESS_AND_ACCOUNT: Has = Has {
        account: true,
        ..Has::ADDRESS
    };
    pub(super) const EVERYTHING: Has = Has {
        address: true,
        account: true,
        attributes: true,
        amounts: true,
    };
}

impl Limits {
    pub(super) fn add(&mut self, limit: Limit) -> Result<(), Fault> {
        limit.check()?;
        ensure(self.find(limit.name()).is_none(), "name", || {
            "another limit has this name; give each its own".into()
        })?;
        ensure(self.list.len() < MAX_LIMITS, "name", || {
            format!("a policy has at most {MAX_LIMITS} limits")
        })?;
        let bit = 1 << self.list.len();
        for action in limit.action_names() {
            let at = self
                .actions
                .index_of(action)
                .unwrap_or(self.for_action.len());
            if at == self.for_action.len() {
                let added = self.actions.add(action, 0);
                added.map_err(|error| Fault::new("actions", error))?;
                self.for_action.push(0);
            }
            self.for_action[at] |= bit;
        }
        let bit_if = |holds: bool| if holds { bit } else { 0 };
        self.for_any_action |= bit_if(limit.action_names().is_empty());
        self.need_address |= bit_if(limit.keys().contains(&By::Address));
        self.need_account |= bit_if(limit.is_by_account());
        self.need_attribute |= bit_if(!limit.is_required() && limit.attributes().count() > 0);
        self.need_amount |= bit_if(limit.amount().is_some());
        self.list.push(limit);
        Ok(())
    }

    pub(super) fn find(&self, name: &str) -> Option<&Limit> {
        self.list.iter().find(|limit| limit.name() == name)
    }

    /// Whether some limit is for this action by name.
    #[inline]
    pub(super) fn names_action(&self, action: &str) -> bool {
        !self.for_action.is_empty() && self.actions.index_of(action).is_some()
    }

    #[inline]
    pub(super) fn any_is_by_address(&self) -> bool {
        self.need_address != 0
    }

    /// The limits, in order, that may apply. Which attributes and amounts there are is left to
    /// the caller.
    #[inline]
    pub(super) fn candidates(
        &self,
        action: Option<&str>,
        has: Has,
    ) -> impl Iterator<Item = (usize, &Limit)> + use<'_> {
        let named = action.filter(|_| !self.for_action.is_empty());
        let named = named.and_then(|name| self.actions.index_of(name));
        let unless = |has: bool, needing: u128| if has { 0 } else { needing };
        let mut left = (self.for_any_action | named.map_or(0, |at| self.for_action[at]))
            & !(unless(has.address, self.need_address)
                | unless(has.account, self.need_account)
                | unless(has.attributes, self.need_attribute)
                | unless(has.amounts, self.need_amount));
        iter::from_fn(move || {
            let at = left.trailing_zeros() as usize;
            left &= left.wrapping_sub(1);
            Some((at, self.list.get(at)?))
        })
    }
}

impl PartialEq for Limits {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

impl Eq for Limits {}

impl fmt::Debug for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.list.fmt(f)
    }
}
