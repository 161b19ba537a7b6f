//! The store in this process as a back end.

use super::Limiter;
use crate::{
    Account, Decision, OwnLimit, Policy, Report, Reservation, Resolved,
    decide::{AccountName, Backend, DecisionDraft, LastStep, Payer, ReportDraft},
    memory::{HomedPolicy, Listener, MemoryStore},
    sync::cold_path,
    value::{
        style::Styles,
        terms::{Standing, Terms},
    },
};
use std::{
    borrow::Borrow, convert::Infallible, future::ready, marker::PhantomData, mem, net::IpAddr,
    sync::Arc,
};

/// A limiter under one policy. How accounts come, as `P`, decides how much it answers.
pub(crate) struct Local<'a, P> {
    limiter: &'a Limiter,
    homed: &'a HomedPolicy,
    payer: PhantomData<fn(P)>,
}

/// An account that is only lent, for a caller that wants no more than the [`Decision`].
pub(crate) struct Lent<A>(pub(crate) A);

/// A way in which an account comes, with the answer that goes with it.
pub(crate) trait LocalPayer {
    type Account: Borrow<Account>;
    type Draft: Listener + Default;
    type Answer: From<Decision>;

    /// `None` if it is unknown here.
    fn into_account(self, limiter: &Limiter) -> Option<Self::Account>;

    fn finish(
        draft: Self::Draft,
        store: &Arc<MemoryStore>,
        account: Option<(Self::Account, Standing)>,
        address_step: Decision,
        styles: Styles,
    ) -> Self::Answer;
}

impl<A: Borrow<Account>> LocalPayer for Lent<A> {
    type Account = A;
    type Draft = DecisionDraft;
    type Answer = Decision;

    #[inline(always)]
    fn into_account(self, _: &Limiter) -> Option<A> {
        Some(self.0)
    }

    #[inline(always)]
    fn finish(
        draft: DecisionDraft,
        _: &Arc<MemoryStore>,
        account: Option<(A, Standing)>,
        address_step: Decision,
        styles: Styles,
    ) -> Decision {
        draft.finish(address_step, account.map(|(_, standing)| standing), styles)
    }
}

/// An account that the report keeps.
impl LocalPayer for Account {
    type Account = Account;
    type Draft = ReportDraft;
    type Answer = Report;

    #[inline(always)]
    fn into_account(self, _: &Limiter) -> Option<Account> {
        Some(self)
    }

    #[inline(always)]
    fn finish(
        mut draft: ReportDraft,
        store: &Arc<MemoryStore>,
        account: Option<(Account, Standing)>,
        address_step: Decision,
        styles: Styles,
    ) -> Report {
        let (held, (account, standing)) = (mem::take(&mut draft.held), account.unzip());
        let mut report = draft.finish(address_step, standing, styles);
        if held.get().is_some() {
            report = report.with_reservation(Reservation::local(store, account.as_ref(), held));
        }
        match account {
            Some(account) => report.with_account(AccountName::Handle(account), None),
            None => report,
        }
    }
}

/// As any back end takes it.
impl LocalPayer for Payer {
    type Account = Account;
    type Draft = ReportDraft;
    type Answer = Report;

    #[inline(always)]
    fn into_account(self, limiter: &Limiter) -> Option<Account> {
        match self {
            Payer::Known(known) => Some(known.into_local(|name| limiter.account(name))),
            #[cfg(feature = "redis")]
            Payer::Key(_) => None,
        }
    }

    #[inline(always)]
    fn finish(
        draft: ReportDraft,
        store: &Arc<MemoryStore>,
        account: Option<(Account, Standing)>,
        address_step: Decision,
        styles: Styles,
    ) -> Report {
        Account::finish(draft, store, account, address_step, styles)
    }
}

impl<'a, P> Local<'a, P> {
    #[inline(always)]
    pub(super) fn new(limiter: &'a Limiter, homed: &'a HomedPolicy) -> Self {
        let payer = PhantomData;
        Local {
            limiter,
            homed,
            payer,
        }
    }

    /// Step 1.
    #[inline(always)]
    pub(crate) fn address_step(&self, address: &IpAddr) -> Decision {
        let answer = self.limiter.store.charge_address(self.homed, address);
        let styles = self.homed.policy.styles();
        answer.map_or(Decision::UNLIMITED, |it| Decision::of_address(it, styles))
    }
}

impl<P: LocalPayer> Local<'_, P> {
    /// Step 3.
    #[inline(always)]
    pub(crate) fn last_step(&self, step: LastStep<'_, P>) -> P::Answer {
        let LastStep {
            address_step,
            payer,
            request,
            routed,
        } = step;
        let address_step = address_step.unwrap_or(Decision::UNLIMITED);
        let account = match payer.map(|payer| payer.into_account(self.limiter)) {
            Some(None) => return Decision::UNAUTHORIZED.into(),
            found => found.flatten(),
        };
        let (limiter, homed) = (self.limiter, self.homed);
        if (account.as_ref()).is_some_and(|it| !it.borrow().is_in(&limiter.store)) {
            return Decision::UNAUTHORIZED.into();
        }
        let matched = homed.policy.match_routed(request, routed);
        if matched
            .of(request)
            .meets_only_the_account(account.is_some())
            && let terms @ (None | Some(Some(_))) =
                account.as_ref().map(|it| it.borrow().plain_terms())
        {
            let terms = (terms.flatten(), &[][..]);
            return charge::<P, true>(
                limiter,
                homed,
                account,
                terms,
                &matched.of(request),
                address_step,
            );
        }
        cold_path();
        let (copy, address_step) = (request.by_fields(), address_step.by_fields());
        charge_any_list::<P>(limiter, homed, account, &matched.of(&copy), address_step)
    }
}

#[inline(never)]
fn charge_any_list<P: LocalPayer>(
    limiter: &Limiter,
    homed: &HomedPolicy,
    account: Option<P::Account>,
    request: &Resolved<'_>,
    address_step: Decision,
) -> P::Answer {
    let reading;
    let terms = match account
        .as_ref()
        .map(Borrow::borrow)
        .map(|it| (it, it.plain_terms()))
    {
        None => (None, &[][..]),
        Some((_, terms @ Some(_))) => (terms, &[][..]),
        Some((account, None)) => {
            cold_path();
            reading = account.read();
            if reading.is_removed {
                return Decision::UNAUTHORIZED.into();
            }
            (
                Some(reading.terms),
                reading.own.as_ref().map_or(&[][..], |own| &own.limits),
            )
        }
    };
    charge::<P, false>(limiter, homed, account, terms, request, address_step)
}

/// See [`MemoryStore::charge`] for `IS_SHORT`. An account comes with its terms.
#[inline(always)]
fn charge<P: LocalPayer, const IS_SHORT: bool>(
    Limiter { store, .. }: &Limiter,
    homed: &HomedPolicy,
    account: Option<P::Account>,
    (terms, own_limits): (Option<Terms>, &[OwnLimit]),
    request: &Resolved<'_>,
    address_step: Decision,
) -> P::Answer {
    let payer = (account.as_ref().zip(terms)).map(|(account, terms)| {
        account
            .borrow()
            .as_payer(homed.policy.grant(terms), own_limits)
    });
    let (mut draft, standing) = (P::Draft::default(), payer.map(|payer| payer.grant.standing));
    store.charge::<IS_SHORT>(homed, request, payer, &mut draft);
    P::finish(
        draft,
        store,
        account.zip(standing),
        address_step,
        homed.policy.styles(),
    )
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
    fn charge_address(
        &self,
        address: &IpAddr,
    ) -> impl Future<Output = Result<Decision, Infallible>> {
        ready(Ok(self.address_step(address)))
    }

    #[inline(always)]
    fn charge(&self, step: LastStep<'_, P>) -> impl Future<Output = Result<P::Answer, Infallible>> {
        ready(Ok(self.last_step(step)))
    }
}
