use ringlimit::{KeyedLimiter, Limit, Policy, Quota, Resets};
use std::time::Duration;

fn with_limit(fields: &str) -> Result<Policy, String> {
    let text = format!(
        "tiers = []\n[[limits]]\nname = 'it'\nby = ['user']\n{}",
        fields.replace("; ", "\n")
    );
    Policy::from_toml(&text).map_err(|error| error.to_string())
}

#[test]
fn each_kind_is_read_and_written() {
    let millis = Duration::from_millis;
    for (fields, limit) in [
        (
            "limit = 10; per = '250ms'; burst = 50",
            Limit::new("it", 10, millis(250)).burst(50),
        ),
        (
            "limit = 5_000_000_000; resets = 'Month'",
            Limit::calendar("it", 5_000_000_000, Resets::Month),
        ),
        (
            "limit = 4; in_flight = true; max_hold = '90s'",
            Limit::in_flight("it", 4).max_hold(millis(90_000)),
        ),
        (
            "limit = 4; per = '1s'; shadow = true; headers = true",
            Limit::new("it", 4, millis(1000)).shadow(true).headers(true),
        ),
    ] {
        let policy = with_limit(fields).unwrap();
        assert_eq!(policy.limits(), [limit.by(["user"])]);
        assert_eq!(Policy::from_toml(&policy.to_toml()), Ok(policy));
    }
}

#[test]
fn a_wrong_mix_or_value_is_refused_with_its_field() {
    for (fields, message) in [
        ("limit = 1", "four kinds"),
        ("limit = 1; burst = 5", "four kinds"),
        ("limit = 1; per = '1d'; resets = 'day'", "four kinds"),
        ("limit = 1; per = '1s'; in_flight = true", "four kinds"),
        (
            "limit = 1; per = '1s'; time_zone = 'UTC'",
            "line 7: limit \"it\", time_zone: a limit is one of four",
        ),
        (
            "limit = 1; resets = 'day'; max_hold = '1s'",
            "max_hold: a limit is one of four",
        ),
        (
            "limit = 1; resets = 'hour'",
            "resets: \"hour\" is not one of",
        ),
        (
            "limit = 1; resets = 'day'; time_zone = 'Berlin'",
            "time_zone: ",
        ),
        ("limit = 1; resets = 'billing'", "needs \"account\" in `by`"),
        ("limit = 1; in_flight = true; counts = 'tokens'", "counts: "),
        (
            "limit = 0; per = '1s'; burst = 1",
            "limit: 0 is not a whole number from 1 to 1000000000000",
        ),
        (
            "limit = 1; per = '1s'; burst = 0",
            "line 7: limit \"it\", burst: 0 is not",
        ),
        ("limit = 1; per = '367d'; burst = 1", "per: "),
        ("limit = 1; per = '0ms'; burst = 1", "per: "),
        ("limit = 1; per = '500ms'", "per: "),
        ("limit = 1; per = '366d'; burst = 11", "over 10 years"),
        (
            "limit = 10_000_000_000_001; resets = 'day'",
            "from 0 to 10000000000000",
        ),
    ] {
        let error = with_limit(fields).unwrap_err();
        assert!(error.contains(message), "{fields}: {error}");
    }
    for quota in [
        Quota::in_flight(1).burst(1),
        Quota::calendar(1, Resets::Billing),
        Quota::per_second(0).burst(1),
    ] {
        assert!(KeyedLimiter::new(quota).is_err(), "{quota:?}");
    }
}

#[test]
fn usage_is_kept_for_one_kind_period_and_zone() {
    let identity = |fields| with_limit(fields).unwrap().identity(0).to_owned();
    let all = [
        "limit = 1; per = '1d'",
        "limit = 1; per = '1d'; burst = 1",
        "limit = 1; per = '1h'; burst = 1",
        "limit = 1; resets = 'day'",
        "limit = 1; resets = 'week'",
        #[cfg(feature = "time-zones")]
        "limit = 1; resets = 'day'; time_zone = 'Asia/Tokyo'",
        "limit = 1; in_flight = true",
    ];
    assert_eq!(
        std::collections::BTreeSet::from(all.map(identity)).len(),
        all.len()
    );
    assert_eq!(
        identity("limit = 7; per = '24h'; burst = 9; shadow = true"),
        identity(all[1])
    );
}
