//! Runs one script through every way in which a limit can be counted, beside a plain model.

use super::{KEYS, only, request};
use crate::rig::Rig;
use proptest::prelude::*;
use ringlimit::{KeyedLimiter, Limit, ManualClock, Quota, Usage};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// So many nanoseconds.
    Pass(u64),
    Reserve(u64),
    /// One of the open reservations, with this many hundredths of its amount.
    Settle(usize, u64),
}

/// The limit, what is used and the reset, and for a refusal its wait in nanoseconds.
pub type Said = ([u64; 3], Option<Option<u64>>);

pub trait Model: Clone {
    type Reserved;

    fn reserve(&mut self, now: u64, amount: u64) -> (Said, Option<Self::Reserved>);

    fn settle(&mut self, now: u64, reserved: Self::Reserved, amount: u64);
}

pub fn steps(
    time: impl Strategy<Value = u64> + 'static,
    limit: u64,
) -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        2 => time.prop_map(Step::Pass),
        2 => Just(Step::Reserve(1)),
        3 => (1..=limit + 1).prop_map(Step::Reserve),
        2 => (0..8_usize, prop_oneof![Just(0), 0..300_u64]).prop_map(|(at, share)| Step::Settle(at, share)),
    ];
    prop::collection::vec(step, 1..40)
}

type Settle = Box<dyn FnOnce(u64)>;
type Subject = (ManualClock, Box<dyn Fn(u64) -> (Said, Option<Settle>)>);

fn figures(usage: Usage) -> [u64; 3] {
    [usage.limit(), usage.used(), usage.reset()]
}

fn keyed(quota: Quota, is_in_a_list: bool) -> Subject {
    let clock = ManualClock::new();
    let limiter = KeyedLimiter::builder()
        .quota(quota)
        .clock(clock.clone())
        .build()
        .unwrap();
    if is_in_a_list {
        limiter.set_key_quota("another", quota).unwrap();
    }
    let reserve = move |amount| match limiter.reserve("key", amount) {
        Ok(it) => (
            (figures(it.usage()), None),
            Some(Box::new(move |amount| it.settle(amount)) as Settle),
        ),
        Err(it) => (
            (
                figures(it.usage()),
                Some(it.wait().map(|it| it.as_nanos() as u64)),
            ),
            None,
        ),
    };
    (clock, Box::new(reserve))
}

fn named(quota: Quota, by: &[&str]) -> Subject {
    let limit = Limit::of_kind("it", quota.limit(), quota.kind());
    let rig = Rig::new(only([limit.by(by).counts("tokens")]));
    let clock = rig.clock.clone();
    let reserve = move |amount| {
        let mut report = rig.decide(request().amounts(&[("tokens", amount)]));
        let (decision, reserved) = (report.decision(), report.take_reservation());
        let wait = decision
            .denied_by()
            .map(|_| decision.retry_after().map(|it| it * SECOND));
        let settle = reserved
            .map(|it| Box::new(move |amount| drop(it.settle(&[("tokens", amount)]))) as Settle);
        ((figures(decision.usage().unwrap()), wait), settle)
    };
    (clock, Box::new(reserve))
}

pub const SECOND: u64 = 1_000_000_000;

pub fn check(quota: Quota, start: u64, model: &impl Model, steps: &[Step]) {
    let subjects = [
        keyed(quota, false),
        keyed(quota, true),
        named(quota, KEYS[0]),
        named(quota, KEYS[1]),
    ];
    for (number, (clock, reserve)) in subjects.into_iter().enumerate() {
        let (mut model, mut now, mut open) = (model.clone(), start, Vec::new());
        let unit = if number < 2 { 1 } else { SECOND };
        for &step in steps {
            clock.set(Duration::from_nanos(now));
            match step {
                Step::Pass(nanos) => now += nanos,
                Step::Reserve(amount) => {
                    let ((figures, wait), reserved) = model.reserve(now, amount);
                    let (said, settle) = reserve(amount);
                    let wait = wait.map(|it| it.map(|it| it.next_multiple_of(unit)));
                    assert_eq!(said, (figures, wait), "subject {number} at {now}: {step:?}");
                    open.extend(reserved.zip(settle).map(|both| (both, amount)));
                }
                Step::Settle(at, share) if at < open.len() => {
                    let ((reserved, settle), amount) = open.remove(at);
                    model.settle(now, reserved, amount * share / 100);
                    settle(amount * share / 100);
                }
                Step::Settle(..) => {}
            }
        }
    }
}
