//! Runs steps on several threads under every schedule, and collects what they saw.

use crate::sync::preempt::{alone, limit_stale_reads};
use std::{
    cell::Cell,
    collections::BTreeSet,
    fmt::Debug,
    sync::{Arc, Mutex},
};

/// How often threads are interrupted in one run, unless `LOOM_MAX_PREEMPTIONS` is set, and how many
/// overwritten values each may read.
pub(super) type Pass = (usize, usize);

thread_local! {
    static PASSES: Cell<&'static [Pass]> = const { Cell::new(&[(2, usize::MAX)]) };
}

/// For the rest of this test.
pub(super) fn search_in(passes: &'static [Pass]) {
    PASSES.set(passes);
}

pub(super) fn read_stale_only_once() {
    search_in(&[(2, 1)]);
}

/// For steps as long as adding a key, which have too many schedules for both bounds at once.
pub(super) fn in_two_passes() {
    search_in(&[(2, 0), (1, 1)]);
}

/// What the steps saw: thread after thread, and then the steps that follow the race.
type Outcomes<Seen> = BTreeSet<Vec<Seen>>;

pub(super) trait Observation: Clone + Debug + Ord + Send + 'static {}
impl<T: Clone + Debug + Ord + Send + 'static> Observation for T {}

fn collect<Seen: Observation>(
    (preemptions, stale_reads): Pass,
    run: impl Fn() -> Vec<Seen> + Send + Sync + 'static,
) -> Outcomes<Seen> {
    let tally = Arc::new(Mutex::new((Outcomes::new(), 0)));
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    limit_stale_reads(stale_reads);
    model.max_branches = 10_000;
    let sink = tally.clone();
    model.check(move || {
        let outcome = run();
        let (outcomes, schedules) = &mut *sink.lock().unwrap();
        outcomes.insert(outcome);
        *schedules += 1;
    });
    let (outcomes, schedules) = std::mem::take(&mut *tally.lock().unwrap());
    if schedules > 1 {
        println!("{schedules} schedules, {} outcomes", outcomes.len());
    }
    outcomes
}

/// Every order of whole steps, each as pairs of a thread and the number of its step.
pub(super) fn orders<Step>(threads: &[Vec<Step>]) -> Vec<Vec<(usize, usize)>> {
    let mut orders = vec![Vec::<(usize, usize)>::new()];
    for _ in threads.iter().flatten() {
        let longer = |order: &Vec<(usize, usize)>, thread: usize| {
            let done = order.iter().filter(|step| step.0 == thread).count();
            (done < threads[thread].len()).then(|| [order, &[(thread, done)][..]].concat())
        };
        orders = (orders.iter())
            .flat_map(|order| (0..threads.len()).filter_map(|thread| longer(order, thread)))
            .collect();
    }
    orders
}

/// A race whose steps are values, which `apply` carries out.
pub(super) struct Script<State, Step, Seen> {
    pub(super) setup: Arc<dyn Fn() -> State + Send + Sync>,
    pub(super) threads: Vec<Vec<Step>>,
    pub(super) then: Vec<Step>,
    pub(super) apply: fn(&State, Step) -> Seen,
}

impl<State: 'static, Step: Copy + Send + Sync + 'static, Seen: Observation>
    Script<State, Step, Seen>
{
    pub(super) fn outcomes(&self) -> Outcomes<Seen> {
        let passes = PASSES.get().iter();
        passes.flat_map(|&pass| self.outcomes_in(pass)).collect()
    }

    fn outcomes_in(&self, pass: Pass) -> Outcomes<Seen> {
        let (setup, apply) = (self.setup.clone(), self.apply);
        let (threads, then) = (self.threads.clone(), self.then.clone());
        collect(pass, move || {
            let state = Arc::new(alone(&*setup));
            let run = |steps: &Vec<Step>| {
                let (state, steps) = (state.clone(), steps.clone());
                move || Vec::from_iter(steps.iter().map(|&step| apply(&state, step)))
            };
            let others = threads[1..].iter().map(run).map(loom::thread::spawn);
            let others = Vec::from_iter(others);
            let mut seen = run(&threads[0])();
            seen.extend(others.into_iter().flat_map(|thread| thread.join().unwrap()));
            seen.extend(alone(run(&then)));
            seen
        })
    }

    /// The outcomes if no step is ever interrupted.
    pub(super) fn serial_outcomes(&self) -> Outcomes<Seen> {
        let run_in = |order: Vec<(usize, usize)>| {
            let (setup, apply) = (self.setup.clone(), self.apply);
            let (threads, then) = (self.threads.clone(), self.then.clone());
            collect((0, 0), move || {
                let (state, mut seen) = (setup(), vec![Vec::new(); threads.len()]);
                for &(thread, step) in &order {
                    seen[thread].push(apply(&state, threads[thread][step]));
                }
                seen.push(then.iter().map(|&step| apply(&state, step)).collect());
                seen.concat()
            })
        };
        orders(&self.threads).into_iter().flat_map(run_in).collect()
    }
}

type Call<State, Seen> = fn(&State) -> Seen;

/// A race whose steps are functions.
pub(super) struct Race<State, Seen> {
    pub(super) setup: fn() -> State,
    pub(super) threads: Vec<Vec<Call<State, Seen>>>,
    pub(super) then: Vec<Call<State, Seen>>,
}

impl<State: 'static, Seen: Observation> Race<State, Seen> {
    fn script(self) -> Script<State, Call<State, Seen>, Seen> {
        Script {
            setup: Arc::new(self.setup),
            threads: self.threads,
            then: self.then,
            apply: |state, step| step(state),
        }
    }

    /// Gives the outcomes that only an interruption brings about.
    fn check(self, invariant: fn(&[Seen]) -> bool, least_outcomes: usize) -> Outcomes<Seen> {
        let script = self.script();
        let (outcomes, serial) = (script.outcomes(), script.serial_outcomes());
        for outcome in &outcomes {
            assert!(invariant(outcome), "the invariant fails in {outcome:?}");
        }
        let missed = &serial - &outcomes;
        assert!(missed.is_empty(), "never reached: {missed:?}");
        assert!(
            outcomes.len() >= least_outcomes,
            "the threads do not race: {outcomes:?}"
        );
        &outcomes - &serial
    }

    /// Each outcome holds to the invariant, and those of the steps run one at a time are among them.
    pub(super) fn assert_always(self, invariant: fn(&[Seen]) -> bool) {
        self.check(invariant, 2);
    }

    /// The same for one of a family of races, in some of which the order does not show.
    pub(super) fn assert_each(self, invariant: fn(&[Seen]) -> bool) {
        self.check(invariant, 1);
    }

    /// The same, and there are no others. What steps do one at a time is checked against the
    /// reference models elsewhere.
    pub(super) fn assert_atomic(self, invariant: fn(&[Seen]) -> bool) {
        let others = self.check(invariant, 2);
        assert!(others.is_empty(), "no order of steps gives {others:?}");
    }

    /// For steps whose order does not show: there is one outcome, which holds to the invariant.
    pub(super) fn assert_only(self, invariant: fn(&[Seen]) -> bool) {
        let outcomes = self.script().outcomes();
        let is_right = outcomes.len() == 1 && outcomes.iter().all(|seen| invariant(seen));
        assert!(is_right, "the invariant fails in {outcomes:?}");
    }

    pub(super) fn assert_outcomes<const N: usize>(self, expected: &[[Seen; N]]) {
        let expected = expected.iter().map(|outcome| outcome.to_vec()).collect();
        assert_eq!(self.script().outcomes(), expected);
    }
}
