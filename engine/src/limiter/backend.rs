//! The store in this process as a back end.

use super::Limiter;
use crate::{
    Account, Decision, Policy, Report, Reservation,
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

    /// Step 3.
    fn charge(local: &Local<'_, Self>, step: LastStep<'_, Self>) -> Self::Answer;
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

    /// `None` if the account has been removed.
    #[inline(always)]
    fn charge_list<L: Listener>(
        &self,
        step: &LastStep<'_, P>,
        account: Option<&Account>,
        listener: L,
    ) -> Option<(L, Option<Standing>)> {
        let (store, homed) = (&*self.limiter.store, self.homed);
        let payer = match account {
            Some(account) if std::ptr::eq(account.store(), store) => Some(account.as_payer(homed)?),
            Some(account) => return refuse_foreign(account),
            None => None,
        };
        let request = homed.policy.match_routed(step.request, step.routed).of(step.request);
        Some((store.charge(homed, request, payer, listener), payer.map(|it| it.grant.standing)))
    }
}

/// Its windows go by another clock and another policy.
#[cold]
fn refuse_foreign<T>(account: &Account) -> Option<T> {
    debug_assert!(false, "the account {:?} belongs to another limiter", account.name());
    None
}

impl<A: Borrow<Account>> LocalPayer for Lent<A> {
    type Answer = Decision;

    #[inline(always)]
    fn charge(local: &Local<'_, Self>, step: LastStep<'_, Self>) -> Decision {
        let account = step.payer.as_ref().map(|it| it.0.borrow());
        let address_step = step.address_step.unwrap_or(Decision::UNLIMITED);
        match local.charge_list(&step, account, DecisionDraft::new()) {
            Some((draft, standing)) => draft.finish(address_step, standing),
            None => Decision::UNAUTHORIZED,
        }
    }
}

impl LocalPayer for Payer {
    type Answer = Report;

    #[inline(always)]
    fn charge(local: &Local<'_, Self>, mut step: LastStep<'_, Self>) -> Report {
        let account = match step.payer.take() {
            None => None,
            Some(Payer::Known(known)) => Some(known.into_local(|name| local.limiter.account(name))),
            #[cfg(feature = "redis")]
            Some(Payer::Key(_)) => return Decision::UNAUTHORIZED.into(),
        };
        let mut held = HeldAmounts::new();
        let draft = ReportDraft::new(Some(&mut held));
        let Some((draft, standing)) = local.charge_list(&step, account.as_ref(), draft) else {
            return Decision::UNAUTHORIZED.into();
        };
        let mut report = draft.finish(step.address_step.unwrap_or(Decision::UNLIMITED), standing);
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
        ready(Ok(P::charge(self, step)))
    }
}
