//! A bucket beside governor, on the same random calls.

use crate::limiter;
use governor::{
    RateLimiter,
    clock::{Clock, FakeRelativeClock},
    middleware::StateInformationMiddleware,
};
use proptest::prelude::*;
use ringlimit::Quota;
use std::{num::NonZeroU32, time::Duration};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Answer {
    Admitted { remaining: u64 },
    Wait(Duration),
    Never,
}

/// How far the clocks move before a call.
#[derive(Clone, Copy, Debug)]
enum Step {
    None,
    /// In thousandths of the time that one unit takes.
    Intervals(u64),
    /// The wait of the last refusal, less so many nanoseconds.
    AsTold(u64),
}

/// The nanoseconds for one unit, and how many units a period has. Periods are from 1 ms to a year.
fn rate() -> impl Strategy<Value = (u64, u64)> {
    let any = (0..44u32, any::<u64>(), 1..1000u64).prop_map(|(bits, random, units)| {
        let interval = 1 + random % (1 << bits);
        (interval, units * 1_000_000u64.div_ceil(interval))
    });
    let each_second = prop::sample::select(vec![1, 4, 10, 50, 1000, 1_000_000, 1_000_000_000]);
    prop_oneof![
        any,
        each_second.prop_map(|units| (1_000_000_000 / units, units))
    ]
}

/// A step, a key, and a cost in hundredths of the burst, where 0 stands for one unit.
fn calls() -> impl Strategy<Value = Vec<(Step, usize, u32)>> {
    let step = prop_oneof![
        4 => Just(Step::None),
        3 => (0..3000u64).prop_map(Step::Intervals),
        1 => (0..100_000u64).prop_map(Step::Intervals),
        2 => (0..2u64).prop_map(Step::AsTold),
    ];
    prop::collection::vec((step, 0..3usize, prop_oneof![Just(0), 0..120u32]), 200)
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(200) })]

    #[test]
    fn a_bucket_answers_as_governor_does(
        (interval, units) in rate(),
        burst in prop_oneof![1..8u32, 1..5000u32],
        calls in calls(),
    ) {
        let period = Duration::from_nanos(interval * units);
        let (ours, our_clock) = limiter(&[Quota::new(units, period).burst(burst.into())]);
        let quota = governor::Quota::with_period(Duration::from_nanos(interval)).unwrap();
        let quota = quota.allow_burst(NonZeroU32::new(burst).unwrap());
        let their_clock = FakeRelativeClock::default();
        let theirs = RateLimiter::hashmap_with_clock(quota, their_clock.clone())
            .with_middleware::<StateInformationMiddleware>();

        let mut told = Duration::ZERO;
        for (turn, (step, key, share)) in calls.into_iter().enumerate() {
            let step = match step {
                Step::None => Duration::ZERO,
                Step::Intervals(thousandths) => Duration::from_nanos(interval * thousandths / 1000),
                Step::AsTold(early) => told.saturating_sub(Duration::from_nanos(early)),
            };
            // A limiter's clock runs for a hundred years.
            let step = step.min(Duration::from_secs(100 * 86_400));
            our_clock.advance(step);
            their_clock.advance(step);
            let cost = NonZeroU32::new(burst * share / 100).unwrap_or(NonZeroU32::MIN);
            let expected = match theirs.check_key_n(&key, cost) {
                Ok(Ok(state)) => Answer::Admitted { remaining: state.remaining_burst_capacity().into() },
                Ok(Err(not_until)) => Answer::Wait(not_until.wait_time_from(their_clock.now())),
                Err(_) => Answer::Never,
            };
            let answer = match ours.check_n(&key, cost.get().into()) {
                Ok(usage) => Answer::Admitted { remaining: usage.remaining() },
                Err(refused) => refused.wait().map_or(Answer::Never, Answer::Wait),
            };
            prop_assert_eq!(answer, expected, "call {}", turn);
            if let Answer::Wait(wait) = answer {
                told = wait;
            }
        }
    }
}
