//! An account's limits, from what Redis keeps and what the host has brought.

use super::{
    calendar::{Billing, DayChange},
    record::{AccountRecord, Own},
    rules::StorePolicy,
};
use crate::{
    Money, OwnLimit, Plan,
    decide::{AccountName, Known, RareTerms},
    policy::Grant,
    redis::clock::MILLISECOND,
    store::end_to_millis,
    value::terms::Terms,
};
use smol_str::SmolStr;
use std::time::SystemTime;

/// Where an account's terms come from, at one time.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    pub(crate) rules: &'a StorePolicy,
    pub(crate) stored: &'a AccountRecord,
    pub(crate) brought: Option<&'a Known>,
    /// The store's, in nanoseconds.
    pub(crate) time: u64,
}

/// What they come to under one policy.
#[derive(Clone, Debug)]
pub(crate) struct Granted {
    pub(crate) spend: Money,
    pub(crate) grant: Grant,
    pub(crate) billing_day: u8,
    /// By the limit's place in the policy.
    own_values: Option<Box<[Option<u64>]>>,
}

impl Granted {
    #[inline]
    pub(super) fn own_value(&self, limit: usize) -> Option<u64> {
        self.own_values.as_ref()?[limit]
    }
}

impl<'a> Sources<'a> {
    #[inline]
    fn own(&self) -> Option<&'a Own> {
        self.stored.own.as_deref()
    }

    #[inline]
    fn rare(&self) -> Option<&'a RareTerms> {
        self.brought?.rare.as_deref()
    }

    #[inline]
    fn lasts(&self, end: Option<SystemTime>) -> bool {
        end.is_none_or(|end| self.time / MILLISECOND < end_to_millis(end))
    }

    /// The override that comes before the field `rpm`, if any does, and the one that comes after it.
    #[inline]
    pub(super) fn customs(&self) -> (Option<Option<u32>>, Option<u32>) {
        let timed = self.own().and_then(|own| own.custom);
        let timed = timed.filter(|it| self.lasts(it.until)).map(|it| it.value);
        let lasts = |_: &u32| self.lasts(self.rare().and_then(|it| it.custom_end));
        let brought = self.brought.and_then(|it| it.custom);
        let brought = brought.map(|custom| custom.filter(lasts));
        match self.rules.is_stored_first {
            true => (None, timed.or(brought.flatten())),
            false => (brought, timed),
        }
    }

    #[inline]
    fn custom(&self) -> Option<u32> {
        let (first, last) = self.customs();
        first.unwrap_or(self.stored.custom.or(last))
    }

    /// Whether what is stored has a say in the plan.
    #[inline]
    pub(super) fn heeds_stored_plan(&self) -> bool {
        self.rules.is_stored_first || self.brought.is_none_or(|it| it.plan.is_none())
    }

    #[inline]
    fn plan_name(&self) -> Option<&'a SmolStr> {
        let stored = self.stored.plan.as_ref();
        (stored.filter(|_| self.heeds_stored_plan()))
            .or_else(|| self.brought?.plan.as_ref()?.as_ref())
    }

    #[inline]
    pub(super) fn plan(&self) -> Option<&'a Plan> {
        self.rules.policy.plan(self.plan_name()?)
    }

    /// With those that have ended. Of two with one name, the first holds.
    fn all_limits(&self) -> impl Iterator<Item = &'a OwnLimit> + use<'a> {
        let brought = self.rare().and_then(|it| it.limits.as_ref());
        let stored = self.own().map(|own| &own.limits);
        let stored = stored.filter(|_| self.rules.is_stored_first || brought.is_none());
        stored.into_iter().chain(brought).flatten()
    }

    fn limits(&self) -> Vec<OwnLimit> {
        let mut limits = Vec::<OwnLimit>::new();
        for limit in self.all_limits().filter(|it| self.lasts(it.end())) {
            if limits.iter().all(|it| it.name() != limit.name()) {
                limits.push(limit.clone());
            }
        }
        limits
    }

    /// The times, in milliseconds, at which any of the terms end.
    pub(super) fn ends(&self) -> impl Iterator<Item = u64> + use<'a> {
        let stored = self.own().and_then(|own| own.custom?.until);
        let customs = [stored, self.rare().and_then(|it| it.custom_end)];
        let ends = self.all_limits().map(OwnLimit::end).chain(customs);
        ends.flatten().map(end_to_millis)
    }

    /// The billing day that the host has brought, if that is the one in force.
    #[inline]
    fn brought_day(&self) -> Option<u8> {
        let is_stored = || self.own().is_some_and(|own| own.billing_day.is_some());
        (self.brought?.billing_day).filter(|_| !(self.rules.is_stored_first && is_stored()))
    }

    #[inline]
    fn billing_day(&self) -> u8 {
        (self.brought_day().or_else(|| self.own()?.billing_day)).unwrap_or(1)
    }

    pub(super) fn billing(&self) -> Billing {
        let changes = match (self.brought_day(), self.brought.map(|it| &it.name)) {
            (None, _) => (self.own().iter().flat_map(|own| &own.day_changes))
                .copied()
                .collect(),
            (Some(_), Some(AccountName::Handle(account))) => (account.billing_days().changes())
                .map(|change| DayChange {
                    number: change.number(),
                    second: change.second(),
                    day: change.day(),
                })
                .collect(),
            (Some(_), _) => Default::default(),
        };
        let day = self.billing_day();
        Billing { day, changes }
    }

    #[inline]
    fn spend(&self) -> Money {
        let brought = self.brought.and_then(|it| it.spend);
        brought.or(self.stored.spend).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn granted(&self) -> Granted {
        let spend = self.spend();
        let has_limits =
            (self.own().is_some() || self.rare().is_some()) && self.all_limits().next().is_some();
        Granted {
            spend,
            grant: self.rules.policy.grant(Terms {
                spend,
                custom: self.custom(),
                plan: self.plan().map(Plan::name_id),
            }),
            billing_day: self.billing_day(),
            own_values: has_limits.then(|| self.own_values()),
        }
    }

    fn own_values(&self) -> Box<[Option<u64>]> {
        let (policy, own) = (&self.rules.policy, self.limits());
        let values = (0..policy.limits().len()).map(|at| policy.own_value(at, &own));
        values.collect()
    }

    /// A caller that brings all of these terms, for a limiter in this process.
    pub(crate) fn as_known(&self, name: &str) -> Known {
        Known {
            spend: Some(self.spend()),
            custom: Some(self.custom()),
            plan: Some(self.plan_name().cloned()),
            billing_day: Some(self.billing_day()),
            rare: Some(Box::new(RareTerms {
                custom_end: None,
                limits: Some(self.limits()),
            })),
            ..Known::named(name)
        }
    }
}
