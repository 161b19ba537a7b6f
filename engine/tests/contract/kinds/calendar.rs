use super::{
    KEYS, only, request,
    subjects::{self, Model, SECOND, Said},
};
use crate::rig::Rig;
use proptest::prelude::*;
use ringlimit::{Limit, Quota, Resets};

const DAY: u64 = 86_400;
/// 1 January 2027, a Friday.
const NEW_YEAR: u64 = 1_798_761_600;

/// Walks from 2027 on, and gives each date's first second with its month and day.
fn dates() -> impl Iterator<Item = (u64, u64, u64)> {
    let of_month = |(year, month): (u64, u64)| {
        let february = 28 + u64::from(year.is_multiple_of(4));
        let length = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month as usize - 1];
        (1..=length).map(move |day| (month, day))
    };
    let months = (2027..2100).flat_map(|year| (1..=12).map(move |month| (year, month)));
    (0..)
        .zip(months.flat_map(of_month))
        .map(|(at, (month, day))| (NEW_YEAR + at * DAY, month, day))
}

#[derive(Clone)]
struct Plain {
    limit: u64,
    resets: Resets,
    used: u64,
    /// In nanoseconds.
    end: u64,
}

impl Plain {
    fn roll(&mut self, now: u64) {
        let begins_one = |&(second, month, day): &(u64, u64, u64)| match self.resets {
            Resets::Day => true,
            Resets::Week => (second - NEW_YEAR) / DAY % 7 == 3,
            Resets::Month => day == 1,
            _ => (month, day) == (1, 1),
        };
        if now >= self.end {
            let mut starts = dates().filter(begins_one).map(|it| it.0 * SECOND);
            (self.used, self.end) = (0, starts.find(|&it| it > now).unwrap());
        }
    }
}

impl Model for Plain {
    /// The amount, and the end of its period.
    type Reserved = (u64, u64);

    fn reserve(&mut self, now: u64, amount: u64) -> (Said, Option<(u64, u64)>) {
        self.roll(now);
        let (fits, left) = (self.used + amount <= self.limit, self.end - now);
        self.used += if fits { amount } else { 0 };
        let wait = (!fits).then_some((amount <= self.limit).then_some(left));
        (
            ([self.limit, self.used, left.div_ceil(SECOND)], wait),
            fits.then_some((amount, self.end)),
        )
    }

    fn settle(&mut self, now: u64, (reserved, end): (u64, u64), amount: u64) {
        self.roll(now);
        self.used -= if end == self.end {
            reserved.saturating_sub(amount)
        } else {
            0
        };
        self.used += amount.saturating_sub(reserved);
    }
}

fn scripts() -> impl Strategy<Value = (u64, Vec<subjects::Step>)> {
    prop::sample::select(vec![0, 3, 20, 50_000_000_000_u64]).prop_flat_map(|limit| {
        let days = |most: u64| (0..most).prop_map(|it| it * DAY * SECOND);
        let time = prop_oneof![
            0..2 * DAY * SECOND,
            Just(DAY * SECOND - 1),
            days(9),
            days(200)
        ];
        (Just(limit), subjects::steps(time, limit))
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    #[test]
    fn a_calendar_quota_says_what_a_plain_model_does(
        (limit, steps) in scripts(),
        resets in prop::sample::select(vec![Resets::Day, Resets::Week, Resets::Month, Resets::Year]),
    ) {
        let model = Plain { limit, resets, used: 0, end: 0 };
        subjects::check(Quota::calendar(limit, resets), NEW_YEAR * SECOND, &model, &steps);
    }
}

/// Midnight in UTC, in 2027.
fn on(month: u64, day: u64) -> f64 {
    dates().find(|it| (it.1, it.2) == (month, day)).unwrap().0 as f64
}

/// What is used, and the days until the period ends.
fn state(rig: &Rig) -> (u64, f64) {
    (
        rig.figures().used(),
        rig.figures().reset() as f64 / DAY as f64,
    )
}

fn quota(resets: Resets, by: &[&str]) -> ringlimit::PolicyBuilder {
    only([Limit::calendar("quota", 10, resets).by(by).counts("tokens")])
}

fn spend(rig: &Rig, tokens: u64) -> ringlimit::Reservation {
    rig.decide(request().amounts(&[("tokens", tokens)]))
        .take_reservation()
        .unwrap()
}

#[test]
fn a_change_of_the_billing_day_mints_no_quota() {
    for by in KEYS {
        let rig = Rig::new(quota(Resets::Billing, by));
        rig.at(on(1, 1)).acme.set_billing_day(31).unwrap();
        let reserved = spend(rig.at(on(2, 10)), 10);
        assert_eq!(state(&rig), (10, 18.0));
        // Neither is looked at before the old end, on 28 February.
        rig.acme.set_billing_day(11).unwrap();
        rig.at(on(3, 5)).acme.set_billing_day(6).unwrap();
        assert_eq!(state(rig.at(on(3, 12))), (10, 25.0));
        drop(reserved.settle(&[("tokens", 4)]));
        assert_eq!(state(rig.at(on(4, 5))), (4, 1.0));
        assert_eq!(state(rig.at(on(4, 6))), (0, 30.0));
    }
}

#[test]
fn a_change_of_the_billing_day_revives_no_period_and_extends_no_empty_one() {
    for by in KEYS {
        let rig = Rig::new(quota(Resets::Billing, by));
        spend(rig.at(on(1, 20)), 10);
        rig.at(on(2, 3)).acme.set_billing_day(15).unwrap();
        assert_eq!(state(rig.at(on(2, 5))), (0, 10.0));
        rig.acme.set_billing_day(7).unwrap();
        assert_eq!((state(&rig), rig.acme.billing_day()), ((0, 2.0), 7));
        assert!(
            [0, 32]
                .iter()
                .all(|&day| rig.acme.set_billing_day(day).is_err())
        );
    }
}

#[test]
fn no_number_of_changes_of_the_billing_day_ends_a_period_early() {
    for changes in 1..20 {
        let [seen, unseen] = [(); 2].map(|()| Rig::new(quota(Resets::Billing, KEYS[0])));
        for rig in [&seen, &unseen] {
            spend(rig.at(on(1, 1)), 10);
        }
        // Each day is before the last, so each change adds a month.
        for day in (29 - changes..29).rev() {
            seen.acme.set_billing_day(day).unwrap();
            unseen.acme.set_billing_day(day).unwrap();
            assert_eq!(seen.figures().used(), 10);
        }
        let last = u64::from(29 - changes);
        let mut ends = dates().filter(|it| it.2 == last).map(|it| it.0 - NEW_YEAR);
        assert_eq!(Some(seen.figures().reset()), ends.nth(changes.into()));
        assert_eq!(unseen.at(on(2, last) - 1.0).figures().used(), 10);
    }
}

#[test]
fn a_clock_that_is_set_back_reopens_no_period() {
    for by in KEYS {
        let rig = Rig::new(quota(Resets::Month, by));
        spend(rig.at(on(2, 1)), 10);
        assert_eq!(state(rig.at(on(1, 31))), (10, 29.0));
        assert_eq!(state(rig.at(on(2, 2))), (10, 27.0));
    }
}

#[test]
fn after_a_jump_far_ahead_and_back_the_usage_ends_with_the_present_period() {
    for by in KEYS {
        let rig = Rig::new(quota(Resets::Month, by));
        spend(rig.at(on(11, 1)), 10);
        assert_eq!(state(rig.at(on(1, 20))), (10, 12.0));
        assert_eq!(state(rig.at(on(2, 1))), (0, 28.0));
    }
}

#[test]
fn it_outlasts_a_restart_with_a_change_that_it_has_not_seen_yet() {
    for by in KEYS {
        let rig = Rig::new(quota(Resets::Billing, by));
        spend(rig.at(on(1, 20)), 7);
        rig.acme.set_billing_day(15).unwrap();
        let later = rig
            .at(on(2, 5))
            .restarted(only([]))
            .restarted(quota(Resets::Billing, by));
        later.acme.set_billing_day(15).unwrap();
        assert_eq!(state(&later), (7, 10.0));
        assert_eq!(
            state(&later.at(on(2, 15)).restarted(quota(Resets::Billing, by))),
            (0, 28.0)
        );
    }
}

#[test]
fn a_clear_empties_it_and_what_was_reserved_before_gives_nothing_back() {
    let rig = Rig::new(quota(Resets::Month, KEYS[0]));
    let before = spend(rig.at(on(1, 20)), 7);
    rig.acme.clear().unwrap();
    spend(&rig, 9);
    drop(before.settle(&[("tokens", 0)]));
    assert_eq!(rig.acme.limit_usage("quota").unwrap().used(), 9);
}

#[test]
fn an_excess_saturates_at_the_highest_limit() {
    let rig = Rig::new(quota(Resets::Year, KEYS[0]));
    for reserved in [(); 3].map(|()| spend(&rig, 1)) {
        drop(reserved.settle(&[("tokens", u64::MAX)]));
    }
    assert_eq!(state(&rig), (10_000_000_000_000, 365.0));
}

#[cfg(feature = "time-zones")]
#[test]
fn a_day_begins_at_its_first_instant_in_its_zone() {
    let hour = 3600.0;
    for (zone, time, hours_left) in [
        ("Europe/Berlin", on(3, 28) - hour, 23.0),
        ("america/new_york", on(11, 7) + 4.0 * hour, 25.0),
        // Its clocks go from 23:59 to 01:00.
        ("America/Havana", on(3, 14) + 4.0 * hour, 1.0),
        ("America/Havana", on(3, 14) + 5.0 * hour, 23.0),
        ("Pacific/Kiritimati", on(6, 1), 10.0),
        ("Asia/Kathmandu", on(6, 1), 18.25),
    ] {
        let limit = Limit::calendar("daily", 1, Resets::Day).time_zone(zone.parse().unwrap());
        let rig = Rig::new(only([limit.by(["account"])]));
        assert!(rig.at(time).request().is_admitted());
        let wait = rig.request().retry_after().unwrap() as f64;
        assert_eq!(wait / hour, hours_left, "{zone}");
        assert!(
            !rig.at(time + wait - 0.01).request().is_admitted()
                && rig.at(time + wait).request().is_admitted()
        );
    }
}
