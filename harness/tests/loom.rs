//! Synthetic traffic under loom: records of one second race on 2 or 3 threads, and the reference
//! model must explain the result of every schedule that loom tries.
//!
//! ```text
//! .ci/run loom
//! ```

#![cfg(ringlimit_loom)]

#[path = "../../engine/tests/model/mod.rs"]
mod model;

use model::{
    Engine, Model, WINDOW,
    op::{Answer, Caller, Op, Request, Rules, Seen, Usage},
};
use ringlimit::Policy;
use ringlimit_harness::{
    generate::SmallTrace,
    record::{self, Event},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

/// Room for each address and for each thread's claim, so that nothing is evicted.
const CEILING: usize = 6;
/// For one race. First sights of addresses have far more, and are left to the engine's models.
const MOST_SCHEDULES: usize = 1000;
const ACCOUNT: &str = "a0";

/// A generated trace as the model's operations. Keys are the host's affair, so they are resolved.
struct Trace {
    rules: Rules,
    ops: Vec<Op>,
    addresses: BTreeSet<IpAddr>,
}

impl Trace {
    fn generate(shape: SmallTrace, seed: u64) -> Trace {
        let (policy, records) = shape.generate(seed);
        let addresses =
            BTreeSet::from_iter(records.iter().filter_map(|record| match &record.event {
                Event::Request(request) => request.ip,
                Event::Op(_) => None,
            }));
        let (mut ops, mut keys, mut second) = (Vec::new(), BTreeMap::new(), 0);
        for record in records {
            if record.t.as_secs() > second {
                ops.push(Op::Advance(Duration::from_secs(
                    record.t.as_secs() - second,
                )));
                second = record.t.as_secs();
            }
            match record.event {
                Event::Request(request) => {
                    let op = Op::Request(Request {
                        address: request.ip,
                        caller: match request.caller {
                            record::Caller::Anonymous => Caller::Anonymous,
                            record::Caller::Account(name) => Caller::Account(name),
                            record::Caller::Key(key) => (keys.get(&key).cloned())
                                .map_or(Caller::UnknownKey, Caller::Account),
                        },
                        action: request.action,
                        cost: request.cost,
                    });
                    ops.extend(vec![op; request.repeat as usize]);
                }
                Event::Op(op) => match op {
                    record::Op::Key { key, account } => drop(keys.insert(key, account)),
                    record::Op::Revoke { key } => drop(keys.remove(&key)),
                    record::Op::Spend { account, amount } => {
                        ops.push(Op::Deliver(account, amount.units()));
                    }
                    record::Op::Refund { account, amount } => {
                        ops.push(Op::Refund(account, amount.units()));
                    }
                    record::Op::Override { account, rpm, .. } => {
                        ops.push(Op::Override(account, rpm))
                    }
                    record::Op::Policy(next) => ops.push(Op::SwapPolicy(rules(&next, &addresses))),
                    other => unreachable!("a small trace has no {other:?}"),
                },
            }
        }
        Trace {
            rules: rules(&policy, &addresses),
            ops,
            addresses,
        }
    }

    /// The runs of `threads` operations in one second. A request keeps the limit that it read
    /// while others overtake it, which the model cannot follow, so only one races a change.
    fn races(&self, threads: usize) -> Vec<Range<usize>> {
        let (mut races, mut start) = (Vec::new(), 0);
        while let Some(ops) = self.ops.get(start..start + threads) {
            let requests = ops.iter().filter(|op| matches!(op, Op::Request(_))).count();
            let has_tick = ops.iter().any(|op| matches!(op, Op::Advance(_)));
            if !has_tick && (requests == threads || requests <= 1) {
                races.push(start..start + threads);
                start += threads;
            } else {
                start += 1;
            }
        }
        races
    }

    /// Shows what a race has left in each window and when that expires, with a few more records.
    fn aftermath(&self, race: &Range<usize>) -> Vec<Op> {
        let mut looks = Vec::from_iter(self.addresses.iter().copied().map(Op::LookAtAddress));
        looks.extend([Op::LookAtAccount(ACCOUNT.into()), Op::CountAddresses]);
        let tick = [Op::Advance(Duration::from_secs(1))];
        let next = &self.ops[race.end..self.ops.len().min(race.end + 2)];
        [&looks, &tick[..], next, &tick, &looks].concat()
    }
}

fn rules(policy: &Policy, addresses: &BTreeSet<IpAddr>) -> Rules {
    let exempt = addresses.iter().filter(|&&at| policy.client(at).is_none());
    Rules {
        strict: policy.is_strict(),
        ip_limit: policy.ip_limit(),
        ipv6_prefix: policy.ipv6_prefix(),
        exempt: Vec::from_iter(exempt.map(|at| (at.to_canonical(), 32))),
        tiers: Vec::from_iter(policy.tiers().map(|(spend, rpm)| (spend.units(), rpm))),
        actions: Vec::from_iter(policy.actions().map(|(name, rpm)| (name.into(), rpm))),
    }
}

/// A window that can gain no room gives its period as its reset. That is still a minute in the
/// engine, whose windows are shortened for loom, and [`WINDOW`] in the model.
fn apply(engine: &mut Engine, op: &Op) -> Seen {
    let shorten = |usage: &mut Usage| {
        if usage.reset == 60 {
            usage.reset = WINDOW;
        }
    };
    let mut seen = engine.apply(op);
    match &mut seen {
        Seen::Answer(answer) => {
            let reset = answer.headers.get_mut("X-RateLimit-Reset");
            if let Some(reset) = reset.filter(|it| *it == "60") {
                *reset = WINDOW.to_string();
            }
        }
        Seen::Usage(usage) => usage.iter_mut().for_each(shorten),
        Seen::Account { usage, actions, .. } => {
            actions.values_mut().chain([usage]).for_each(shorten);
        }
        Seen::Done | Seen::Refused | Seen::Total(_) => {}
    }
    seen
}

/// One indivisible part of a racing operation, with what it must show.
#[derive(Clone, Copy)]
enum Step<'a> {
    Whole(&'a Op, &'a Seen),
    PassIp(&'a Request),
    AfterIp(&'a Request, &'a Seen),
}

fn steps<'a>(ops: &'a [Op], seen: &'a [Seen]) -> Vec<Step<'a>> {
    // A charge that is about to be given back may refuse another request.
    let gives_back = |(op, seen): (&Op, &Seen)| {
        matches!(op, Op::Request(request) if request.action.is_some())
            && seen.is_denied_by("api_requests_per_minute")
    };
    let is_excused =
        |own: &Seen| own.is_denied_by("action") && ops.iter().zip(seen).any(gives_back);
    let split = |(op, seen): (&'a Op, &'a Seen)| match op {
        Op::Request(request) if is_excused(seen) => vec![Step::PassIp(request)],
        Op::Request(request) if request.caller != Caller::Anonymous && !seen.is_denied_by("ip") => {
            vec![Step::PassIp(request), Step::AfterIp(request, seen)]
        }
        _ => vec![Step::Whole(op, seen)],
    };
    ops.iter().zip(seen).flat_map(split).collect()
}

/// Whether the steps in some order, and then the aftermath, show in the model what was seen.
fn explains(model: &Model, steps: &[Step], aftermath: &[Op], seen: &[Seen]) -> bool {
    if steps.is_empty() {
        let mut model = model.clone();
        return (aftermath.iter().zip(seen)).all(|(op, seen)| model.apply(op) == *seen);
    }
    (0..steps.len()).any(|first| {
        let (mut model, mut rest) = (model.clone(), steps.to_vec());
        let agrees = match rest.swap_remove(first) {
            Step::Whole(op, seen) => model.apply(op) == *seen,
            Step::PassIp(request) => model.ip_step(request).status == 200,
            Step::AfterIp(request, seen) => {
                Seen::Answer(model.after_ip(request, Answer::bare(200))) == *seen
            }
        };
        agrees && explains(&model, &rest, aftermath, seen)
    })
}

/// Runs the schedules of one race that have up to two preemptions. Returns the distinct results,
/// and the count of schedules.
fn explore(trace: &Trace, race: &Range<usize>) -> (BTreeSet<Vec<Seen>>, usize) {
    let (rules, before) = (trace.rules.clone(), trace.ops[..race.start].to_vec());
    let (racing, aftermath) = (trace.ops[race.clone()].to_vec(), trace.aftermath(race));
    let mut model = Model::new(rules.clone(), WINDOW);
    let expected_before = Vec::from_iter(before.iter().map(|op| model.apply(op)));

    let tally = Arc::new(Mutex::new((BTreeSet::new(), 0)));
    let results = tally.clone();
    let mut loom = loom::model::Builder::new();
    loom.preemption_bound.get_or_insert(2);
    loom.max_branches = 100_000;
    // loom applies its limit only at a checkpoint.
    (loom.max_permutations, loom.checkpoint_interval) = (Some(MOST_SCHEDULES + 1), 1);
    loom.check(move || {
        let mut engine = Engine::new(&rules, CEILING);
        engine.account(ACCOUNT);
        for (op, expected) in before.iter().zip(&expected_before) {
            assert_eq!(apply(&mut engine, op), *expected, "{op:?}");
        }
        let threads = Vec::from_iter(racing[1..].iter().cloned().map(|op| {
            let mut engine = engine.clone();
            loom::thread::spawn(move || apply(&mut engine, &op))
        }));
        let mut seen = vec![apply(&mut engine, &racing[0])];
        seen.extend(threads.into_iter().map(|thread| thread.join().unwrap()));
        loom::stop_exploring();
        seen.extend(aftermath.iter().map(|op| apply(&mut engine, op)));

        let (known, schedules) = &mut *results.lock().unwrap();
        *schedules += 1;
        if !known.contains(&seen) {
            let (raced, after) = seen.split_at(racing.len());
            assert!(
                explains(&model, &steps(&racing, raced), &aftermath, after),
                "from {model:?}\nno order of {racing:?}\ngives {raced:?}\nand then {after:?}"
            );
            known.insert(seen);
        }
    });
    std::mem::take(&mut *tally.lock().unwrap())
}

fn check(threads: usize, shapes: [(SmallTrace, u64); 2]) {
    let (mut races, mut cut_short, mut schedules) = (0, 0, 0);
    // The layers that refused a request under some schedules and not under others.
    let mut contested = BTreeSet::new();
    for (shape, seeds) in shapes {
        for trace in (0..seeds).map(|seed| Trace::generate(shape, seed)) {
            for race in trace.races(threads) {
                let (results, count) = explore(&trace, &race);
                races += 1;
                cut_short += usize::from(count == MOST_SCHEDULES);
                schedules += count;
                let is_contested = |layer: &&str| {
                    let refuses =
                        |thread| move |seen: &&Vec<Seen>| Seen::is_denied_by(&seen[thread], layer);
                    let mut refusals =
                        (0..threads).map(|thread| results.iter().filter(refuses(thread)).count());
                    refusals.any(|count| (1..results.len()).contains(&count))
                };
                contested.extend(LAYERS.into_iter().filter(is_contested));
            }
        }
    }
    println!("{threads} threads: {races} races, {cut_short} cut short, {schedules} schedules");
    assert_eq!(contested, LAYERS.into());
}

const LAYERS: [&str; 3] = ["ip", "api_requests_per_minute", "action"];

/// Long enough for windows to expire and their rings to turn.
const ALL_LAYERS: SmallTrace = SmallTrace {
    addresses: 3,
    accounts: 1,
    seconds: 3 * WINDOW,
    events: 16,
    max_limit: 4,
    operations: true,
};

/// These races have far fewer schedules, so there can be enough of them to meet give-backs.
const NO_ADDRESSES: SmallTrace = SmallTrace {
    addresses: 0,
    ..ALL_LAYERS
};

#[test]
fn two_threads_of_synthetic_traffic_match_the_model() {
    check(2, [(ALL_LAYERS, 10), (NO_ADDRESSES, 40)]);
}

#[test]
fn three_threads_of_synthetic_traffic_match_the_model() {
    check(3, [(ALL_LAYERS, 14), (NO_ADDRESSES, 40)]);
}
