//! Any text is refused as a policy, an amount or a network, or else reads back as it is written.

#![no_main]

use ringlimit::{By, Limiter, ManualClock, Money, Network, Policy, Request};

const LIMIT: &str = "[[limits]]\nname = 'daily'\nlimit = 2\n";

libfuzzer_sys::fuzz_target!(|text: &str| {
    policy(text);
    // Chance alone rarely writes a whole table, so the text also gets to finish one.
    for start in [LIMIT, &format!("{LIMIT}per = '1d'\nby = ['account']\n")] {
        policy(&format!("{start}{text}"));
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
        }
        Err(error) => {
            let message = error.to_string();
            let line = (message.strip_prefix("line "))
                .and_then(|rest| rest.split_once(": ")?.0.parse().ok());
            let lines = 1..=text.split('\n').count();
            assert!(line.is_some_and(|line| lines.contains(&line)), "{message}");
        }
    }
}

fn limiter(policy: &Policy) -> Limiter {
    let builder = Limiter::builder().policy(policy.clone()).max_addresses(1);
    builder.clock(ManualClock::new()).build().unwrap()
}

/// A limiter applies each tier and action that the policy lists.
fn enforce_layers(policy: &Policy) {
    let limiter = limiter(policy);
    let account = limiter.account("acme");
    for (tier, (minimum, limit)) in (0..).zip(policy.tiers()) {
        account.set_spend(minimum);
        let decision = limiter.check(None, None, || Some(&account));
        assert_eq!(decision.tier(), Some(tier));
        assert_eq!(account.status().usage().limit(), limit);
    }
    for (name, limit) in policy.actions() {
        let usage = account.action_usage(&name.to_ascii_uppercase());
        assert_eq!(usage.map(|usage| usage.limit()), Some(limit));
    }
}

/// A request that has all that a limit names meets it, at the value of the account's plan.
fn enforce_limits(policy: &Policy) {
    let limiter = limiter(policy);
    let account = limiter.account("acme");
    let address = "203.0.113.7".parse().unwrap();
    for plan in policy.plans().iter().map(Some).chain([None]) {
        account.set_plan(plan.map(|plan| plan.name())).unwrap();
        for limit in policy.limits() {
            let attributes = Vec::from_iter(limit.keys().iter().map(|by| (by.as_str(), "a")));
            let amounts = Vec::from_iter(limit.amount().map(|name| (name, 1)));
            let request = (Request::new().attributes(&attributes).amounts(&amounts))
                .address(limit.keys().contains(&By::Address).then_some(address))
                .action(limit.action_names().last().map(String::as_str));
            let report = limiter.decide(&request, || &account);
            let is_exempt = limit.keys().contains(&By::Address) && policy.client(address).is_none();
            let applies = !is_exempt && report.denied_by() != Some("ip");
            let value = plan.and_then(|plan| plan.limit_of(limit.name()));
            let met = report.limits().find(|(name, _)| *name == limit.name());
            assert_eq!(
                met.map(|(_, usage)| usage.limit()),
                applies.then(|| value.unwrap_or(limit.limit()))
            );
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
