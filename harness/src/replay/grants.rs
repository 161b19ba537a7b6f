//! What the policy in force grants each account, as the engine tells it.

use super::{HashMap, timeline::Name};
use ringlimit::{Account, Limit, Policy, Source};
use std::time::{Duration, SystemTime};

/// The limit of an account that does not meet the account layer.
pub(super) const NO_LIMIT: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub(super) struct Grant {
    /// [`NO_LIMIT`] without a source.
    pub(super) limit: u32,
    pub(super) tier: u32,
    pub(super) source: Option<Source>,
    pub(super) plan: Option<&'static str>,
    pub(super) billing_day: u8,
    /// Its own value or its plan's for each named limit. Empty if it has neither.
    values: Box<[u64]>,
    /// It holds until this reading of the clock, and for the policy after so many swaps.
    holds: (Duration, u64),
}

impl Grant {
    /// For an account that no operation has mentioned.
    fn plain(policy: &Policy) -> Grant {
        let limit = policy.tiers().next().map(|(_, limit)| limit);
        Grant {
            limit: limit.unwrap_or(NO_LIMIT),
            tier: 0,
            source: limit.map(|_| Source::Tier),
            plan: None,
            billing_day: 1,
            values: Box::default(),
            holds: Default::default(),
        }
    }

    fn of(account: &Account, policy: &Policy, now: Duration, swaps: u64) -> Grant {
        let (status, own) = (account.status(), account.own_limits());
        let plan = status.plan().and_then(|plan| policy.plan(plan));
        let value = |limit: &Limit| {
            let own = (own.iter()).find(|own| own.name() == limit.name() && limit.is_by_account());
            (own.map(|own| own.value().min(limit.kind().highest_limit())))
                .or_else(|| plan?.limit_of(limit.name()))
                .unwrap_or(limit.limit())
        };
        let ends = (own.iter().filter_map(|own| own.end())).chain(account.override_end());
        let ends = ends.filter_map(|end| end.duration_since(SystemTime::UNIX_EPOCH).ok());
        let next_end = ends.filter(|&end| end > now).min();
        Grant {
            limit: (status.source()).map_or(NO_LIMIT, |_| status.usage().limit() as u32),
            tier: status.tier(),
            source: status.source(),
            plan: status.plan(),
            billing_day: account.billing_day(),
            values: match plan.is_some() || !own.is_empty() {
                true => policy.limits().iter().map(value).collect(),
                false => Box::default(),
            },
            holds: (next_end.unwrap_or(Duration::MAX), swaps),
        }
    }

    /// What stands for the `limit` of the named limit at this place in the policy.
    #[inline]
    pub(super) fn value_of(&self, index: usize, limit: &Limit) -> u64 {
        self.values.get(index).copied().unwrap_or(limit.limit())
    }
}

/// Asking the engine costs more than a decision, so its answers are kept until something changes.
pub(super) struct Grants {
    plain: Grant,
    mentioned: HashMap<Name, Option<Grant>>,
    swaps: u64,
}

impl Grants {
    pub(super) fn new(policy: &Policy) -> Grants {
        Grants {
            plain: Grant::plain(policy),
            mentioned: HashMap::default(),
            swaps: 0,
        }
    }

    /// An operation may have changed the account.
    pub(super) fn mention(&mut self, account: Name) {
        self.mentioned.insert(account, None);
    }

    pub(super) fn mentioned(&self) -> impl Iterator<Item = Name> {
        self.mentioned.keys().copied()
    }

    pub(super) fn swap_to(&mut self, policy: &Policy) {
        (self.plain, self.swaps) = (Grant::plain(policy), self.swaps + 1);
    }

    pub(super) fn swaps(&self) -> u64 {
        self.swaps
    }

    #[inline]
    pub(super) fn get(
        &mut self,
        account: Option<Name>,
        policy: &Policy,
        now: Duration,
        handle: impl FnOnce(Name) -> Account,
    ) -> &Grant {
        let Some((account, kept)) = account.and_then(|it| Some((it, self.mentioned.get_mut(&it)?)))
        else {
            return &self.plain;
        };
        kept.take_if(|grant| grant.holds.0 <= now || grant.holds.1 != self.swaps);
        kept.get_or_insert_with(|| Grant::of(&handle(account), policy, now, self.swaps))
    }
}
