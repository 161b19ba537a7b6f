//! Any text is refused as a policy, an amount or a network, or else reads back as it is written.

#![no_main]

use ringlimit::{Limiter, ManualClock, Money, Network, Policy};

libfuzzer_sys::fuzz_target!(|text: &str| {
    policy(text);
    money(text);
    if let Ok(network) = text.parse::<Network>() {
        assert_eq!(network.to_string().parse(), Ok(network));
    }
});

fn policy(text: &str) {
    match Policy::from_toml(text) {
        Ok(policy) => {
            assert_eq!(Policy::from_toml(&policy.to_toml()).as_ref(), Ok(&policy));
            enforce(&policy);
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

/// A limiter applies each tier and action that the policy lists.
fn enforce(policy: &Policy) {
    let builder = Limiter::builder().policy(policy.clone()).max_addresses(1);
    let limiter = builder.clock(ManualClock::new()).build().unwrap();
    let account = limiter.account("acme");
    for (tier, (minimum, limit)) in (0..).zip(policy.tiers()) {
        account.set_spend(minimum);
        let decision = limiter.check(None, None, || Some(&account));
        assert_eq!(
            (decision.tier(), decision.limit()),
            (Some(tier), Some(limit))
        );
    }
    for (name, limit) in policy.actions() {
        let usage = account.action_usage(&name.to_ascii_uppercase());
        assert_eq!(usage.map(|usage| usage.limit()), Some(limit));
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
