//! The same operations on the real limiter, through its public API.

use super::op::{Answer, Caller, Op, Request, Rules, Seen, Usage};
use ringlimit::{Account, Clock, Decision, Limiter, ManualClock, Money, Outcome, Policy};
use std::{collections::BTreeMap, time::Duration};

/// Clones share the limiter and its clock.
#[derive(Clone)]
pub struct Engine {
    pub limiter: Limiter,
    clock: ManualClock,
    handles: BTreeMap<String, Account>,
    removed: BTreeMap<String, Account>,
}

fn money(units: u64) -> Money {
    Money::from_units(units).unwrap()
}

fn usage(usage: ringlimit::Usage) -> Usage {
    Usage {
        limit: usage.limit(),
        used: usage.used(),
        remaining: usage.remaining(),
        reset: usage.reset(),
    }
}

fn done<E>(result: Result<(), E>) -> Seen {
    result.map_or(Seen::Refused, |()| Seen::Done)
}

fn total<E>(result: Result<Money, E>) -> Seen {
    result.map_or(Seen::Refused, |total| Seen::Total(total.units()))
}

fn answer(decision: Decision) -> Answer {
    let status = decision.status();
    let outcome = match (status, decision.denied_by()) {
        (200, None) => Outcome::Admitted,
        (401, None) => Outcome::Unauthorized,
        (429, Some(layer)) => Outcome::Denied(layer),
        _ => panic!("status and layer disagree in {decision:?}"),
    };
    assert_eq!(decision.outcome(), outcome);
    assert_eq!(decision.is_admitted(), status == 200);
    let headers = (decision.headers())
        .map(|(name, value)| (name, value.to_string()))
        .collect();
    Answer { status, headers }
}

impl Rules {
    pub fn policy(&self) -> Policy {
        let range = |(address, length): &_| format!("{address}/{length}").parse().unwrap();
        Policy::builder()
            .strict(self.strict)
            .ip_limit(self.ip_limit)
            .ipv6_prefix(self.ipv6_prefix)
            .exempt(self.exempt.iter().map(range))
            .tiers(self.tiers.iter().map(|&(units, rpm)| (money(units), rpm)))
            .actions(self.actions.iter().cloned())
            .build()
            .unwrap()
    }
}

impl Engine {
    pub fn new(rules: &Rules, ceiling: usize) -> Engine {
        let clock = ManualClock::new();
        let builder = Limiter::builder().policy(rules.policy());
        let builder = builder.max_addresses(ceiling).clock(clock.clone());
        Engine {
            limiter: builder.build().unwrap(),
            clock,
            handles: BTreeMap::new(),
            removed: BTreeMap::new(),
        }
    }

    pub fn apply(&mut self, op: &Op) -> Seen {
        match op {
            Op::Request(request) => return Seen::Answer(answer(self.decide(request))),
            Op::Advance(by) => self.clock.advance(*by),
            Op::StepBack(by) => self.step_back(*by),
            Op::Deliver(name, amount) => {
                return total(self.account(name).record_delivery(money(*amount)));
            }
            Op::Refund(name, amount) => {
                return total(self.account(name).record_refund(money(*amount)));
            }
            Op::SetSpend(name, amount) => self.account(name).set_spend(money(*amount)),
            Op::Override(name, limit) => return done(self.account(name).set_override(*limit)),
            Op::ClearAccount(name) => return done(self.account(name).clear()),
            Op::RemoveAccount(name) => {
                self.removed.extend(self.handles.remove_entry(name));
                if !self.limiter.remove_account(name) {
                    return Seen::Refused;
                }
            }
            Op::ClearAddress(address) => self.limiter.clear_address(*address),
            Op::SwapPolicy(rules) => return done(self.limiter.set_policy(rules.policy())),
            Op::LookAtAddress(address) => {
                return Seen::Usage(self.limiter.address_usage(*address).map(usage));
            }
            Op::LookAtAccount(name) => return self.status(name),
            Op::LookAtAction(name, action) => {
                return Seen::Usage(self.account(name).action_usage(action).map(usage));
            }
            Op::CountAddresses => return Seen::Total(self.limiter.tracked_addresses() as u64),
        }
        Seen::Done
    }

    /// The handle that this engine, and each later clone of it, uses for the name.
    pub fn account(&mut self, name: &str) -> Account {
        let handle = self.handles.entry(name.into());
        handle.or_insert_with(|| self.limiter.account(name)).clone()
    }

    fn decide(&mut self, request: &Request) -> Decision {
        let (limiter, action) = (self.limiter.clone(), request.action.as_deref());
        let mut look_up = || match &request.caller {
            Caller::Anonymous | Caller::UnknownKey => None,
            Caller::Account(name) => Some(self.account(name)),
            Caller::Removed(name) => self.removed.get(name).cloned(),
        };
        let anonymous = request.caller == Caller::Anonymous;
        // Both forms of the API get their share.
        match request.cost {
            1 if anonymous => limiter.check_ip(request.address),
            1 => limiter.check(request.address, action, look_up),
            cost if anonymous || request.caller == Caller::UnknownKey => {
                let whole = ringlimit::Request::new().address(request.address);
                let caller = || match anonymous {
                    true => ringlimit::Caller::anonymous(),
                    false => ringlimit::Caller::unknown(),
                };
                limiter
                    .decide(&whole.action(action).cost(cost), caller)
                    .decision()
            }
            cost => match look_up() {
                Some(account) => match limiter.admit_ip(request.address) {
                    Ok(admitted) => admitted.charge(&account, action, cost),
                    Err(refusal) => refusal,
                },
                None => limiter.check(request.address, action, || None::<Account>),
            },
        }
    }

    fn step_back(&self, by: Duration) {
        // A limiter cannot know of a time that it never read.
        self.limiter.tracked_addresses();
        self.clock.set(self.clock.now().saturating_sub(by));
    }

    fn status(&mut self, name: &str) -> Seen {
        let account = self.account(name);
        let status = account.status();
        let look = |(action, _): (&str, u32)| {
            let window = account.action_usage(action)?;
            Some((action.to_string(), usage(window)))
        };
        Seen::Account {
            spend: status.spend().units(),
            tier: status.tier().into(),
            source: status.source().map_or("none", |it| it.as_str()),
            usage: usage(status.usage()),
            actions: self.limiter.policy().actions().filter_map(look).collect(),
        }
    }
}
