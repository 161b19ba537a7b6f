//! Where each rule of a policy has its windows in this process, and what of that outlasts a swap.

use super::own::{MAX_ID_SKEW, OwnId, PLACES, WHOLE_WINDOW, WORD};
use crate::{
    Kind, Limit, Policy,
    meter::{Metering, rolling::Ticks},
    sync::live::{Cached, thread_cache},
    table::{Sizing, Table},
    time::{
        ticks::Now,
        timer::{Grain, Timer},
    },
    value::period::Period,
};
use std::{collections::HashMap, sync::Arc};

/// A policy with more rules and routes takes long to free.
const MANY_PARTS: usize = 1000;

/// The windows of one named limit. Swaps hand it on while [`Policy::identity`] stays the same.
#[derive(Clone)]
pub(crate) struct LimitHome {
    /// Tells it from every other that the limiter has had.
    pub(super) serial: u32,
    pub(super) kind: Kind,
    pub(crate) metering: Metering,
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
    /// Whether every rule is a rolling window that is enforced.
    pub(super) only_rolls: bool,
    /// Those of the built-in layers.
    pub(crate) minute: Ticks,
    /// In the order of [`Policy::actions`].
    pub(crate) actions: Box<[OwnId]>,
    /// In the order of [`Policy::limits`].
    pub(crate) limits: Box<[LimitHome]>,
    /// Keep its ids from other rules for as long as a request may be decided under it.
    _pins: Box<[Arc<()>]>,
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
    /// One for each id, from number 1. Each policy that has the id holds a clone.
    pins: Vec<Arc<()>>,
    /// Ids that no rule in force has, but an older policy may.
    freed_ids: Vec<(Period, OwnId)>,
    /// Ids that no policy has. An id stays with one period, since its windows' ticks must not fall.
    spare_ids: HashMap<Period, Vec<OwnId>>,
    serials: u32,
}

impl History {
    fn take_id(&mut self, period: Period) -> OwnId {
        if let Some(id) = self.spare_ids.get_mut(&period).and_then(Vec::pop) {
            return id;
        }
        self.pins.push(Arc::default());
        OwnId {
            number: self.pins.len() as u32,
            skew: 0,
        }
    }

    fn free_id(&mut self, period: Period, id: OwnId) {
        let skew = id.skew + WHOLE_WINDOW;
        if skew < MAX_ID_SKEW {
            self.freed_ids.push((period, OwnId { skew, ..id }));
        }
    }

    fn spare_unpinned_ids(&mut self) {
        let is_unpinned = |(_, id): &mut (Period, OwnId)| {
            Arc::get_mut(&mut self.pins[id.number as usize - 1]).is_some()
        };
        for (period, id) in self.freed_ids.extract_if(.., is_unpinned) {
            self.spare_ids.entry(period).or_default().push(id);
        }
    }

    /// A home that has counted nothing. It has a table unless each window is one account's.
    pub(super) fn new_home(
        &mut self,
        kind: Kind,
        metering: Metering,
        ceiling: Option<usize>,
    ) -> LimitHome {
        self.serials += 1;
        let serial = self.serials;
        // Only a skew could empty a window for another rule, so these ids are never used again.
        let lasting = |flag| OwnId {
            number: flag | (serial % PLACES),
            skew: 0,
        };
        let windows = match (ceiling, &metering) {
            (Some(keys), _) => Windows::InTable(Arc::new(Table::new(
                [metering.clone()],
                Sizing::as_needed(keys),
            ))),
            (None, Metering::Rolling(ticks)) => Windows::InAccounts(self.take_id(ticks.period())),
            (None, Metering::InFlight) => Windows::InAccounts(lasting(PLACES)),
            (None, _) => Windows::InAccounts(lasting(WORD)),
        };
        LimitHome {
            serial,
            kind,
            metering,
            windows,
        }
    }

    pub(super) fn put_to_sleep(&mut self, identity: &str, home: LimitHome, since: Now) {
        self.dormant
            .insert(identity.into(), Dormant { home, since });
    }

    /// Frees the dormant limits in which nothing can count any more.
    pub(super) fn forget_expired(&mut self, now: Now) {
        let has_expired = |Dormant { home, since }: &mut Dormant| {
            home.metering.has_expired(*since, now) || home.table().is_some_and(Table::is_untouched)
        };
        for (_, Dormant { home, .. }) in
            Vec::from_iter(self.dormant.extract_if(|_, it| has_expired(it)))
        {
            if let (Windows::InAccounts(id), Metering::Rolling(ticks)) =
                (home.windows, home.metering)
            {
                self.free_id(ticks.period(), id);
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
        self.spare_unpinned_ids();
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
        let actions: Box<[OwnId]> = policy.actions().map(action).collect();
        let limit = |(at, limit): (usize, &Limit)| {
            let kind = limit.kind();
            let metering = Metering::new(kind, limit.limit(), policy.is_strict(), timer);
            let ceiling = (!limit.is_by_account_alone()).then(|| limit.key_ceiling());
            let home = match self.dormant.remove(policy.identity(at)) {
                Some(dormant) => LimitHome {
                    kind,
                    metering,
                    ..dormant.home
                },
                None => self.new_home(kind, metering, ceiling),
            };
            home.table()
                .inspect(|it| it.column(0).set_usual_limit(limit.limit()));
            home
        };
        let limits: Box<[LimitHome]> = policy.limits().iter().enumerate().map(limit).collect();
        let grains = limits.iter().map(|home| home.metering.grain());
        let in_accounts = limits.iter().filter_map(|home| match &home.windows {
            Windows::InAccounts(id) if id.number < PLACES => Some(id),
            _ => None,
        });
        let pins = actions
            .iter()
            .chain(in_accounts)
            .map(|id| self.pins[id.number as usize - 1].clone());
        HomedPolicy {
            _pins: pins.collect(),
            grain: grains.min().unwrap_or(Grain::Second),
            only_rolls: (policy.limits().iter())
                .all(|it| matches!(it.kind(), Kind::Rolling { .. }) && !it.is_shadow()),
            minute: Ticks::of_minute(policy.is_strict()),
            policy,
            actions,
            limits,
        }
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use crate::{Limiter, ManualClock, Policy};

    fn limiting(action: &str) -> Policy {
        Policy::builder().actions([(action, 9)]).build().unwrap()
    }

    #[test]
    fn a_request_that_outlasts_many_swaps_charges_no_later_action() {
        for swaps in 1..20 {
            let builder = Limiter::builder().clock(ManualClock::new());
            let limiter = builder.policy(limiting("old")).build().unwrap();
            let (account, last) = (limiter.account("acme"), swaps.to_string());
            let stalled = limiter.check(None, Some("old"), || {
                for action in (1..=swaps).map(|it| it.to_string()) {
                    limiter.set_policy(limiting(&action)).unwrap();
                }
                assert!(
                    limiter
                        .check(None, Some(&last), || Some(&account))
                        .is_admitted()
                );
                Some(&account)
            });
            assert!(stalled.is_admitted());
            assert_eq!(account.action_usage(&last).unwrap().used(), 1, "{swaps}");
        }
    }

    #[test]
    fn the_ids_of_dropped_actions_are_used_again() {
        let limiter = Limiter::new(limiting("first"));
        for action in 0..100 {
            limiter.set_policy(limiting(&action.to_string())).unwrap();
        }
        assert_eq!(limiter.store.with_history(|it| it.pins.len()), 2);
    }
}
