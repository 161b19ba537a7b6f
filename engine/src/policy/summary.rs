//! What most decisions need of the policy in force, in one word.

use super::{Policy, limits::Has};
use crate::{Request, sync::size::WINDOW, window::WindowRequest};
use std::ops::BitOr;

/// A set of the things that a policy may have, and that take a decision off its shortest path.
#[derive(Clone, Copy)]
pub(crate) struct Extras(u64);

impl Extras {
    pub(crate) const NONE: Extras = Extras(0);
    pub(crate) const EXEMPTIONS: Extras = Extras(1);
    pub(crate) const ROUTES: Extras = Extras(1 << 1);
    /// Limits for any action that need no more than an address.
    pub(crate) const ADDRESS_LIMITS: Extras = Extras(1 << 2);
    /// Limits for any action that need no more than an address and an account.
    pub(crate) const ACCOUNT_LIMITS: Extras = Extras(1 << 3);
    /// Limits for any action, whatever else they need.
    const GENERAL_LIMITS: Extras = Extras(1 << 4);
    /// Limits whose ticks are tenths of a second.
    pub(crate) const TENTHS: Extras = Extras(1 << 5);

    /// Those that the request's path, attributes and amounts could meet.
    #[inline]
    pub(crate) fn for_request(request: &Request<'_>) -> Extras {
        let has_values = !(request.attributes.is_empty() && request.amounts.is_empty());
        Extras::ROUTES.only_if(request.path.is_some()) | Extras::GENERAL_LIMITS.only_if(has_values)
    }

    fn of(policy: &Policy) -> Extras {
        let may_apply = |has| policy.limits.candidates(None, has).next().is_some();
        let mut periods = policy.limits().iter().map(|limit| limit.checked_period());
        Extras::EXEMPTIONS.only_if(policy.has_exemptions())
            | Extras::ROUTES.only_if(!policy.routes().is_empty())
            | Extras::ADDRESS_LIMITS.only_if(may_apply(Has::ADDRESS))
            | Extras::ACCOUNT_LIMITS.only_if(may_apply(Has::ADDRESS_AND_ACCOUNT))
            | Extras::GENERAL_LIMITS.only_if(may_apply(Has::EVERYTHING))
            | Extras::TENTHS.only_if(periods.any(|period| period.tick_tenths() == 1))
    }

    #[inline]
    fn only_if(self, holds: bool) -> Extras {
        if holds { self } else { Extras::NONE }
    }
}

impl BitOr for Extras {
    type Output = Extras;

    #[inline]
    fn bitor(self, other: Extras) -> Extras {
        Extras(self.0 | other.0)
    }
}

/// From the top: a policy's stamp (32 bits), its IP limit (24), the bit of its generation above the
/// stamp (1), its [`Extras`] (6), and whether it is strict (1).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Summary(pub(super) u64);

impl Summary {
    pub(super) fn of(policy: &Policy, generation: u64) -> Summary {
        let (limit, strict) = (policy.ip_limit(), policy.span() - WINDOW);
        let flags = ((generation >> 32 & 1) << 7) + (Extras::of(policy).0 << 1) + u64::from(strict);
        Summary((generation << 32) + (u64::from(limit) << 8) + flags)
    }

    /// A request to a window of one of the built-in layers.
    #[inline(always)]
    pub(crate) fn request(self, second: u32, limit: u32, cost: u32) -> WindowRequest {
        WindowRequest::new(second, WINDOW + (self.0 as u32 & 1), limit, cost)
    }

    /// The generation's low half, which is never 0.
    #[inline]
    pub(crate) fn stamp(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub(crate) fn has_any(self, extras: Extras) -> bool {
        self.0 & (extras.0 << 1) != 0
    }

    #[inline(always)]
    pub(crate) fn address_request(self, second: u32) -> WindowRequest {
        self.request(second, self.0 as u32 >> 8, 1)
    }
}
