//! loom models of the shipped code, with a 2-second window, a ring of 3 and lines of 2 slots.
//!
//! A model names what each thread does and what is read afterwards. It then states the whole
//! set of outcomes, so both a forbidden outcome and a missing one fail it.

mod account;
mod action;
mod table;
mod window;

use crate::{Clock, Decision, Limiter, Policy, Usage};
use std::{
    cell::Cell,
    collections::BTreeSet,
    fmt::Debug,
    sync::{Arc, Mutex},
    time::Duration,
};

/// How often threads are interrupted in one run, unless `LOOM_MAX_PREEMPTIONS` is set.
const PREEMPTIONS: usize = 2;

type Step<State, Seen> = fn(&State) -> Seen;
/// What the steps saw: thread after thread, and then the steps that follow the race.
type Outcomes<Seen> = BTreeSet<Vec<Seen>>;

#[derive(Clone)]
struct Race<State, Seen> {
    setup: fn() -> State,
    threads: Vec<Vec<Step<State, Seen>>>,
    then: Vec<Step<State, Seen>>,
}

fn collect<Seen: Ord + Send + 'static>(
    run: impl Fn() -> Vec<Seen> + Send + Sync + 'static,
) -> Outcomes<Seen> {
    let outcomes = Arc::new(Mutex::new(Outcomes::new()));
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(PREEMPTIONS);
    let sink = outcomes.clone();
    model.check(move || {
        let outcome = run();
        sink.lock().unwrap().insert(outcome);
    });
    std::mem::take(&mut outcomes.lock().unwrap())
}

/// Every order of whole steps, each as a list of thread numbers.
fn orders(steps_left: &[usize]) -> Vec<Vec<usize>> {
    let starting_with = |thread: usize| {
        let mut left = steps_left.to_vec();
        left[thread] -= 1;
        orders(&left)
            .into_iter()
            .map(move |rest| [vec![thread], rest].concat())
    };
    let all: Vec<_> = (0..steps_left.len())
        .filter(|&thread| steps_left[thread] > 0)
        .flat_map(starting_with)
        .collect();
    if all.is_empty() { vec![vec![]] } else { all }
}

impl<State: Send + Sync + 'static, Seen: Clone + Debug + Ord + Send + 'static> Race<State, Seen> {
    fn outcomes(&self) -> Outcomes<Seen> {
        let (setup, threads, then) = (self.setup, self.threads.clone(), self.then.clone());
        collect(move || {
            let state = Arc::new(setup());
            let run = |steps: &Vec<Step<State, Seen>>| {
                let (state, steps) = (state.clone(), steps.clone());
                move || steps.iter().map(|step| step(&state)).collect::<Vec<_>>()
            };
            let others: Vec<_> = threads[1..]
                .iter()
                .map(|steps| loom::thread::spawn(run(steps)))
                .collect();
            let mut seen = run(&threads[0])();
            seen.extend(others.into_iter().flat_map(|thread| thread.join().unwrap()));
            seen.extend(run(&then)());
            seen
        })
    }

    /// The outcomes if no step is ever interrupted.
    fn serial_outcomes(&self) -> Outcomes<Seen> {
        let run_in = |order: Vec<usize>| {
            let (setup, threads, then) = (self.setup, self.threads.clone(), self.then.clone());
            collect(move || {
                let (state, mut seen) = (setup(), vec![Vec::new(); threads.len()]);
                for &thread in &order {
                    let step = threads[thread][seen[thread].len()];
                    seen[thread].push(step(&state));
                }
                seen.into_iter()
                    .flatten()
                    .chain(then.iter().map(|step| step(&state)))
                    .collect()
            })
        };
        orders(&self.threads.iter().map(Vec::len).collect::<Vec<_>>())
            .into_iter()
            .flat_map(run_in)
            .collect()
    }

    /// The race has exactly the outcomes of its steps run one at a time, and each holds to the
    /// invariant. What steps do one at a time is checked against the reference model elsewhere.
    fn assert_atomic(&self, invariant: fn(&[Seen]) -> bool) {
        let outcomes = self.outcomes();

        for outcome in &outcomes {
            assert!(invariant(outcome), "the invariant fails in {outcome:?}");
        }
        assert_eq!(outcomes, self.serial_outcomes());
        assert!(outcomes.len() > 1, "the threads do not race: {outcomes:?}");
    }

    fn assert_outcomes<const N: usize>(&self, expected: &[[Seen; N]]) {
        assert_eq!(
            self.outcomes(),
            expected.iter().map(|outcome| outcome.to_vec()).collect()
        );
    }
}

loom::thread_local! {
    static READING: Cell<u64> = Cell::new(0);
}

/// Each thread reads the second that it was last given, as cores that disagree would.
struct ThreadClock;

impl Clock for ThreadClock {
    fn now(&self) -> Duration {
        Duration::from_secs(READING.with(Cell::get))
    }
}

fn at(second: u64) {
    READING.with(|reading| reading.set(second));
}

fn limiter(policy: Policy, ceiling: usize) -> Limiter {
    Limiter::builder()
        .policy(policy)
        .max_addresses(ceiling)
        .clock(ThreadClock)
        .build()
        .unwrap()
}

/// What a step at the public API saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Saw {
    Admitted { remaining: u32 },
    Denied(crate::Layer),
    Unauthorized,
    Used(u32),
    Count(u64),
    Done,
}

impl From<Decision> for Saw {
    fn from(decision: Decision) -> Saw {
        match (decision.denied_by(), decision.remaining()) {
            (Some(layer), _) => Saw::Denied(layer),
            (None, Some(remaining)) => Saw::Admitted { remaining },
            (None, None) => Saw::Unauthorized,
        }
    }
}

impl From<Usage> for Saw {
    fn from(usage: Usage) -> Saw {
        Saw::Used(usage.used())
    }
}

fn admitted(seen: &[Saw]) -> u32 {
    seen.iter()
        .filter(|saw| matches!(saw, Saw::Admitted { .. }))
        .count() as u32
}
