//! The whole answer to a request.

use super::{
    AccountName, Reservation,
    applied::{Applied, AppliedLimit},
    pool::Pooled,
};
use crate::{Decision, HeaderValue, Money, Usage, value::name::Name};

/// A [`Decision`], with the account, each named limit that applied, and what was reserved.
#[derive(Debug)]
#[must_use = "a refused request must not reach the handler"]
pub struct Report {
    pub(super) decision: Decision,
    pub(crate) account: Option<AccountName>,
    /// Given wherever `account` is no handle.
    spend: Option<Money>,
    applied: Option<Pooled<Applied>>,
}

impl From<Decision> for Report {
    #[inline]
    fn from(decision: Decision) -> Report {
        Report::new(decision)
    }
}

impl Report {
    /// With nothing but the decision.
    #[inline]
    pub(crate) fn new(decision: Decision) -> Report {
        Report::with_applied(decision, None)
    }

    #[inline(always)]
    pub(super) fn with_applied(decision: Decision, applied: Option<Pooled<Applied>>) -> Report {
        Report {
            decision,
            account: None,
            spend: None,
            applied,
        }
    }

    #[inline]
    fn applied_limits(&self) -> &[AppliedLimit] {
        self.applied.as_ref().map_or(&[], |applied| &applied.limits)
    }

    #[inline]
    pub(crate) fn with_account(mut self, account: AccountName, spend: Option<Money>) -> Report {
        (self.account, self.spend) = (Some(account), spend);
        self
    }

    #[inline]
    pub(crate) fn with_reservation(mut self, reservation: Reservation) -> Report {
        self.applied.get_or_insert_with(Pooled::new).reservation = Some(reservation);
        self
    }

    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn limit_ids(&self) -> impl Iterator<Item = Name> {
        self.applied_limits().iter().map(|limit| limit.name)
    }

    /// The outcome, and the window that is reported.
    #[inline]
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Whether the request may reach the handler.
    #[inline]
    pub fn is_admitted(&self) -> bool {
        self.decision.is_admitted()
    }

    /// The HTTP status of the outcome.
    pub fn status(&self) -> u16 {
        self.decision.status()
    }

    /// The name of the layer or the limit that refused the request.
    #[inline]
    pub fn denied_by(&self) -> Option<&'static str> {
        self.decision.denied_by_name()
    }

    /// The account's name, if the request got as far as one.
    #[inline]
    pub fn account(&self) -> Option<&str> {
        self.account.as_ref().map(AccountName::as_str)
    }

    /// Each named limit that applied, in the policy's order, with its window after the decision.
    pub fn limits(&self) -> impl ExactSizeIterator<Item = (&'static str, Usage)> {
        (self.applied_limits().iter()).map(|limit| (limit.name.as_str(), limit.usage))
    }

    /// The names and values of all the headers to send, without allocating.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, HeaderValue)> {
        let own = self.own_headers().flat_map(|(name, figures)| {
            (name.headers().into_iter()).zip(figures.map(HeaderValue::Number))
        });
        self.decision.headers().chain(own)
    }

    /// What the request has reserved, to settle later. `None` if it was refused, if no limit
    /// counted one of its amounts, or if it has been taken.
    #[inline]
    pub fn take_reservation(&mut self) -> Option<Reservation> {
        self.applied.as_mut()?.reservation.take()
    }

    /// Each limit that has headers of its own, with their figures in the order of
    /// [`Name::headers`].
    #[inline]
    pub(crate) fn own_headers(&self) -> impl Iterator<Item = (Name, [u32; 3])> {
        let limits = self.applied_limits()
            .iter()
            .filter(|limit| limit.sends_headers);
        limits.map(|AppliedLimit { name, usage, .. }| {
            (*name, [usage.limit(), usage.remaining(), usage.reset()])
        })
    }

    /// The account's lifetime spend.
    #[cfg(feature = "tower")]
    pub(crate) fn spend(&self) -> Money {
        match (self.spend, &self.account) {
            (None, Some(AccountName::Handle(account))) => account.status().spend(),
            (spend, _) => spend.unwrap_or_default(),
        }
    }
}
