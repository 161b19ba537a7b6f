//! A request between its first step and its last, for hosts that take the steps one by one.

use crate::{
    Account, Decision, Request,
    account::Context,
    policy::Resolved,
    value::{address::Address, usage::bounded_cost},
};
use std::{fmt, panic::AssertUnwindSafe, sync::Arc};

/// A request that the IP layer has admitted and charged, from
/// [`Limiter::admit_ip`](crate::Limiter::admit_ip).
///
/// It has no path, attributes or amounts. For limits that need them, use
/// [`Limiter::decide`](crate::Limiter::decide).
#[must_use = "the request is not decided yet"]
pub struct IpAdmitted {
    pub(super) decision: Decision,
    pub(super) address: Option<Address>,
    /// Only if a named limit needs no account, since a copy writes to a shared count.
    pub(super) context: Option<AssertUnwindSafe<Arc<Context>>>,
    /// Tells the limiter that admitted it from any other.
    #[cfg(debug_assertions)]
    pub(super) limiter: usize,
}

impl IpAdmitted {
    /// Charges the cost to the account, to the action if the policy limits it, and to each named
    /// limit that applies: all or nothing. A cost of 0 counts as 1.
    ///
    /// # Panics
    /// In a debug build, if the account is another limiter's.
    #[inline(always)]
    pub fn charge(self, account: &Account, action: Option<&str>, cost: u64) -> Decision {
        #[cfg(debug_assertions)]
        account.assert_belongs_to(self.limiter);
        charge(account, self.address, action, cost)
    }

    /// Decides a request that needs no account. Only a named limit can refuse it now.
    #[inline]
    pub fn anonymous(self) -> Decision {
        match &self.context {
            Some(context) => charge_anonymous(context, self.address, self.decision),
            None => self.decision,
        }
    }

    /// Refuses a request whose key is unknown or revoked. Its address stays charged.
    #[inline]
    pub fn unauthorized(self) -> Decision {
        Decision::UNAUTHORIZED
    }
}

/// Step 3 for an account.
#[inline(always)]
fn charge(
    account: &Account,
    address: Option<Address>,
    action: Option<&str>,
    cost: u64,
) -> Decision {
    match account.0.decide(action, bounded_cost(cost)) {
        Some(decision) => decision,
        None => charge_with_limits(account, address, action, cost).in_registers(),
    }
}

#[cold]
#[inline(never)]
pub(super) fn charge_with_limits(
    account: &Account,
    address: Option<Address>,
    action: Option<&str>,
    cost: u64,
) -> Decision {
    let request = Request::new()
        .address(address.map(Address::whole))
        .action(action)
        .cost(cost);
    by_limits(
        account.0.context(),
        &request,
        Some(account),
        Decision::UNLIMITED,
    )
}

/// Step 3 without an account.
#[inline(never)]
pub(super) fn charge_anonymous(
    context: &Context,
    address: Option<Address>,
    address_step: Decision,
) -> Decision {
    by_limits(
        context,
        &Request::new().address(address.map(Address::whole)),
        None,
        address_step,
    )
}

fn by_limits(
    context: &Context,
    request: &Request<'_>,
    account: Option<&Account>,
    address_step: Decision,
) -> Decision {
    context.rules.with(|rules| {
        let request = Resolved::new(&rules.policy, request);
        context.charge_with_limits(rules, &request, account, address_step, |_, _, _| ())
    })
}

impl fmt::Debug for IpAdmitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IpAdmitted").field(&self.decision).finish()
    }
}
