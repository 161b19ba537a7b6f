//! The engine in this process, as a replay's back end.

use super::{Backend, Call, Outcomes, Sender};
use crate::{
    replay::{clock::Clock, timeline::Sorted},
    text::counted,
};
use anyhow::Result;
use ringlimit::{
    Account, Caller, Limiter, ManualClock, Money, Policy, Report, Reservation, Source,
    internal::report_of,
};
use std::{collections::VecDeque, time::Duration};

/// Leaves a small table so roomy that every address finds a slot, yet small enough to be cached.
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
    /// An account may hold a longer window, or be settled at any time, so none is dropped.
    has_named_limits: bool,
    /// No policy so far has had a route or a named limit.
    has_layers_only: bool,
}

impl Local {
    /// One that suits this timeline.
    pub fn start(policy: &Policy, clock: Clock, timeline: &Sorted) -> Result<Box<dyn Backend>> {
        Ok(Box::new(Local::new(
            policy,
            clock.start(),
            timeline.most_addresses_at_once(),
        )?))
    }

    /// A limiter whose clock starts at `start`, with room to spare for this many addresses at once.
    pub(super) fn new(policy: &Policy, start: Duration, addresses: usize) -> Result<Local> {
        let clock = ManualClock::new();
        clock.set(start);
        let ceiling = (addresses * 2 + SPARE_ADDRESSES).min(HIGHEST_CEILING);
        let limiter = Limiter::builder()
            .policy(policy.clone())
            .clock(clock.clone());
        Ok(Local {
            limiter: limiter.max_addresses(ceiling).build()?,
            clock,
            now: start,
            passing: VecDeque::new(),
            has_named_limits: !policy.limits().is_empty(),
            has_layers_only: has_layers_only(policy),
        })
    }

    /// Drops the accounts that a new one could not be told from.
    fn drop_idle_accounts(&mut self) {
        while self.passing.len() > KEPT_ACCOUNTS
            && self
                .passing
                .front()
                .is_some_and(|(due, _)| *due <= self.now)
            && let Some((_, account)) = self.passing.pop_front()
        {
            let status = account.status();
            let is_plain = status.spend() == Money::ZERO
                && status.source() == Source::Tier
                && account.plan().is_none();
            if !is_plain || self.has_named_limits {
                continue;
            }
            // An action is charged only together with its account, so its window is empty too.
            if status.usage().used() == 0 {
                self.limiter.remove_account(account.name());
            } else {
                self.passing.push_back((self.now + IDLE, account));
            }
        }
    }

    #[inline(always)]
    fn decide_once(&mut self, call: &Call<'_>) -> Report {
        let Local {
            limiter,
            passing,
            now,
            ..
        } = self;
        let mut make_account = |name| {
            let account = limiter.account(name);
            passing.push_back((*now + IDLE, account.clone()));
            account
        };
        if !self.has_layers_only {
            return limiter.decide(call.request, || match call.sender {
                Sender::Anonymous => Caller::anonymous(),
                Sender::Unknown => Caller::unknown(),
                Sender::Account(name) => {
                    Caller::from((limiter.find_account(name)).unwrap_or_else(|| make_account(name)))
                }
            });
        }
        // As a host with such a policy would, since these calls are quicker.
        report_of(match (limiter.admit_ip(*call.address), call.sender) {
            (Err(refusal), _) => refusal,
            (Ok(admitted), Sender::Anonymous) => admitted.anonymous(),
            (Ok(admitted), Sender::Unknown) => admitted.unauthorized(),
            (Ok(admitted), Sender::Account(name)) => match limiter.borrow_account(name) {
                Some(account) => admitted.charge(&account, call.action, call.cost),
                None => admitted.charge(&make_account(name), call.action, call.cost),
            },
        })
    }
}

fn has_layers_only(policy: &Policy) -> bool {
    policy.limits().is_empty() && policy.routes().is_empty()
}

impl Backend for Local {
    fn set_time(&mut self, t: Duration) {
        self.now = t;
        self.clock.set(t);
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
        self.has_named_limits |= !policy.limits().is_empty();
        self.has_layers_only &= has_layers_only(policy);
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
            "the address found no room".into(),
        );
        let overflows = [of_addresses]
            .into_iter()
            .chain(of_limits)
            .filter(|&(requests, _)| requests > 0);
        let warning = |(requests, cause)| {
            format!(
                "{} shared a window, because {cause}, so the counts may be off",
                counted(requests, "request")
            )
        };
        overflows.map(warning).collect()
    }
}
