//! The store in this process as a back end.

use super::Limiter;
use crate::{
    Account, Decision, Policy, Report, Reservation, Resolved,
    decide::{AccountName, Backend, DecisionDraft, HeldAmounts, LastStep, Payer, ReportDraft},
    memory::{HomedPolicy, Listener},
    value::terms::Standing,
};
use std::{borrow::Borrow, convert::Infallible, future::ready, marker::PhantomData, net::IpAddr};

/// A limiter under one policy. How accounts come, as `P`, decides how much it answers.
pub(crate) struct Local<'a, P> {
    limiter: &'a Limiter,
    homed: &'a HomedPolicy,
    payer: PhantomData<fn(P)>,
}

/// An account that is only lent, for a caller that wants no more than the [`Decision`].
pub(crate) struct Lent<A>(pub(crate) A);

/// A way in which an account comes, with the answer that goes with it.
pub(crate) trait LocalPayer: Sized {
    type Answer: From<Decision>;

    /// Step 3. See [`MemoryStore::charge`](crate::memory::MemoryStore::charge) for `IS_SHORT`.
    fn charge<const IS_SHORT: bool>(
        local: Local<'_, Self>,
        payer: Option<Self>,
        request: Resolved<'_>,
        address_step: Decision,
    ) -> Self::Answer;
}

impl<'a, P> Local<'a, P> {
    #[inline(always)]
    pub(super) fn new(limiter: &'a Limiter, homed: &'a HomedPolicy) -> Self {
        let payer = PhantomData;
        Local { limiter, homed, payer }
    }

    /// Step 1.
    #[inline(always)]
    pub(crate) fn address_step(&self, address: &IpAddr) -> Decision {
        let answer = self.limiter.store.charge_address(self.homed, address);
        answer.map_or(Decision::UNLIMITED, Decision::of_address)
    }

    /// Gives the account's standing, if there is an account, or else the refusal of one that is gone.
    #[inline(always)]
    fn charge_list<const IS_SHORT: bool>(
        &self,
        account: Option<&Account>,
        request: Resolved<'_>,
        listener: &mut impl Listener,
    ) -> Result<Option<Standing>, Decision> {
        let (store, homed) = (&*self.limiter.store, self.homed);
        let payer = match account {
            Some(account) if std::ptr::eq(account.store(), store) => Some(account.as_payer(homed).ok_or(Decision::UNAUTHORIZED)?),
            Some(account) => {
                debug_assert!(false, "the account {:?} belongs to another limiter", account.name());
                return Err(Decision::UNAUTHORIZED);
            }
            None => None,
        };
        store.charge::<IS_SHORT>(homed, request, payer, listener);
        Ok(payer.map(|it| it.grant.standing))
    }
}

impl<P: LocalPayer> Local<'_, P> {
    /// Step 3.
    #[inline(always)]
    pub(crate) fn last_step(&self, step: LastStep<'_, P>) -> P::Answer {
        let LastStep { address_step, payer, request, routed } = step;
        let address_step = address_step.unwrap_or(Decision::UNLIMITED);
        let matched = self.homed.policy.match_routed(request, routed);
        if matched.of(request).meets_only_the_account(payer.is_some()) {
            return P::charge::<true>(Local::new(self.limiter, self.homed), payer, matched.of(request), address_step);
        }
        let (copy, local) = (request.by_fields(), Local::new(self.limiter, self.homed));
        charge_any_list(local, payer, matched.of(&copy), address_step.by_fields())
    }
}

#[inline(never)]
fn charge_any_list<P: LocalPayer>(
    local: Local<'_, P>,
    payer: Option<P>,
    request: Resolved<'_>,
    address_step: Decision,
) -> P::Answer {
    P::charge::<false>(local, payer, request, address_step)
}

impl<A: Borrow<Account>> LocalPayer for Lent<A> {
    type Answer = Decision;

    #[inline(always)]
    fn charge<const IS_SHORT: bool>(
        local: Local<'_, Self>,
        payer: Option<Self>,
        request: Resolved<'_>,
        address_step: Decision,
    ) -> Decision {
        let (account, mut draft) = (payer.as_ref().map(|it| it.0.borrow()), DecisionDraft::new());
        match local.charge_list::<IS_SHORT>(account, request, &mut draft) {
            Ok(standing) => draft.finish(address_step, standing),
            Err(refusal) => refusal,
        }
    }
}

impl LocalPayer for Payer {
    type Answer = Report;

    #[inline(always)]
    fn charge<const IS_SHORT: bool>(
        local: Local<'_, Self>,
        payer: Option<Self>,
        request: Resolved<'_>,
        address_step: Decision,
    ) -> Report {
        let account = match payer {
            None => None,
            Some(Payer::Known(known)) => Some(known.into_local(|name| local.limiter.account(name))),
            #[cfg(feature = "redis")]
            Some(Payer::Key(_)) => return Decision::UNAUTHORIZED.into(),
        };
        let mut held = HeldAmounts::new();
        let mut draft = ReportDraft::new(Some(&mut held));
        let mut report = match local.charge_list::<IS_SHORT>(account.as_ref(), request, &mut draft) {
            Ok(standing) => draft.finish(address_step, standing),
            Err(refusal) => return refusal.into(),
        };
        if !held.is_empty() {
            let reservation = Reservation::local(&local.limiter.store, account.as_ref(), held);
            report = report.with_reservation(reservation);
        }
        report.account = account.map(AccountName::Handle);
        report
    }
}

impl<P: LocalPayer> Backend for Local<'_, P> {
    type Payer = P;
    type Answer = P::Answer;
    type Error = Infallible;

    #[inline(always)]
    fn policy(&self) -> &Policy {
        &self.homed.policy
    }

    #[inline(always)]
    fn charge_address(&self, address: &IpAddr) -> impl Future<Output = Result<Decision, Infallible>> {
        ready(Ok(self.address_step(address)))
    }

    #[inline(always)]
    fn charge(&self, step: LastStep<'_, P>) -> impl Future<Output = Result<P::Answer, Infallible>> {
        ready(Ok(self.last_step(step)))
    }
}
