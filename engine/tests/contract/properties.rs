//! Properties of seeded random traffic. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.

use crate::{
    model::{op::Rules, script::Script},
    rig::{Rig, ip},
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use ringlimit::{Decision, Layer, MAX_LIMIT, Money, Policy};
use std::time::Duration;

pub fn seeded(cases: u32) -> ProptestConfig {
    // The macro lets the environment override these.
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 5_000,
        ..ProptestConfig::default()
    }
}

/// A limiter in which only one layer has a limit within reach.
struct OneLayer {
    rig: Rig,
    layer: Layer,
}

#[derive(Clone, Copy, Debug)]
struct Visit {
    millis: u64,
    cost: u64,
}

#[derive(Clone, Debug)]
struct Traffic {
    layer: Layer,
    limit: u32,
    visits: Vec<Visit>,
}

impl Traffic {
    fn limiter(&self, strict: bool) -> OneLayer {
        let limit = |layer| match self.layer {
            limited if limited == layer => self.limit,
            _ => MAX_LIMIT,
        };
        let policy = Policy::builder()
            .strict(strict)
            .ip_limit(limit(Layer::Ip))
            .tiers([(Money::ZERO, limit(Layer::Account))])
            .actions([("cancel", limit(Layer::Action))]);
        OneLayer {
            rig: Rig::new(policy),
            layer: self.layer,
        }
    }

    /// The most that any `millis` hold, of what is admitted.
    fn busiest(&self, strict: bool, millis: u64) -> u64 {
        let (limiter, mut log) = (self.limiter(strict), self.visits.clone());
        log.retain(|&visit| limiter.decide(visit).is_admitted());
        let spans = (1..=log.len()).map(|end| within(&log[..end], millis));
        spans.max().unwrap_or(0)
    }

    /// Whether a client is ever refused who keeps within the limit in every `millis`.
    fn refuses_a_client_who_paces_by(&self, strict: bool, millis: u64) -> bool {
        let (limiter, mut log) = (self.limiter(strict), Vec::new());
        self.visits.iter().any(|&visit| {
            log.push(visit);
            if within(&log, millis) > self.limit.into() {
                log.pop();
                return false;
            }
            !limiter.decide(visit).is_admitted()
        })
    }
}

impl OneLayer {
    fn decide(&self, Visit { millis, cost }: Visit) -> Decision {
        self.rig.clock.set(Duration::from_millis(millis));
        match self.layer {
            Layer::Ip => self.rig.limiter.check_ip(ip("203.0.113.7")),
            Layer::Account => self.rig.charge(None, cost),
            _ => self.rig.charge(Some("cancel"), cost),
        }
    }
}

/// The cost of the visits in the `millis` that end with the last.
fn within(log: &[Visit], millis: u64) -> u64 {
    let end = log.last().map_or(0, |last| last.millis);
    let recent = log.iter().rev();
    let recent = recent.take_while(|visit| end - visit.millis < millis);
    recent.map(|visit| visit.cost).sum()
}

fn traffic() -> impl Strategy<Value = Traffic> {
    let layer = prop::sample::select(&[Layer::Ip, Layer::Account, Layer::Action][..]);
    let gap = prop_oneof![
        4 => Just(0),
        6 => 0..1_500_u64,
        2 => 0..20_000_u64,
        1 => 57_000..61_000_u64,
    ];
    (layer, 3..12_u32, vec((gap, 1..=3_u64), 1..120)).prop_map(|(layer, limit, gaps)| {
        let mut millis = 0;
        let visit = |(gap, cost)| {
            millis += gap;
            let cost = if layer == Layer::Ip { 1 } else { cost };
            Visit { millis, cost }
        };
        Traffic {
            layer,
            limit,
            visits: gaps.into_iter().map(visit).collect(),
        }
    })
}

fn script() -> impl Strategy<Value = Script> {
    // Shrinking drops whole scenes.
    let scene = any::<u128>().no_shrink().prop_map(u128::to_le_bytes);
    vec(scene, 1..200).prop_map(|scenes: Vec<[u8; Script::SCENE_BYTES]>| {
        Script::from_bytes(scenes.as_flattened())
    })
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_engine_equals_the_model(script in script()) {
        script.run();
    }

    #[test]
    fn no_59_seconds_hold_more_than_the_limit(traffic in traffic()) {
        prop_assert!(traffic.busiest(false, 59_000) <= traffic.limit.into());
    }

    #[test]
    fn in_strict_mode_no_60_seconds_hold_more_than_the_limit(traffic in traffic()) {
        prop_assert!(traffic.busiest(true, 60_000) <= traffic.limit.into());
    }

    #[test]
    fn a_client_within_its_limit_in_every_60_seconds_is_never_refused(traffic in traffic()) {
        prop_assert!(!traffic.refuses_a_client_who_paces_by(false, 60_000));
    }

    #[test]
    fn in_strict_mode_a_slot_frees_at_most_a_second_late(traffic in traffic()) {
        prop_assert!(!traffic.refuses_a_client_who_paces_by(true, 61_000));
    }

    #[test]
    fn a_retry_fits_after_retry_after_and_not_a_second_sooner(
        traffic in traffic(),
        strict: bool,
    ) {
        let (limiter, mut waited) = (traffic.limiter(strict), 0);
        for &visit in &traffic.visits {
            let after = |waited| limiter.decide(Visit { millis: visit.millis + waited, ..visit });
            let first = after(waited);
            if !first.is_admitted() {
                prop_assert_eq!(first.denied_by(), Some(traffic.layer));
                waited += 1000 * first.retry_after().unwrap();
                prop_assert_eq!(after(waited - 1000).retry_after(), Some(1));
                prop_assert!(after(waited).is_admitted());
            }
        }
    }
}

#[test]
fn the_built_in_policy_is_the_documented_one() {
    assert_eq!(Policy::default(), Rules::default().policy());
}
