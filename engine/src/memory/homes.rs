//! Where each rule of a policy has its windows in this process, and what of that outlasts a swap.

use super::own::{MAX_ID_SKEW, OwnId, WHOLE_WINDOW};
use crate::{
    Limit, Policy,
    sync::live::{Cached, thread_cache},
    table::{Sizing, Table},
    time::{
        ticks::{Now, Ticks},
        timer::{Grain, Timer},
    },
    value::period::Period,
};
use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

/// An id goes to another rule only after so many swaps. A request that is still being decided under
/// an older policy could charge that rule's window.
const SWAPS_BEFORE_REUSE: u64 = 8;
/// A policy with more rules and routes takes long to free.
const MANY_PARTS: usize = 1000;

/// The windows of one named limit. Swaps hand it on while [`Policy::identity`] stays the same.
#[derive(Clone)]
pub(crate) struct LimitHome {
    /// Tells it from every other that the limiter has had.
    pub(super) serial: u32,
    pub(crate) ticks: Ticks,
    pub(crate) windows: Windows,
}

#[derive(Clone)]
pub(crate) enum Windows {
    /// Each account keeps its own, so that the limit has no ceiling.
    InAccounts(OwnId),
    InTable(Arc<Table>),
}

impl LimitHome {
    pub(crate) fn table(&self) -> Option<&Table> {
        match &self.windows {
            Windows::InAccounts(_) => None,
            Windows::InTable(table) => Some(table),
        }
    }
}

/// A policy, with the home of each of its rules.
pub(crate) struct HomedPolicy {
    pub(crate) policy: Policy,
    /// How finely its shortest tick needs the time.
    pub(super) grain: Grain,
    /// In the order of [`Policy::actions`].
    pub(crate) actions: Box<[OwnId]>,
    /// In the order of [`Policy::limits`].
    pub(crate) limits: Box<[LimitHome]>,
}

impl HomedPolicy {
    /// The place and the home of the limit of this name.
    pub(crate) fn limit(&self, name: &str) -> Option<(usize, &LimitHome)> {
        let at = self
            .policy
            .limits()
            .iter()
            .position(|limit| limit.name() == name)?;
        Some((at, &self.limits[at]))
    }
}

impl Cached for HomedPolicy {
    thread_cache!(HomedPolicy);

    fn is_large(&self) -> bool {
        self.actions.len() + self.policy.routes().len() + self.policy.plans().len() > MANY_PARTS
            || self
                .limits
                .iter()
                .filter_map(LimitHome::table)
                .any(Table::is_large)
    }
}

/// A limit that is not in force, and whose usage would come back with it.
pub(super) struct Dormant {
    pub(super) home: LimitHome,
    /// When it was last in force.
    since: Now,
}

/// What swaps need to know of earlier policies.
#[derive(Default)]
pub(super) struct History {
    /// By identity.
    pub(super) dormant: HashMap<Box<str>, Dormant>,
    /// Ids that no rule has, oldest first, each with the swap that freed it. An id stays with one
    /// period, since its windows' ticks must not fall.
    spare_ids: HashMap<Period, VecDeque<(u64, OwnId)>>,
    swaps: u64,
    ids: u32,
    serials: u32,
}

impl History {
    fn take_id(&mut self, period: Period) -> OwnId {
        let spare = self.spare_ids.get_mut(&period);
        let is_ripe = |ids: &&mut VecDeque<(u64, OwnId)>| {
            ids.front()
                .is_some_and(|(freed, _)| freed + SWAPS_BEFORE_REUSE <= self.swaps)
        };
        if let Some((_, id)) = spare.filter(is_ripe).and_then(VecDeque::pop_front) {
            return id;
        }
        self.ids += 1;
        OwnId {
            number: self.ids,
            skew: 0,
        }
    }

    fn free_id(&mut self, period: Period, id: OwnId) {
        let skew = id.skew + WHOLE_WINDOW;
        if skew < MAX_ID_SKEW {
            let spare = self.spare_ids.entry(period).or_default();
            spare.push_back((self.swaps, OwnId { skew, ..id }));
        }
    }

    /// A home that has counted nothing. It has a table unless each window is one account's.
    pub(super) fn new_home(&mut self, ticks: Ticks, ceiling: Option<usize>) -> LimitHome {
        self.serials += 1;
        LimitHome {
            serial: self.serials,
            ticks,
            windows: match ceiling {
                None => Windows::InAccounts(self.take_id(ticks.period())),
                Some(keys) => {
                    Windows::InTable(Arc::new(Table::new([ticks], Sizing::as_needed(keys))))
                }
            },
        }
    }

    pub(super) fn put_to_sleep(&mut self, identity: &str, home: LimitHome, since: Now) {
        self.dormant
            .insert(identity.into(), Dormant { home, since });
    }

    /// Frees the dormant limits in which nothing can count any more.
    pub(super) fn forget_expired(&mut self, now: Now) {
        let has_expired = |Dormant { home, since }: &mut Dormant| {
            !home
                .ticks
                .present(now)
                .counts(home.ticks.present(*since).now)
                || home.table().is_some_and(Table::is_untouched)
        };
        for (_, Dormant { home, .. }) in
            Vec::from_iter(self.dormant.extract_if(|_, it| has_expired(it)))
        {
            if let Windows::InAccounts(id) = home.windows {
                self.free_id(home.ticks.period(), id);
            }
        }
    }

    /// Gives each rule the home that it had under `previous` or before, or else a new one.
    pub(super) fn home(
        &mut self,
        policy: Policy,
        previous: Option<&HomedPolicy>,
        timer: &Timer,
    ) -> HomedPolicy {
        self.swaps += 1;
        if let Some(previous) = previous {
            let now = timer.read(Grain::Tenth);
            self.forget_expired(now);
            for (at, home) in previous.limits.iter().enumerate() {
                self.put_to_sleep(previous.policy.identity(at), home.clone(), now);
            }
            for ((name, _), &id) in previous.policy.actions().zip(&previous.actions) {
                if policy.action_index(name).is_none() {
                    self.free_id(Period::MINUTE, id);
                }
            }
        }
        let action = |(name, _)| {
            let kept = previous.and_then(|it| Some(it.actions[it.policy.action_index(name)?]));
            kept.unwrap_or_else(|| self.take_id(Period::MINUTE))
        };
        let actions = policy.actions().map(action).collect();
        let limit = |(at, limit): (usize, &Limit)| match self.dormant.remove(policy.identity(at)) {
            Some(dormant) => dormant.home,
            None => self.new_home(
                timer.ticks(limit.checked_period(), policy.is_strict()),
                (!limit.is_by_account_alone()).then(|| limit.key_ceiling()),
            ),
        };
        let limits: Box<[LimitHome]> = policy.limits().iter().enumerate().map(limit).collect();
        let grains = limits
            .iter()
            .map(|home| Grain::for_period(home.ticks.period()));
        HomedPolicy {
            grain: grains.min().unwrap_or(Grain::Second),
            policy,
            actions,
            limits,
        }
    }
}
