//! The engine in this process, as a replay's back end.

use super::{Applied, Backend};
use crate::{
    record::{Caller, Op, Request},
    text::{counted, masked},
};
use anyhow::Result;
use ringlimit::{Account, Decision, Limiter, ManualClock, Money, Policy, Source};
use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

const LOWEST_CEILING: usize = 1_000_000;
const HIGHEST_CEILING: usize = 1_000_000_000;
/// Longer than any charge counts.
const IDLE: Duration = Duration::from_secs(62);

pub struct Local {
    pub(super) limiter: Limiter,
    clock: ManualClock,
    now: Duration,
    /// Each key's account, by name, because an idle account may be dropped and made anew.
    pub(super) keys: HashMap<String, String>,
    /// Accounts that requests made, each with the time to see whether it is idle. A log can
    /// name millions, few of them at once.
    passing: VecDeque<(Duration, Account)>,
}

impl Local {
    /// A limiter with room to spare for this many addresses at once.
    pub fn new(policy: Policy, addresses: usize) -> Result<Local> {
        let clock = ManualClock::new();
        let ceiling = (addresses + addresses / 8).clamp(LOWEST_CEILING, HIGHEST_CEILING);
        let limiter = Limiter::builder().policy(policy).clock(clock.clone());
        Ok(Local {
            limiter: limiter.max_addresses(ceiling).build()?,
            clock,
            now: Duration::ZERO,
            keys: HashMap::new(),
            passing: VecDeque::new(),
        })
    }

    /// Drops the accounts that a new one could not be told from.
    fn drop_idle_accounts(&mut self) {
        while self
            .passing
            .front()
            .is_some_and(|(due, _)| *due <= self.now)
            && let Some((_, account)) = self.passing.pop_front()
        {
            let status = account.status();
            if status.spend() != Money::ZERO || status.source() != Source::Tier {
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
}

impl Backend for Local {
    fn set_time(&mut self, t: Duration) -> Result<()> {
        self.now = t;
        self.clock.set(t);
        self.drop_idle_accounts();
        Ok(())
    }

    fn decide(&mut self, request: &Request<&str>) -> Result<Decision> {
        let admitted = match self.limiter.admit_ip(request.ip) {
            Ok(admitted) => admitted,
            Err(refusal) => return Ok(refusal),
        };
        let name = match request.caller {
            Caller::Anonymous => return Ok(admitted.anonymous()),
            Caller::Account(name) => name,
            Caller::Key(key) => match self.keys.get(key) {
                Some(name) => name,
                None => return Ok(admitted.unauthorized()),
            },
        };
        let account = self.limiter.find_account(name).unwrap_or_else(|| {
            let account = self.limiter.account(name);
            self.passing.push_back((self.now + IDLE, account.clone()));
            account
        });
        Ok(admitted.charge(&account, request.action, request.cost))
    }

    fn apply(&mut self, op: &Op) -> Result<Applied> {
        let named = |account| self.limiter.account(account);
        let result = match op {
            Op::Key { key, account } => {
                self.keys.insert(key.clone(), account.clone());
                Ok(())
            }
            Op::Revoke { key } => match self.keys.remove(key) {
                Some(_) => Ok(()),
                None => {
                    return Ok(Applied::Refused(format!(
                        "the key {} is unknown",
                        masked(key)
                    )));
                }
            },
            Op::Spend { account, amount } => named(account).record_delivery(*amount).map(drop),
            Op::Refund { account, amount } => named(account).record_refund(*amount).map(drop),
            Op::Override { account, rpm } => named(account).set_override(*rpm),
            Op::Policy(policy) => self.limiter.set_policy(Policy::clone(policy)),
        };
        Ok(result.map_or_else(
            |error| Applied::Refused(error.to_string()),
            |()| Applied::Done,
        ))
    }

    fn finish(&mut self) -> Result<Option<String>> {
        let overflowed = self.limiter.overflowed_requests();
        Ok((overflowed > 0).then(|| {
            format!(
                "{} shared a window, because the address found no room, so the counts may be off",
                counted(overflowed, "request")
            )
        }))
    }
}
