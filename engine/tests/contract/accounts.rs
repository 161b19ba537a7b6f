//! Tiers, overrides, policy swaps and an account's life.

use crate::rig::{Rig, ip, money, wire};
use ringlimit::{Account, ErrorKind, Limiter, MAX_LIMIT, Money, Policy, Source};

fn terms(rig: &Rig) -> (u32, u64, Source) {
    let (decision, status) = (rig.request(), rig.acme.status());
    let terms = (
        status.tier(),
        status.usage().limit(),
        status.source().unwrap(),
    );
    assert_eq!(decision.tier(), Some(terms.0));
    assert_eq!(decision.limit(), Some(terms.1));
    assert_eq!(decision.source(), Some(terms.2));
    terms
}

#[test]
fn each_tier_begins_exactly_at_its_minimum() {
    let rig = Rig::default();
    let limits = [120, 300, 600, 900, 1200, 1800, 2400];
    for (tier, minimum) in (1..).zip(["10", "50", "100", "500", "1000", "2500"]) {
        let (below, at) = (limits[tier as usize - 1], limits[tier as usize]);
        rig.acme.set_spend(money(minimum));
        rig.acme.record_refund(money("0.00000001")).unwrap();
        assert_eq!(terms(&rig), (tier - 1, below, Source::Tier));
        rig.acme.record_delivery(money("0.00000001")).unwrap();
        assert_eq!(terms(&rig), (tier, at, Source::Tier));
    }
}

#[test]
fn the_highest_tier_and_limit_are_reported_whole() {
    let tiers = (0..100).map(|tier| (Money::from_units(tier).unwrap(), MAX_LIMIT));
    let rig = Rig::new(Policy::builder().tiers(tiers));
    rig.acme.set_spend(Money::MAX);
    for (custom, source) in [(None, Source::Tier), (Some(MAX_LIMIT), Source::Custom)] {
        rig.acme.set_override(custom).unwrap();
        // The second request finds the terms cached.
        assert_eq!(
            [terms(&rig), terms(&rig)],
            [(99, MAX_LIMIT.into(), source); 2]
        );
    }
}

#[test]
fn an_override_replaces_the_limit_and_keeps_the_tier() {
    let rig = Rig::default();
    rig.acme.set_spend(money("10"));
    for limit in [5000, 5] {
        rig.acme.set_override(Some(limit)).unwrap();
        assert_eq!(terms(&rig), (1, limit.into(), Source::Custom));
    }
    let error = rig.acme.set_override(Some(MAX_LIMIT + 1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_eq!(terms(&rig), (1, 5, Source::Custom));
    rig.acme.set_override(None).unwrap();
    assert_eq!(terms(&rig), (1, 300, Source::Tier));
}

#[test]
fn spend_outside_its_range_is_refused_and_changes_nothing() {
    let acme = Rig::default().acme;
    assert_eq!(acme.record_delivery(money("0.1")), Ok(money("0.1")));
    let refund = acme.record_refund(money("0.10000001"));
    for refused in [refund, acme.record_delivery(Money::MAX)] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Conflict);
    }
    assert_eq!(acme.record_delivery(money("0.2")), Ok(money("0.3")));
}

#[test]
fn the_address_is_charged_before_the_key_is_looked_up() {
    let rig = Rig::new(Policy::builder().ip_limit(1));
    let address = ip("203.0.113.7");
    let guess = rig.limiter.check(address, None, || None::<Account>);
    assert_eq!(wire(guess), "401");
    let no_lookup = || -> Option<Account> { panic!("the key was looked up") };
    assert_eq!(
        wire(rig.limiter.check(address, None, no_lookup)),
        "429 Limit=1 Remaining=0 Reset=60 DeniedBy=ip Retry-After=60"
    );
}

#[test]
fn a_refused_address_is_an_error_that_a_question_mark_passes_on() {
    let rig = Rig::new(Policy::builder().ip_limit(1));
    let handle = || -> Result<u16, Box<dyn std::error::Error + Send + Sync>> {
        let admitted = rig.limiter.admit_ip(ip("203.0.113.7"))?;
        Ok(admitted.charge(&rig.acme, None, 1).status())
    };
    assert_eq!(handle().unwrap(), 200);
    assert_eq!(
        handle().unwrap_err().to_string(),
        "refused by ip; retry in 60 s"
    );
}

#[test]
#[cfg(debug_assertions)]
fn a_debug_build_catches_the_handle_of_another_limiter() {
    let (own, other) = (Rig::default(), Rig::default());
    let (limiter, account) = (own.limiter.clone(), &other.acme);
    let ways: [&dyn Fn(); 3] = [
        &|| _ = limiter.check(None, None, || Some(account)),
        &|| _ = limiter.admit_ip(None).unwrap().charge(account, None, 1),
        &|| _ = limiter.decide(&ringlimit::Request::new(), || account),
    ];
    for way in ways {
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(way)).unwrap_err();
        let message = panic.downcast::<String>().unwrap();
        assert_eq!(*message, r#"the account "acme" belongs to another limiter"#);
    }
    assert_eq!(account.status().usage().used(), 0);
    assert!(limiter.check(None, None, || Some(&own.acme)).is_admitted());
}

#[test]
fn every_handle_of_a_name_shares_one_window() {
    let limiter = Rig::default().limiter;
    let names = || (0..2000).map(|number| format!("account {number}"));
    for remaining in [119, 118] {
        for name in names() {
            let decision = limiter.check(None, None, || Some(limiter.clone().account(&name)));
            assert_eq!(decision.remaining(), Some(remaining));
        }
    }
    for name in names() {
        assert_eq!(limiter.find_account(&name).unwrap().name(), name);
        assert!(limiter.find_account(&name.to_uppercase()).is_none());
        assert!(limiter.remove_account(&name) && !limiter.remove_account(&name));
    }
}

#[test]
fn the_handle_of_a_removed_account_is_unauthorized() {
    let rig = Rig::default();
    assert!(rig.request().is_admitted() && rig.limiter.remove_account("acme"));
    let successor = rig.limiter.account("acme");
    rig.acme.set_override(Some(5)).unwrap();
    assert_eq!(wire(rig.request()), "401");
    assert_eq!(wire(rig.charge(Some("cancel"), 1)), "401");
    assert_eq!(successor.status().usage().remaining(), 120);
}

#[test]
fn clearing_empties_the_windows_and_keeps_the_terms() {
    let rig = Rig::new(Policy::builder().strict(true));
    rig.acme.set_spend(money("10"));
    for _ in 0..3 {
        assert_eq!(rig.burst(Some("cancel"), 31), 30);
        assert_eq!(rig.burst(None, 300), 270);
        rig.acme.clear().unwrap();
    }
}

#[test]
fn each_of_many_actions_has_its_own_window() {
    let actions = || (1..=200).map(|limit| (format!("{limit} and a long common ending"), limit));
    let rig = Rig::new(Policy::builder().actions(actions()));
    rig.acme.set_override(Some(MAX_LIMIT)).unwrap();
    for (name, limit) in actions() {
        let spelling = format!("\t{} \r\n", name.to_uppercase());
        assert!(rig.charge(Some(&spelling), limit.into()).is_admitted());
    }
    for (name, limit) in actions() {
        let usage = rig.acme.action_usage(&name).unwrap();
        assert_eq!((usage.limit(), usage.used()), (limit.into(), limit.into()));
    }
    assert_eq!(rig.acme.action_usage("cancel"), None);
}

#[test]
fn a_swap_keeps_the_usage_of_an_action_only_while_it_stays_limited() {
    let strict = || Policy::builder().strict(true);
    let rig = Rig::new(strict().actions([("cancel", 3), ("export", 3)]));
    let bursts = || ["cancel", "export"].map(|action| rig.burst(Some(action), 10));
    assert_eq!(bursts(), [3, 3]);
    rig.swap(strict().actions([("other", 1), ("Export", 4)]));
    assert_eq!(bursts(), [10, 1]);
    rig.swap(strict().actions([("export", 4), ("cancel", 3)]));
    assert_eq!(bursts(), [3, 0]);
}

#[test]
fn a_swap_that_changes_what_is_fixed_is_refused_whole() {
    let (limiter, policy) = (Limiter::default(), Policy::builder().ip_limit(1));
    let swaps = [
        (policy.clone().strict(true), "strict"),
        (policy.ipv6_prefix(48), "ipv6_prefix"),
    ];
    for (policy, field) in swaps {
        let error = limiter.set_policy(policy.build().unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict);
        assert!(error.to_string().contains(field), "{error}");
        assert_eq!(limiter.policy(), Policy::default());
    }
}

#[test]
fn many_limiters_on_one_thread_keep_their_own_policies() {
    let rig = |limit| Rig::new(Policy::builder().actions([("cancel", limit)]));
    let rigs: Vec<_> = (0..10).map(rig).collect();
    for round in 0..10 {
        for (limit, rig) in rigs.iter().enumerate() {
            assert_eq!(rig.charge(Some("cancel"), 1).is_admitted(), round < limit);
        }
    }
}

#[test]
#[cfg(debug_assertions)]
fn a_handle_of_another_limiter_is_caught_in_a_debug_build() {
    let (limiter, foreign) = (Rig::default().limiter, Rig::default().acme);
    let calls: [&dyn Fn(); 3] = [
        &|| _ = limiter.check(None, None, || Some(&foreign)),
        &|| _ = limiter.admit_ip(None).unwrap().charge(&foreign, None, 1),
        &|| _ = limiter.decide(&ringlimit::Request::new(), || &foreign),
    ];
    for call in calls {
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).unwrap_err();
        let message = panic.downcast::<String>().unwrap();
        assert!(message.contains("belongs to another limiter"), "{message}");
    }
}
