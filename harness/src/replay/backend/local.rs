//! The engine in this process, as a replay's back end.

use super::{Backend, Call, Outcomes, Sender};
use crate::{
    replay::{clock::Clock, timeline::Sorted},
    text::counted,
};
use anyhow::Result;
use ringlimit::{
    Account, Caller, Limiter, ManualClock, Money, Policy, Report, Reservation, Source,
};
use std::{collections::VecDeque, time::Duration};

/// Keeps a small table far from its ceiling.
const SPARE_ADDRESSES: usize = 4096;
const HIGHEST_CEILING: usize = 1_000_000_000;
/// Longer than any charge counts in the three layers.
const IDLE: Duration = Duration::from_secs(62);
/// So many are kept though idle, since making one anew costs more than a decision.
const KEPT_ACCOUNTS: usize = 50_000;

pub struct Local {
    limiter: Limiter,
    clock: ManualClock,
    now: Duration,
    /// Accounts that requests made, each with the time to see whether it is idle. A log can
    /// name millions, few of them at once.
    passing: VecDeque<(Duration, Account)>,
    /// How long an account's windows may take to empty. `None` where an empty one may still be
    /// needed: by a settlement, or by a limit that a swap brings back.
    idle_after: Option<Duration>,
    /// The account's own window then holds all that its others do.
    has_only_layers: bool,
}

impl Local {
    /// One that suits this timeline.
    pub fn start(policy: &Policy, clock: Clock, timeline: &Sorted) -> Result<Box<dyn Backend>> {
        let time = ManualClock::new();
        time.set(clock.start());
        let addresses = timeline.most_addresses_at_once();
        let ceiling = (addresses * 2 + SPARE_ADDRESSES).min(HIGHEST_CEILING);
        let limiter = Limiter::builder()
            .policy(policy.clone())
            .clock(time.clone());

        let policies = || [policy].into_iter().chain(timeline.swapped_policies());
        let limits = policies().flat_map(Policy::limits);
        let periods = limits.filter(|it| it.is_by_account()).map(|it| it.period());
        let longest = periods.max();
        let may_be_needed = longest.is_some() && (timeline.has_ids() || policies().count() > 1);
        Ok(Box::new(Local {
            limiter: limiter.max_addresses(ceiling).build()?,
            clock: time,
            now: clock.start(),
            passing: VecDeque::new(),
            idle_after: (!may_be_needed).then(|| IDLE + longest.unwrap_or_default()),
            has_only_layers: longest.is_none() && policies().all(|it| it.tiers().len() > 0),
        }))
    }

    /// Drops the accounts that a new one could not be told from.
    fn drop_idle_accounts(&mut self) {
        while self.passing.len() > KEPT_ACCOUNTS
            && (self.passing.front()).is_some_and(|(due, _)| *due <= self.now)
            && let Some(((_, account), idle_after)) = self.passing.pop_front().zip(self.idle_after)
        {
            let status = account.status();
            let is_plain = status.spend() == Money::ZERO
                && status.source() != Some(Source::Custom)
                && account.plan().is_none()
                && account.billing_day() == 1
                && account.own_limits().is_empty();
            if !is_plain {
                continue;
            }
            let others_are_idle = || account.windows().iter().all(|it| it.usage().used() == 0);
            if status.usage().used() == 0 && (self.has_only_layers || others_are_idle()) {
                self.limiter.remove_account(account.name());
            } else {
                self.passing.push_back((self.now + idle_after, account));
            }
        }
    }

    #[inline(always)]
    fn decide_once(&mut self, call: &Call<'_>) -> Report {
        let Local {
            limiter,
            passing,
            now,
            idle_after,
            ..
        } = self;
        let mut make_account = |name| {
            let account = limiter.account(name);
            passing.extend(idle_after.map(|after| (*now + after, account.clone())));
            account
        };
        limiter.decide(call.request, || match call.sender {
            Sender::Anonymous => Caller::anonymous(),
            Sender::Unknown => Caller::unknown(),
            Sender::Account(name) => {
                Caller::from((limiter.find_account(name)).unwrap_or_else(|| make_account(name)))
            }
        })
    }
}

impl Backend for Local {
    fn set_time(&mut self, t: Duration) {
        // Most lines of a log have the time of the one before.
        if std::mem::replace(&mut self.now, t) != t {
            self.clock.set(t);
        }
        self.drop_idle_accounts();
    }

    fn decide(&mut self, call: &Call<'_>) -> Result<(Outcomes, Report)> {
        call.decide_repeats(|| Ok(self.decide_once(call)))
    }

    fn settle(&mut self, reservation: Reservation, amounts: &[(&str, u64)]) -> Result<()> {
        // In process it is done on return.
        drop(reservation.settle(amounts));
        Ok(())
    }

    fn books(&self) -> &Limiter {
        &self.limiter
    }

    fn set_policy(&mut self, policy: &Policy) -> Result<Result<(), ringlimit::Error>> {
        Ok(self.limiter.set_policy(policy.clone()))
    }

    fn warnings(&self) -> Vec<String> {
        let policy = self.limiter.policy();
        let of_limits = policy.limits().iter().map(|limit| {
            let cause = format!("the limit {} had more keys than its max_keys", limit.name());
            (
                self.limiter
                    .limit_overflowed_requests(limit.name())
                    .unwrap_or(0),
                cause,
            )
        });
        let of_addresses = (
            self.limiter.overflowed_requests(),
            "there were more addresses than the table holds".into(),
        );
        let overflows = [of_addresses]
            .into_iter()
            .chain(of_limits)
            .filter(|&(forgotten, _)| forgotten > 0);
        let warning = |(forgotten, cause)| {
            format!(
                "{cause}, so {} had to be forgotten early, and too little may have been refused",
                counted(forgotten, "window")
            )
        };
        overflows.map(warning).collect()
    }
}
