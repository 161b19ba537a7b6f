//! Redis decides as the limiter in the process does.

use crate::{by_name, entry, money, node, on_both, patient, remaining, servers::Redis};
use ringlimit::{
    Caller, Decision, Limiter, MAX_LIMIT, ManualClock, Money, Policy, Request,
    store::{EntryKind, LedgerEntry},
};
use std::{net::IpAddr, time::Duration};

on_both!(
    decides_as_the_limiter_does,
    three_nodes_racing_admit_exactly_the_limits,
    a_change_holds_on_every_node_from_the_next_request,
);

/// A fixed sequence of choices.
struct Dice(u64);

impl Dice {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        choices[(self.0 >> 33) as usize % choices.len()].clone()
    }

    fn policy(&mut self, strict: bool) -> Policy {
        let actions = [("cancel", self.pick(&[0, 3, 9])), ("a}%", 4)];
        let tiers = [("0", 12), ("10", 25), ("90071992.54740993", 60)];
        let policy = Policy::builder()
            .strict(strict)
            .ip_limit(self.pick(&[20, 200]))
            .tiers(tiers.map(|(minimum, limit)| (money(minimum), limit)))
            .actions(actions.into_iter().skip(self.pick(&[0, 0, 1, 2])));
        policy.build().unwrap()
    }
}

async fn decides_as_the_limiter_does(redis: Redis) {
    for strict in [false, true] {
        compare(&redis, strict).await;
    }
}

async fn compare(redis: &Redis, strict: bool) {
    let (mut dice, clock) = (Dice(strict.into()), ManualClock::new());
    let policy = dice.policy(strict);
    let limiter = Limiter::builder()
        .policy(policy.clone())
        .clock(clock.clone());
    let limiter = limiter.build().unwrap();
    let store = patient(&redis.url()).policy(policy).clock(clock.clone());
    let store = store
        .prefix(&format!("strict-{strict}"))
        .connect()
        .await
        .unwrap();
    let names = ["a", "a}:window"];
    for name in names {
        store.add_key(name, name).await.unwrap();
    }
    let mut refusals = std::collections::HashSet::new();
    for step in 0..2500 {
        clock.advance(Duration::from_millis(
            dice.pick(&[0, 0, 0, 0, 0, 300, 1000, 4000]),
        ));
        let name = dice.pick(&names);
        let account = limiter.account(name);
        match dice.pick(&std::array::from_fn::<_, 40, _>(|choice| choice)) {
            0 => {
                let policy = dice.policy(strict);
                limiter.set_policy(policy.clone()).unwrap();
                store.set_policy(policy).unwrap();
            }
            1 => {
                let custom = dice.pick(&[None, None, None, Some(0), Some(5), Some(90)]);
                account.set_override(custom).unwrap();
                assert_eq!(store.set_override(name, custom).await, Ok(account.status()));
            }
            2..=5 => {
                let amounts = ["0", "0.00000001", "9.99999999", "90071992.54740992"];
                let amount = money(dice.pick(&amounts));
                let kind = dice.pick(&[EntryKind::Delivery, EntryKind::Refund, EntryKind::Total]);
                let expected = match kind {
                    EntryKind::Delivery => account.record_delivery(amount).map(drop),
                    EntryKind::Refund => account.record_refund(amount).map(drop),
                    _ => {
                        account.set_spend(amount);
                        Ok(())
                    }
                };
                let entry = LedgerEntry::new(&step.to_string(), kind, amount).unwrap();
                let expected = expected.map(|()| account.status()).map_err(Into::into);
                assert_eq!(store.record(name, &entry).await, expected, "step {step}");
            }
            _ => {
                let address =
                    dice.pick(&["10.0.0.1", "::ffff:10.0.0.1", "2001:db8::1", "2001:db8::2"]);
                let address: IpAddr = address.parse().unwrap();
                let request = Request::new().address(address);
                let report = store.decide(&request, Caller::anonymous()).await;
                let decision = report.unwrap().decision();
                assert_eq!(decision, limiter.check_ip(address), "step {step}");
                let action = dice.pick(&[None, Some(" Cancel"), Some("a}%"), Some("other")]);
                let cost = dice.pick(&[1, 1, 1, 1, 2, 7, u64::MAX]);
                let request = Request::new().action(action).cost(cost);
                let expected = limiter.decide(&request, || &account).decision();
                let report = store
                    .decide(&request, Caller::stored_key(name))
                    .await
                    .unwrap();
                let status = store.status(name).await.unwrap();
                let got = (report.decision(), status, report.account());
                assert_eq!(got, (expected, account.status(), Some(name)), "step {step}");
                refusals.extend([decision, expected].iter().filter_map(Decision::denied_by));
            }
        }
    }
    assert_eq!(refusals.len(), 3, "every layer refused something");
}

async fn three_nodes_racing_admit_exactly_the_limits(redis: Redis) {
    let nodes = [node(&redis).await, node(&redis).await, node(&redis).await];
    for (action, limit) in [(Some("cancel"), 30), (None, 90)] {
        let mut requests = tokio::task::JoinSet::new();
        for store in nodes.clone().into_iter().cycle().take(600) {
            requests.spawn(async move { by_name(&store, Caller::named("acme"), action).await });
        }
        let decisions = requests.join_all().await.into_iter().map(Result::unwrap);
        assert_eq!(decisions.filter(Decision::is_admitted).count(), limit);
    }
}

async fn a_change_holds_on_every_node_from_the_next_request(redis: Redis) {
    let (admin, other) = (node(&redis).await, node(&redis).await);
    assert_eq!(remaining(&other, "key").await, None);
    let id = admin.add_key("acme", "key").await.unwrap();
    assert_eq!(remaining(&other, "key").await, Some(119));
    let delivery = entry("a", EntryKind::Delivery, "10");
    admin.record("acme", &delivery).await.unwrap();
    assert_eq!(remaining(&other, "key").await, Some(298));
    assert_eq!(other.find_key("key").await.unwrap().unwrap(), "acme");
    admin.revoke_key(id).await.unwrap();
    assert_eq!(remaining(&other, "key").await, None);
    assert_eq!(other.find_key("key").await.unwrap(), None);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_the_host_brings_holds_for_its_request_only() {
    let redis = Redis::single();
    let (store, acme) = (node(&redis).await, || Caller::named("acme"));
    let limit = async |account| by_name(&store, account, None).await.map(|it| it.limit());
    assert_eq!(limit(acme().with_spend(Money::MAX)).await, Ok(Some(2400)));
    assert_eq!(limit(acme()).await, Ok(Some(120)));
    store.set_override("acme", Some(7)).await.unwrap();
    assert_eq!(limit(acme()).await, Ok(Some(7)));
    assert_eq!(limit(acme().with_override(None)).await, Ok(Some(120)));
    assert_eq!(limit(acme().with_override(Some(0))).await, Ok(Some(0)));
    assert_eq!(
        limit(acme().with_override(Some(u32::MAX))).await,
        Ok(Some(MAX_LIMIT.into()))
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nodes_that_swapped_differently_share_one_action_window() {
    let redis = Redis::single();
    let (swapped, other) = (node(&redis).await, node(&redis).await);
    let admitted = async |store, requests| {
        let mut admitted = 0;
        for _ in 0..requests {
            let decision = by_name(store, Caller::named("acme"), Some("cancel")).await;
            admitted += u32::from(decision.unwrap().is_admitted());
        }
        admitted
    };
    assert_eq!(admitted(&other, 31).await, 30);
    let without = Policy::builder().actions([("other", 1)]).build().unwrap();
    swapped.set_policy(without).unwrap();
    swapped.set_policy(Policy::default()).unwrap();
    assert_eq!(admitted(&swapped, 10).await, 10);
    assert_eq!(admitted(&other, 30).await, 20);
    assert_eq!(admitted(&swapped, 1).await, 0);
}
