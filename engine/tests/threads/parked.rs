//! A thread that stalls holds up nobody, and corrupts nothing when it resumes.

use crate::{
    park::{self, Place, Victim},
    traffic::{Auditor, Dice, Log, Traffic},
};
use ringlimit::{Account, Decision, Layer, Limiter, ManualClock, Policy};
use std::{net::IpAddr, time::Duration};

/// What the others get done during one stall: from one request to several turns of every ring.
fn overtake(traffic: &Traffic, dice: &mut Dice, log: &mut Log) {
    let (requests, pace) = match dice.below(16) {
        0 => (1000, 0),
        _ => [(1, 0), (1, 1), (4, 0), (30, 0), (70, 1), (20, 9)][dice.below(6)],
    };
    for _ in 0..requests {
        traffic.advance(pace);
        traffic.decide(dice, log);
    }
    traffic.administer(dice);
}

/// Parks a thread at the place in request after request, from the limiter's first on.
fn stall_at(place: Place) {
    let mut stalls = 0;
    for seed in 0..6 {
        let traffic = Traffic::new(seed % 2 == 1);
        let (mut auditor, mut dice, mut log) = (Auditor::new(&traffic), Dice(!seed), Log::new());
        let victim = Victim::spawn({
            let traffic = traffic.clone();
            move || {
                let (mut dice, mut log) = (Dice(seed), Log::with_capacity(1000));
                for _ in 0..50 {
                    park::plan(place, usize::from(dice.below(4) == 0));
                    traffic.decide(&mut dice, &mut log);
                }
                log
            }
        });
        while victim.parks() {
            overtake(&traffic, &mut dice, &mut log);
            victim.resume();
            stalls += 1;
        }
        auditor.audit(&traffic, [victim.finish(), log]);
    }
    assert!(stalls >= 20, "{stalls}");
}

#[test]
fn a_thread_parked_in_the_clock_holds_up_nobody_and_corrupts_nothing() {
    stall_at(Place::Clock);
}

#[test]
fn a_thread_parked_in_the_key_lookup_holds_up_nobody_and_corrupts_nothing() {
    stall_at(Place::KeyLookup);
}

#[test]
fn a_thread_parked_in_the_allocator_holds_up_nobody_and_corrupts_nothing() {
    stall_at(Place::Allocator);
}

/// A signal stops a thread at any instruction, as a scheduler or a hypervisor might.
#[cfg(unix)]
fn stall_anywhere(rounds: u64, strict: bool) {
    let traffic = Traffic::new(strict);
    let (mut auditor, mut dice) = (Auditor::new(&traffic), Dice(!0));
    for round in 0..rounds {
        let victim = Victim::spawn({
            let traffic = traffic.clone();
            move || {
                let (mut dice, mut log) = (Dice(round), Log::new());
                park::plan(Place::Clock, 0);
                while !park::is_dismissed() {
                    // The log stays bounded even if the other thread gets no core.
                    match log.len() {
                        ..500_000 => traffic.decide(&mut dice, &mut log),
                        _ => std::thread::yield_now(),
                    }
                }
                log
            }
        });
        let mut log = Log::new();
        for _ in 0..100 {
            assert!(victim.parks());
            overtake(&traffic, &mut dice, &mut log);
            victim.resume();
            victim.interrupt();
        }
        auditor.audit(&traffic, [victim.finish(), log]);
    }
    auditor.assert_coverage();
}

#[test]
#[cfg(unix)]
fn a_thread_parked_anywhere_holds_up_nobody_and_corrupts_nothing() {
    stall_anywhere(2, false);
    stall_anywhere(2, true);
}

#[test]
#[cfg(unix)]
#[ignore = "long: 100,000 stalls; use --release"]
fn a_hundred_thousand_stalls_hold_up_nobody_and_corrupt_nothing() {
    stall_anywhere(500, false);
    stall_anywhere(500, true);
}

/// For the races that can be staged exactly, because the engine allocates in the middle of them.
struct Stage {
    limiter: Limiter,
    clock: ManualClock,
    acme: Account,
}

impl Stage {
    fn new() -> Stage {
        let clock = ManualClock::new();
        let policy = Policy::builder().ip_limit(3).ipv6_prefix(128);
        let builder = Limiter::builder().policy(policy.build().unwrap());
        let limiter = builder
            .max_addresses(1)
            .clock(clock.clone())
            .build()
            .unwrap();
        Stage {
            acme: limiter.account("acme"),
            limiter,
            clock,
        }
    }

    fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    fn burst(&self, action: Option<&str>, requests: usize) -> usize {
        let decisions =
            (0..requests).map(|_| self.limiter.check(None, action, || Some(&self.acme)));
        decisions.filter(Decision::is_admitted).count()
    }

    fn cancels(&self) -> u64 {
        self.acme.action_usage("cancel").unwrap().used()
    }

    /// Starts a request that will park in the allocation after `passes` others.
    fn start(
        &self,
        passes: usize,
        request: impl FnOnce(&Limiter, &Account) -> Decision + Send + 'static,
    ) -> Victim<Decision> {
        let (limiter, acme) = (self.limiter.clone(), self.acme.clone());
        Victim::spawn(move || {
            // A thread's first use of the policy allocates too.
            acme.status();
            park::plan(Place::Allocator, passes);
            let decision = request(&limiter, &acme);
            park::drop_plan();
            decision
        })
    }

    /// A `cancel` that is parked in its first allocation.
    fn parked_cancel(&self) -> Victim<Decision> {
        let victim = self.start(0, cancel);
        assert!(victim.parks());
        victim
    }

    /// Fills the heads, so that the next request needs a ring.
    fn three_seconds(&self, action: Option<&str>) {
        for _ in 0..3 {
            assert_eq!(self.burst(action, 1), 1);
            self.advance(1);
        }
    }

    /// A `cancel` that has charged its action, and waits for the account's ring.
    fn half_charged(&self) -> Victim<Decision> {
        self.three_seconds(None);
        let victim = self.parked_cancel();
        assert_eq!(self.cancels(), 1);
        victim
    }
}

fn cancel(limiter: &Limiter, account: &Account) -> Decision {
    limiter.check(None, Some("cancel"), || Some(account))
}

#[test]
fn an_action_is_given_back_however_late_the_account_refuses() {
    for stall in [0, 1, 2, 59, 60, 61, 62, 122] {
        let stage = Stage::new();
        let victim = stage.half_charged();
        for _ in 0..stall {
            stage.advance(1);
            // Turns the action's ring, and leaves 20 in it.
            stage.burst(Some("cancel"), usize::from(stage.cancels() < 20));
        }
        stage.burst(None, 120);
        let others = stage.cancels() - u64::from(stall < 60);

        assert_eq!(victim.finish().denied_by(), Some(Layer::Account));
        assert_eq!(stage.cancels(), others, "after {stall} s");
        stage.acme.set_override(Some(1000)).unwrap();
        assert_eq!(stage.burst(Some("cancel"), 40), 30 - others as usize);
    }
}

#[test]
fn an_action_is_given_back_while_another_thread_is_parked_in_its_roll() {
    for roller_ends_first in [false, true] {
        let stage = Stage::new();
        let victim = stage.half_charged();
        stage.three_seconds(Some("cancel"));
        let roller = stage.parked_cancel();
        stage.burst(None, 120);
        let mut parked = [victim, roller];
        parked.rotate_left(usize::from(roller_ends_first));
        for thread in parked {
            assert_eq!(thread.finish().denied_by(), Some(Layer::Account));
        }
        assert_eq!(stage.cancels(), 3);
        stage.acme.set_override(Some(1000)).unwrap();
        assert_eq!(stage.burst(Some("cancel"), 40), 27);
    }
}

#[test]
fn a_first_sight_that_is_overtaken_joins_the_window_of_the_winner() {
    let address: IpAddr = "2001:db8::1".parse().unwrap();
    // In each allocation of a table's first key: before its claim on a record, and after.
    for passes in 0.. {
        for stall in [0, 1, 60, 200] {
            let stage = Stage::new();
            let victim = stage.start(passes, move |limiter, _| limiter.check_ip(address));
            if !victim.parks() {
                return assert!(passes >= 4, "{passes}");
            }
            stage.advance(stall);
            assert_eq!(stage.limiter.check_ip(address).remaining(), Some(2));
            assert_eq!(victim.finish().remaining(), Some(1));
            assert_eq!(stage.limiter.check_ip(address).remaining(), Some(0));
            assert_eq!(stage.limiter.tracked_addresses(), 1);
        }
    }
}
