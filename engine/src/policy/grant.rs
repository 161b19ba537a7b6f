//! From an account's terms to its limits.

use super::Policy;
use crate::{
    OwnLimit, Source,
    value::{
        name::Name,
        terms::{Standing, Terms},
    },
};

/// What a policy grants one account.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grant {
    /// `None` if it does not meet the account layer.
    pub(crate) requests_per_minute: Option<u32>,
    pub(crate) standing: Standing,
    /// Where its plan's values begin in [`Plans::values`].
    row: u32,
}

#[derive(Clone, Copy)]
struct PlanRule {
    requests_per_minute: Option<u32>,
    row: u32,
}

#[derive(Clone, Default)]
pub(super) struct Plans {
    /// By the number of the plan's name, so that a decision compares no text.
    by_name: Box<[Option<PlanRule>]>,
    /// The value of each named limit: first without a plan, and then under each plan in turn.
    values: Box<[u64]>,
}

impl Plans {
    pub(super) fn compile(policy: &Policy) -> Plans {
        let mut values = Vec::from_iter(policy.limits().iter().map(|limit| limit.limit()));
        let mut by_name = Vec::new();
        for plan in policy.plans() {
            let at = usize::from(Name::to_bits(Some(plan.name_id())));
            by_name.resize(by_name.len().max(at + 1), None);
            by_name[at] = Some(PlanRule {
                requests_per_minute: plan.requests_per_minute(),
                row: values.len() as u32,
            });
            let limits = policy.limits().iter();
            values.extend(limits.map(|it| plan.limit_of(it.name()).unwrap_or(it.limit())));
        }
        Plans {
            by_name: by_name.into(),
            values: values.into(),
        }
    }
}

impl Policy {
    /// An account's requests a minute are its override, else its plan's, else its tier's.
    #[inline(always)]
    pub(crate) fn grant(&self, terms: Terms) -> Grant {
        let reached = self
            .tiers
            .partition_point(|&(minimum, _)| minimum <= terms.spend);
        let plan = terms.plan.and_then(|name| {
            *self
                .rules
                .plans
                .by_name
                .get(usize::from(Name::to_bits(Some(name))))?
        });
        let by_tier = || Some((self.tiers.get(reached.wrapping_sub(1))?.1, Source::Tier));
        let by_plan = || Some((plan?.requests_per_minute?, Source::Plan));
        let limit = terms.custom.map(|limit| (limit, Source::Custom));
        let (requests_per_minute, source) = limit.or_else(by_plan).or_else(by_tier).unzip();
        Grant {
            requests_per_minute,
            standing: Standing::new(reached as u32, source, plan.and(terms.plan)),
            row: plan.map_or(0, |plan| plan.row),
        }
    }

    /// An account's own value of a named limit, if it has one that can apply. None of these
    /// has ended.
    pub(crate) fn own_value(&self, limit: usize, own: &[OwnLimit]) -> Option<u64> {
        let limit = &self.limits()[limit];
        let own = own.iter().find(|it| it.name() == limit.name())?;
        (limit.is_by_account()).then(|| own.value().min(limit.kind().highest_limit()))
    }

    /// The value of a named limit, for an account or for none.
    #[inline]
    pub(crate) fn value_of(&self, limit: usize, grant: Option<Grant>) -> u64 {
        self.rules.plans.values[grant.map_or(0, |grant| grant.row as usize) + limit]
    }
}
