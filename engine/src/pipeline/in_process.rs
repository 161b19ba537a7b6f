//! The limiter as a back end.

use super::{
    AccountName, Backend, Caller, Charge, Given, Payer, Report, Reservation, decide,
    reservation::HeldAmounts, without_waiting,
};
use crate::{
    Account, Decision, Limiter, Policy, Request,
    policy::{Extras, Routed},
    value::usage::bounded_cost,
};
use std::{convert::Infallible, future::ready, net::IpAddr, pin::pin};

impl Limiter {
    /// Decides a request under the whole policy: its layers, routes and named limits.
    ///
    /// `identify` tells whose request it is. It runs only once the IP layer has admitted the
    /// request, and not on a public route.
    ///
    /// ```
    /// use ringlimit::{Limit, Limiter, Policy, Request};
    /// use std::time::Duration;
    ///
    /// let tokens = Limit::new("tokens", 10_000, Duration::from_secs(60));
    /// let policy = Policy::builder().limit(tokens.by(["account"]).counts("tokens")).build()?;
    /// let limiter = Limiter::new(policy);
    /// let acme = limiter.account("acme");
    ///
    /// let mut report = limiter.decide(&Request::new().amounts(&[("tokens", 4000)]), || &acme);
    /// assert!(report.is_admitted());
    /// if let Some(reservation) = report.take_reservation() {
    ///     reservation.settle(&[("tokens", 50)]);
    /// }
    /// assert_eq!(acme.limit_usage("tokens").map(|usage| usage.used()), Some(50));
    /// # Ok::<(), ringlimit::Error>(())
    /// ```
    ///
    /// Once a client's windows exist this does not allocate, with up to 32 limits that apply to
    /// the request, of which up to 4 count amounts.
    pub fn decide<C: Into<Caller>>(
        &self,
        request: &Request<'_>,
        identify: impl FnOnce() -> C,
    ) -> Report {
        let mut given = Given::new(request, || ready(identify()));
        let Ok(Ok(report)) = without_waiting(pin!(decide(self, &mut given)));
        report
    }

    /// As [`decide`](Self::decide), for a lookup that waits, say on a database.
    pub async fn decide_async<F: Future<Output: Into<Caller>>>(
        &self,
        request: &Request<'_>,
        identify: impl FnOnce() -> F,
    ) -> Report {
        let Ok(Ok(report)) = decide(self, &mut Given::new(request, identify)).await;
        report
    }

    /// Step 3.
    #[inline]
    pub(crate) fn charge_now(&self, mut charge: Charge<'_>) -> Report {
        let account = match charge.payer.take() {
            None => None,
            Some(Payer::Known(known)) => Some(known.into_local(self)),
            #[cfg(feature = "redis")]
            Some(Payer::Key(_)) => return Report::new(Decision::UNAUTHORIZED),
        };
        #[cfg(debug_assertions)]
        account
            .iter()
            .for_each(|it| it.assert_belongs_to(self.id()));

        let Request { action, cost, .. } = *charge.request;
        let extras = Extras::for_request(charge.request) | Extras::ACCOUNT_LIMITS;
        let by_layers_alone = match &account {
            Some(account) if !self.context.rules.summary().has_any(extras) => {
                account.0.decide_unless(extras, action, bounded_cost(cost))
            }
            _ => None,
        };
        let mut report = match by_layers_alone {
            Some(decision) => Report::new(decision),
            None => self.charge_with_limits(&charge, account.as_ref()),
        };
        if report.decision().tier().is_some() {
            report.account = account.map(AccountName::Handle);
        }
        report
    }

    #[inline(never)]
    fn charge_with_limits(&self, charge: &Charge<'_>, account: Option<&Account>) -> Report {
        let address_step = charge.address_step.unwrap_or(Decision::UNLIMITED);
        let context = &self.context;
        context.rules.with(|rules| {
            let (mut report, mut held) = (Report::new(address_step), HeldAmounts::new());
            let request = charge.resolve(&rules.policy);
            report.decision = context.charge_with_limits(
                rules,
                &request,
                account,
                address_step,
                |limit, answer, amount| {
                    report.note_limit(limit, answer);
                    held.extend(amount);
                },
            );
            if held.is_empty() || !report.is_admitted() {
                return report;
            }
            report.with_reservation(Reservation::local(context, account, held))
        })
    }
}

impl Backend for Limiter {
    type Error = Infallible;

    #[inline]
    fn with_policy<T>(&self, read: impl Fn(&Policy) -> T) -> T {
        self.context.rules.with(|rules| read(&rules.policy))
    }

    #[inline]
    fn route(&self, method: &str, path: Option<&str>) -> Routed {
        match path.is_some() && self.context.rules.summary().has_any(Extras::ROUTES) {
            true => self.with_policy(|policy| policy.route(method, path)),
            false => Routed::default(),
        }
    }

    #[inline]
    fn charge_address(
        &self,
        address: IpAddr,
    ) -> impl Future<Output = Result<Decision, Infallible>> {
        ready(Ok(self.take_address_step(Some(address)).0))
    }

    #[inline]
    fn charge(&self, charge: Charge<'_>) -> impl Future<Output = Result<Report, Infallible>> {
        ready(Ok(self.charge_now(charge)))
    }
}
