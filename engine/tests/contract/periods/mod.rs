//! Windows of every period against a plain model: in the keyed limiter, and as named limits.

mod keyed;
mod named;
mod scenario;

use crate::{model::window::Period, properties::seeded};
use keyed::Keyed;
use named::Named;
use proptest::strategy::ValueTree;
use proptest::{prelude::*, test_runner::TestRunner};
use ringlimit::{KeyedLimiter, ManualClock};
use scenario::{LONGEST_MINUTES, any_period, scenario};
use std::time::Duration;

/// Every period up to a minute, and those of these minutes, strict and not.
fn periods(minutes: impl IntoIterator<Item = u64>) -> impl Iterator<Item = Period> {
    let seconds = (1..=60).chain(minutes.into_iter().map(|minutes| minutes * 60));
    seconds.flat_map(|seconds| [false, true].map(|strict| Period(seconds, strict)))
}

#[test]
fn each_kind_of_period_equals_the_model() {
    let mut runner = TestRunner::new(seeded(1));
    for period in periods([2, 3, 7, 15, 60, 61, 1440, 10_080, LONGEST_MINUTES]) {
        for _ in 0..2 {
            let scenario = scenario(Just(period)).new_tree(&mut runner).unwrap();
            scenario.current().run::<Keyed>();
        }
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_keyed_limiter_equals_the_model(scenario in scenario(any_period())) {
        scenario.run::<Keyed>();
    }

    #[test]
    fn named_limits_equal_the_model(scenario in scenario(any_period())) {
        scenario.run::<Named>();
    }
}

#[test]
fn a_charge_leaves_as_its_last_tick_ends_at_the_start_and_ten_years_on() {
    let beyond_a_day = (1440..LONGEST_MINUTES).step_by(97);
    for period in periods((2..1440).chain(beyond_a_day).chain([LONGEST_MINUTES])) {
        let clock = ManualClock::new();
        // Within the 584 years that a manual clock holds.
        let start = Duration::new(period.0 * 5003, 123_456_789);
        clock.set(start);
        let builder = KeyedLimiter::builder().quota(keyed::quota(period, 1));
        let limiter = builder.max_keys(1).clock(clock.clone()).build().unwrap();
        for now in [start, start + Duration::from_secs(3653 * 86_400)] {
            let check_at = |time| {
                clock.set(time);
                limiter.check(&()).map(drop).map_err(|it| it.wait())
            };
            let (leaves, tenth) = (period.leaves(now), Duration::from_millis(100));
            let times = [now, leaves - Duration::from_nanos(1), leaves];
            let expected = [Ok(()), Err(Some(tenth)), Ok(())];
            assert_eq!(times.map(check_at), expected, "{period:?} at {now:?}");
        }
    }
}
