//! The whole answer to a request.

use super::{
    AccountName, Places, Reservation,
    applied::{Applied, AppliedLimit},
    pool::Pooled,
};
use crate::{
    Account, Decision, HeaderStyle, HeaderValue, Money, Usage,
    value::{headers::Member, name::Name},
};
use smol_str::SmolStr;

/// A [`Decision`], with the account, each named limit that applied, and what was reserved.
#[derive(Debug)]
#[must_use = "a refused request must not reach the handler"]
pub struct Report {
    pub(super) decision: Decision,
    handle: Option<Account>,
    applied: Pooled<Applied>,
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
        Report::with_applied(decision, Pooled::default())
    }

    #[inline(always)]
    pub(super) fn with_applied(decision: Decision, applied: Pooled<Applied>) -> Report {
        let handle = None;
        Report {
            decision,
            handle,
            applied,
        }
    }

    #[inline]
    fn applied_limits(&self) -> &[AppliedLimit] {
        self.applied.get().map_or(&[], |applied| &applied.limits)
    }

    #[inline]
    fn named(&self) -> Option<&(SmolStr, Option<Money>)> {
        self.applied.get()?.named.as_ref()
    }

    /// For a report without an account. A handle knows its spend itself.
    #[inline(always)]
    pub(crate) fn with_account(mut self, account: AccountName, spend: Option<Money>) -> Report {
        match account {
            AccountName::Handle(account) => {
                if let Some(places) = self.applied.get_mut().and_then(|it| it.places.as_mut()) {
                    places.account = Some(account.clone());
                }
                self.handle = Some(account);
            }
            AccountName::Text(name) => self.applied.write().named = Some((name, spend)),
        }
        self
    }

    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn take_account(&mut self) -> Option<AccountName> {
        let named = || Some(AccountName::Text(self.applied.get_mut()?.named.take()?.0));
        self.handle.take().map(AccountName::Handle).or_else(named)
    }

    #[inline(always)]
    pub(crate) fn with_reservation(mut self, reservation: Reservation) -> Report {
        self.applied.write().reservation = Some(reservation);
        self
    }

    #[cfg(feature = "redis")]
    pub(crate) fn with_places(mut self, places: Places) -> Report {
        self.applied.write().places = Some(places);
        self
    }

    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn limit_ids(&self) -> impl Iterator<Item = Name> {
        self.applied_limits().iter().map(|limit| limit.name)
    }

    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn would_deny_ids(&self) -> &[Name] {
        self.applied.get().map_or(&[], |it| &it.would_deny)
    }

    /// `None` if it has no places in flight.
    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn passenger(&mut self) -> Option<super::Passenger> {
        let places = self.applied.get_mut()?.places.as_mut()?;
        Some(places.passenger.get_or_insert_default().clone())
    }

    /// Gives it a reservation and places, after its own have been taken.
    #[cfg(feature = "tower")]
    pub(crate) fn put_back(&mut self, parts: (Option<Reservation>, Option<Places>)) {
        let applied = self.applied.write();
        (applied.reservation, applied.places) = parts;
    }

    /// Makes a limit's figures what they would be, had the true amount been charged.
    #[cfg(feature = "tower")]
    pub(crate) fn show_settled(&mut self, limit: Name, reserved: u64, amount: u64) {
        let mut limits = self
            .applied
            .get_mut()
            .into_iter()
            .flat_map(|it| &mut it.limits);
        let Some(AppliedLimit {
            member: Member { usage, .. },
            ..
        }) = limits.find(|it| it.name == limit)
        else {
            return;
        };
        usage.used = usage.used.saturating_sub(reserved).saturating_add(amount);
        if self.decision.limit_name() == Some(limit) {
            self.decision = self.decision.with_used(usage.used);
        }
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
        (self.handle.as_ref().map(Account::name)).or_else(|| Some(&self.named()?.0))
    }

    /// Each named limit that applied, in the policy's order, with its window after the decision.
    /// Shadows are not among them.
    pub fn limits(&self) -> impl ExactSizeIterator<Item = (&'static str, Usage)> {
        (self.applied_limits().iter()).map(|limit| (limit.name.as_str(), limit.member.usage))
    }

    /// The [shadows](crate::Limit::shadow) that would have refused this admitted request.
    pub fn would_deny(&self) -> impl ExactSizeIterator<Item = &'static str> {
        let names = self.applied.get().map_or(&[][..], |it| &it.would_deny);
        names.iter().map(|name| name.as_str())
    }

    /// The request's places in flight, to keep for longer than the report. `None` if it was
    /// refused, if no such limit applied, or if they have been taken. Otherwise they are free again
    /// when the report is dropped.
    #[inline]
    pub fn take_places(&mut self) -> Option<Places> {
        self.applied.get_mut()?.places.take()
    }

    /// The names and values of all the headers to send. Only the IETF's style allocates.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, HeaderValue)> {
        let own = self.own_headers().flat_map(|(name, figures)| {
            (name.headers().into_iter()).zip(figures.map(HeaderValue::Number))
        });
        (self.decision.plain_headers().chain(own)).chain(self.other_headers())
    }

    /// Those of the styles other than `x-ratelimit`.
    pub(crate) fn other_headers(&self) -> impl Iterator<Item = (&'static str, HeaderValue)> {
        let limits = self.applied_limits().iter();
        let is_reported = |it: &&AppliedLimit| Some(it.name) == self.decision.limit_name();
        let reported = limits.clone().find(is_reported).map(|it| it.member);
        let others = limits.filter(move |it| it.sends_headers && !is_reported(it));
        let members = reported.or(self.decision.member()).into_iter();
        (self.decision).other_headers(members.chain(others.map(|it| it.member)))
    }

    /// What the request has reserved, to settle later. `None` if it was refused, if no limit
    /// counted one of its amounts, or if it has been taken.
    #[inline]
    pub fn take_reservation(&mut self) -> Option<Reservation> {
        self.applied.get_mut()?.reservation.take()
    }

    /// Each limit that has headers of its own, with their figures in the order of
    /// [`Name::headers`].
    #[inline]
    pub(crate) fn own_headers(&self) -> impl Iterator<Item = (Name, [u64; 3])> {
        let are_sent = self.decision.styles().has(HeaderStyle::XRateLimit);
        let limits = self.applied_limits().iter();
        (limits.filter(move |limit| limit.sends_headers && are_sent)).map(|limit| {
            let usage = limit.member.usage;
            (
                limit.name,
                [usage.limit(), usage.remaining(), usage.reset()],
            )
        })
    }

    /// The account's lifetime spend.
    #[cfg(feature = "tower")]
    pub(crate) fn spend(&self) -> Money {
        match &self.handle {
            Some(account) => account.status().spend(),
            None => self.named().and_then(|named| named.1).unwrap_or_default(),
        }
    }
}
