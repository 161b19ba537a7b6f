//! A seeded fleet on a bad network. The nodes' rules and the store's scripts are those that ship;
//! the tests play the batch senders, the clocks and the clients.

mod audit;
mod fleet;
#[allow(unreachable_pub, reason = "other crates include it too")]
#[path = "../../../../tests/redis/servers.rs"]
mod servers;

use super::{Local, accounts::Changes, copies::MOST_OF_CLIENTS};
use crate::{
    Policy,
    decide::Known,
    redis::{
        counters::Reason,
        counting::{
            answer::StepAnswer,
            question::{Question, Subject},
            reading::Reading,
            reply::{Reply, Rest},
            rules::StorePolicy,
        },
        names::Names,
    },
    store::KeyId,
};
use audit::Counting;
use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_simulated_fleet_keeps_its_promises() {
    let seen = simulate(Counting::Rolling(10), 6).await;
    // Without these the runs would show nothing.
    assert!(
        seen.local > 3000 && seen.refused > 1000 && seen.stops > 5 && seen.repeats > 100,
        "{seen:?}"
    );
    assert!(
        seen.most_over > fleet::TOKENS / 20 && seen.refused_from_memory > 1000,
        "{seen:?}"
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_simulated_fleet_keeps_them_in_a_bucket() {
    let seen = simulate(Counting::Bucket(150), 5).await;
    assert!(
        seen.local > 1000 && seen.refused > 300 && seen.most_over > 0,
        "{seen:?}"
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_simulated_fleet_keeps_them_across_midnight() {
    let seen = simulate(Counting::Daily, 3).await;
    assert!(
        seen.local > 1000 && seen.refused > 300 && seen.most_over > 0,
        "{seen:?}"
    );
}

async fn simulate(counting: Counting, seeds: u64) -> audit::Seen {
    let redis = servers::Redis::single();
    let (mut broken, mut seen) = (BTreeMap::new(), audit::Seen::default());
    for seed in 0..seeds {
        for (promise, example) in fleet::run(&redis.url(), seed, counting, &mut seen).await {
            broken
                .entry(promise)
                .or_insert(format!("seed {seed}: {example}"));
        }
    }
    assert!(broken.is_empty(), "broken: {broken:#?}");
    seen
}

#[test]
fn a_flood_neither_grows_a_node_nor_crowds_out_those_it_knows() {
    let local = Local::new(Names::new("test".into()).unwrap(), false);
    let rules = Arc::new(StorePolicy::new(Policy::default(), false));
    local.hear(
        &Changes {
            time: 0,
            count: 0,
            accounts: None,
        },
        0..0,
    );
    let empty = || Reading::empty(0);
    let address = |number| {
        rules
            .of_address(Ipv4Addr::from_bits(number).into())
            .unwrap()
    };
    let (acme, windows) = (Known::named("acme"), [rules.account.charge(1)]);
    let of_acme = Question {
        subject: Some(Subject::Named(&acme)),
        windows: &windows,
        ..Question::new(&rules)
    };
    let rest = Rest {
        account: "acme".into(),
        granted: Some(of_acme.sources(&Default::default(), 0).granted()),
        readings: [empty()].into_iter().collect(),
        ..Rest::default()
    };
    let reply = Reply {
        passed: true,
        address: Some(empty()),
        rest: Some(rest),
    };
    local.learn(
        local.asking(0),
        Question {
            address: Some(&address(0)),
            ..of_acme
        },
        &reply,
        0,
    );
    // The whole share of 20,000, which a second copy of the window would have again.
    assert!((0..1000).all(|_| local.charge_address(&address(0), 0).is_ok()));

    for number in 1..3 * MOST_OF_CLIENTS as u32 {
        let (key, address) = (KeyId([number as u8; 32]), address(number));
        let subject = Some(Subject::Key(&key));
        let guess = Question {
            address: Some(&address),
            subject,
            ..of_acme
        };
        local.learn(
            local.asking(0),
            guess,
            &Reply {
                passed: true,
                address: Some(empty()),
                rest: None,
            },
            0,
        );
        assert_eq!(
            local.charge(&guess, 0, &mut StepAnswer::default()).err(),
            Some(Reason::NewAccount)
        );
    }
    assert!(local.copies.len() <= MOST_OF_CLIENTS + 1);
    assert!(
        local
            .charge(&of_acme, 0, &mut StepAnswer::default())
            .is_ok()
    );
    assert_eq!(
        local.charge_address(&address(0), 0).err(),
        Some(Reason::ShareSpent)
    );
}

#[test]
fn threads_that_race_admit_exactly_one_share() {
    let local = Local::new(Names::new("test".into()).unwrap(), false);
    let rules = Arc::new(StorePolicy::new(Policy::default(), false));
    local.hear(
        &Changes {
            time: 0,
            count: 0,
            accounts: None,
        },
        0..0,
    );
    let charge = rules.of_address(Ipv4Addr::LOCALHOST.into()).unwrap();
    let question = Question {
        address: Some(&charge),
        ..Question::new(&rules)
    };
    let reply = Reply {
        passed: true,
        address: Some(Reading::empty(0)),
        rest: None,
    };
    local.learn(local.asking(0), question, &reply, 0);
    let window = local.find_window(&charge, "").unwrap();
    let (admitted, sent) = std::thread::scope(|scope| {
        let race = || {
            (0..1000)
                .filter(|_| local.charge_address(&charge, 0).is_ok())
                .count()
        };
        let threads = [(); 4].map(|()| scope.spawn(race));
        // Batches that are never confirmed free nothing, and together hold each charge once.
        let take = || {
            window
                .take_unsent()
                .into_iter()
                .flat_map(|it| it.changes)
                .map(|it| it.1)
                .sum::<i64>()
        };
        let early: i64 = (0..200).map(|_| take()).sum();
        let admitted: usize = threads.into_iter().map(|it| it.join().unwrap()).sum();
        (admitted, early + take())
    });
    assert_eq!((admitted, sent), (1000, 1000));
}
