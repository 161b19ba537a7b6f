//! Any text is refused as a policy, an amount or a network, or else reads back as it is written.

#![no_main]

use ringlimit::{
    Account, By, Kind, Limit, Limiter, LimiterBuilder, ManualClock, Money, Network, Policy, Report,
    Request, SavedWindows,
};
use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

const LIMIT: &str = "[[limits]]\nname = 'daily'\nlimit = 2\n";
const KINDS: [&str; 4] = [
    "per = '1d'",
    "per = '1s'\nburst = 3",
    "resets = 'billing'",
    "in_flight = true",
];
const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 7));

libfuzzer_sys::fuzz_target!(|text: &str| {
    policy(text);
    // Chance alone rarely writes a whole table, so the text also gets to finish one.
    policy(&format!("{LIMIT}{text}"));
    for kind in KINDS {
        policy(&format!("{LIMIT}{kind}\nby = ['account']\n{text}"));
    }
    money(text);
    if let Ok(network) = text.parse::<Network>() {
        assert_eq!(network.to_string().parse(), Ok(network));
    }
});

fn policy(text: &str) {
    match Policy::from_toml(text) {
        Ok(policy) => {
            assert_eq!(Policy::from_toml(&policy.to_toml()).as_ref(), Ok(&policy));
            enforce_layers(&policy);
            enforce_limits(&policy);
            for limit in policy.limits() {
                strain(&policy, limit);
            }
        }
        Err(error) => {
            let message = error.to_string();
            let line = (message.strip_prefix("line "))
                .and_then(|rest| rest.split_once(": ")?.0.parse::<usize>().ok());
            let lines = 1..=text.split('\n').count();
            assert!(line.is_some_and(|line| lines.contains(&line)), "{message}");
        }
    }
}

fn builder(policy: &Policy, clock: &ManualClock) -> LimiterBuilder {
    let builder = Limiter::builder().policy(policy.clone()).max_addresses(1);
    builder.clock(clock.clone())
}

fn limiter(policy: &Policy) -> Limiter {
    builder(policy, &ManualClock::new()).build().unwrap()
}

/// A request that has all that the limit names.
fn meet(limit: &Limit, amount: u64, limiter: &Limiter, account: &Account) -> Report {
    let attributes = Vec::from_iter(limit.keys().iter().map(|by| (by.as_str(), "a")));
    let amounts = Vec::from_iter(limit.amount().map(|name| (name, amount)));
    let request = (Request::new().attributes(&attributes).amounts(&amounts))
        .address(limit.keys().contains(&By::Address).then_some(ADDRESS))
        .action(limit.action_names().last().map(String::as_str))
        .cost(amount);
    limiter.decide(&request, || account)
}

/// A limiter applies each tier and action that the policy lists.
fn enforce_layers(policy: &Policy) {
    let limiter = limiter(policy);
    let account = limiter.account("acme");
    for (tier, (minimum, limit)) in (0..).zip(policy.tiers()) {
        account.set_spend(minimum);
        let decision = limiter.check(None, None, || Some(&account));
        assert_eq!(decision.tier(), Some(tier));
        assert_eq!(account.status().usage().limit(), u64::from(limit));
    }
    for (name, limit) in policy.actions() {
        let usage = account.action_usage(&name.to_ascii_uppercase());
        assert_eq!(usage.map(|usage| usage.limit()), Some(u64::from(limit)));
    }
}

/// Each limit but a shadow is met, at the value of the account's plan.
fn enforce_limits(policy: &Policy) {
    let limiter = limiter(policy);
    let account = limiter.account("acme");
    for plan in policy.plans().iter().map(Some).chain([None]) {
        account.set_plan(plan.map(|plan| plan.name())).unwrap();
        for limit in policy.limits() {
            let report = meet(limit, 1, &limiter, &account);
            let is_passed_over = limit.keys().contains(&By::Address)
                && (policy.client(ADDRESS).is_none() || policy.blocks(&ADDRESS));
            let applies = !is_passed_over && !limit.is_shadow() && report.denied_by() != Some("ip");
            let value = plan.and_then(|plan| plan.limit_of(limit.name()));
            let met = report.limits().find(|(name, _)| *name == limit.name());
            assert_eq!(
                met.map(|(_, usage)| usage.limit()),
                applies.then(|| limit.size_at(value.unwrap_or(limit.limit())))
            );
        }
    }
}

/// The largest amounts, values and times overflow nothing, and a restart changes no usage.
fn strain(policy: &Policy, limit: &Limit) {
    let clock = ManualClock::new();
    let limiter = builder(policy, &clock).build().unwrap();
    let account = limiter.account("acme");
    let values = [None, Some(limit.kind().highest_limit()), Some(0), Some(1)];
    for (value, (day, second)) in
        values
            .into_iter()
            .zip([(31, 0), (2, 59), (1, 1 << 28), (9, 1 << 27)])
    {
        clock.set(Duration::from_secs(second));
        account.set_billing_day(day).unwrap();
        account.set_stored_limit(limit.name(), value, None).unwrap();
        for (reserved, amount) in [(limit.limit(), 0), (1, u64::MAX), (u64::MAX, 1)] {
            let mut report = meet(limit, reserved.max(1), &limiter, &account);
            report
                .headers()
                .for_each(|(_, value)| drop(value.to_string()));
            if let Some((reservation, name)) = report.take_reservation().zip(limit.amount()) {
                drop(reservation.settle(&[(name, amount)]));
            }
        }
        // An excess saturates, so only the usage up to the highest limit is exact.
        let highest = limit.kind().highest_limit();
        let used = |it: &Account| Some(it.limit_usage(limit.name())?.used().min(highest));
        let saved = SavedWindows::from_bytes(limiter.save_windows()).unwrap();
        let next = builder(policy, &clock).restore(saved).build().unwrap();
        let restored = next.account("acme");
        restored
            .set_stored_limit(limit.name(), value, None)
            .unwrap();
        assert_eq!(used(&restored), used(&account));
        if let Kind::InFlight { .. } = limit.kind() {
            assert_eq!(used(&account).unwrap_or(0), 0);
        }
    }
}

fn money(text: &str) {
    let amount = text.parse::<Money>().ok();
    assert_eq!(amount.map(Money::units), units(text));
    if let Some(amount) = amount {
        assert_eq!(amount.to_string().parse(), Ok(amount));
    }
}

/// The same amount, read by the standard library's integer parser.
fn units(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let has_digits = text.contains(|c: char| c.is_ascii_digit());
    let units: i64 = format!("0{whole}{fraction:0<8}").parse().ok()?;
    (has_digits && fraction.len() <= 8).then_some(units as u64)
}
