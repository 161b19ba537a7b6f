//! Random steps that meet each other often, and reach every form of a window.

use crate::model::{
    op::Usage,
    quotas::{Key, Quotas, Said},
    window::Period,
};
use proptest::{collection::vec, prelude::*, sample::select};
use ringlimit::{MAX_QUOTA, ManualClock};
use std::time::Duration;

pub const LONGEST_MINUTES: u64 = 31 * 24 * 60;
/// The smallest table has room for them all, but hands their slots around.
const KEYS: usize = 8;
const LIFETIME: Duration = Duration::from_secs(3653 * 86_400);

/// A limiter that is held to the model. Each step gets the model as it is afterwards.
pub trait Subject {
    type Reservation;
    /// Whether strictness is the same for all its limits, for good.
    const HAS_ONE_MODE: bool;

    fn new(model: &Quotas, clock: ManualClock) -> Self;
    fn replace(&self, model: &Quotas);
    /// Panics unless it answers as `said`. Gives a reservation if it admits and one is wanted.
    fn charge(&self, request: Charge, model: &Quotas, said: &[Said]) -> Option<Self::Reservation>;
    fn settle(&self, reservation: Self::Reservation, amount: u64);
    /// Panics unless the key's windows are as in the model.
    fn compare(&self, key: Key, model: &Quotas);
    /// These two also change the model, as far as the subject has the means.
    fn clear(&self, key: Key, model: &mut Quotas);
    fn set_own_limit(&self, key: Key, limit: Option<u32>, model: &mut Quotas);
}

pub fn plain(usage: ringlimit::Usage) -> Usage {
    Usage {
        limit: usage.limit(),
        used: usage.used(),
        remaining: usage.remaining(),
        reset: usage.reset(),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub key: Key,
    pub cost: u64,
    pub reserves: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Charge(Charge),
    /// Which open reservation, counted from the latest, and its true amount in percent.
    Settle(usize, u64),
    /// In thousandths of the first period's tick.
    Pause(u32),
    /// Until this many nanoseconds before a charge made now would leave that limit.
    PauseToEdge(usize, u64),
    Clear(Key),
    OwnLimit(Key, Option<u32>),
    /// New limits for the scenario's first periods, with all but the first made strict or not.
    Replace(Vec<u32>, bool),
}

#[derive(Clone, Debug)]
pub struct Scenario {
    start: Duration,
    periods: [Period; 3],
    limits: Vec<u32>,
    steps: Vec<Vec<Step>>,
}

pub fn any_period() -> impl Strategy<Value = Period> {
    let minutes = prop_oneof![2..=60_u64, 2..=LONGEST_MINUTES].prop_map(|minutes| minutes * 60);
    let seconds = prop_oneof![1..=6_u64, 7..=60_u64, minutes];
    (seconds, any::<bool>()).prop_map(|(seconds, strict)| Period(seconds, strict))
}

fn limit(unit: u32) -> impl Strategy<Value = u32> + Clone {
    let units = prop_oneof![1 => 0..4_u32, 6 => 4..40_u32, 6 => 40..400_u32, 1 => Just(!0)];
    units.prop_map(move |units| units.saturating_mul(unit).min(MAX_QUOTA as u32))
}

fn steps(unit: u32) -> impl Strategy<Value = Vec<Step>> {
    let key = prop_oneof![3 => Just(0), 1 => 0..KEYS];
    // Around the most that the head, each digit of the ring, and any window hold.
    const EDGES: [u64; 9] = [0, 15, 16, 63, 64, 65_535, 65_536, 1_000_000_001, !0];
    let cost = prop_oneof![
        3 => Just(1),
        6 => 1..=3 * u64::from(unit),
        1 => select(&EDGES[..]),
    ];
    let charge = (key.clone(), cost, any::<bool>()).prop_map(|(key, cost, reserves)| {
        Step::Charge(Charge {
            key,
            cost,
            reserves,
        })
    });
    let percent = prop_oneof![2 => Just(0), 3 => 0..=100_u64, 2 => 100..400_u64, 1 => Just(9000)];
    let single = prop_oneof![
        30 => charge.clone(),
        16 => (prop_oneof![0..2_usize, 0..70_usize], percent)
            .prop_map(|(which, percent)| Step::Settle(which, percent)),
        16 => prop_oneof![0..1500_u32, Just(1000), 0..20_000_u32].prop_map(Step::Pause),
        3 => (0..3_usize, 0..2_u64).prop_map(|(which, early)| Step::PauseToEdge(which, early)),
        1 => key.clone().prop_map(Step::Clear),
        2 => (key, prop::option::of(limit(unit))).prop_map(|(key, it)| Step::OwnLimit(key, it)),
        2 => (vec(limit(unit), 1..=3), any::<bool>()).prop_map(|(it, strict)| Step::Replace(it, strict)),
    ];
    // A client that keeps coming, for long enough to turn a ring.
    let steady = (charge, select(&[300, 1000, 2000, 7000][..]), 0..90_usize)
        .prop_map(|(charge, pause, visits)| vec![[Step::Pause(pause), charge]; visits].concat());
    prop_oneof![30 => single.prop_map(|step| vec![step]), 1 => steady]
}

pub fn scenario(first: impl Strategy<Value = Period>) -> impl Strategy<Value = Scenario> {
    let start = prop_oneof![Just(0), 0..2_000_000_000_000_000_000_u64];
    let units = select(&[1, 1, 20, 30_000, 10_000_000][..]);
    let traffic = units.prop_flat_map(|unit| {
        let limits = prop_oneof![vec(limit(unit), 1), vec(limit(unit), 2..=3)];
        // Shrinking drops whole steps.
        (limits, vec(steps(unit).no_shrink(), 1..150))
    });
    (start, first, any_period(), any_period(), traffic)
        .prop_map(|(start, first, second, third, (limits, steps))| Scenario {
            start: Duration::from_nanos(start),
            periods: [first, second, third],
            limits,
            steps,
        })
        .prop_filter("each period once", |scenario| {
            let [first, second, third] = scenario.periods.map(|period| period.0);
            first != second && second != third && first != third
        })
}

impl Scenario {
    fn limits<S: Subject>(&self, limits: &[u32], strict: bool) -> Vec<(Period, u32)> {
        let [first, second, third] = self.periods;
        let strict = if S::HAS_ONE_MODE { first.1 } else { strict };
        let periods = [first, Period(second.0, strict), Period(third.0, strict)];
        periods.into_iter().zip(limits.iter().copied()).collect()
    }

    /// Panics where the subject and the model differ.
    pub fn run<S: Subject>(&self) {
        let (mut model, clock, mut open) = (Quotas::default(), ManualClock::new(), Vec::new());
        model.now = self.start;
        model.replace(&self.limits::<S>(&self.limits, self.periods[1].1));
        clock.set(self.start);
        let subject = S::new(&model, clock.clone());
        for step in self.steps.iter().flatten() {
            let (mut touched, mut next) = (0, model.now);
            match *step {
                Step::Charge(charge) => {
                    let (said, reserved) = model.reserve(charge.key, charge.cost.max(1));
                    open.extend(reserved.zip(subject.charge(charge, &model, &said)));
                    touched = charge.key;
                }
                Step::Settle(..) if open.is_empty() => {}
                Step::Settle(which, percent) => {
                    let (reserved, reservation) = open.remove(open.len() - 1 - which % open.len());
                    let amount = reserved.amount * percent / 100;
                    let amount = amount.min(model.most_to_settle(&reserved));
                    touched = reserved.key;
                    subject.settle(reservation, amount);
                    model.settle(reserved, amount);
                }
                Step::Pause(thousandths) => next += self.periods[0].tick() / 1000 * thousandths,
                Step::PauseToEdge(which, early) => {
                    let period = model.all[which % model.all.len()].period;
                    next = period.leaves(next) - Duration::from_nanos(early);
                }
                Step::Clear(key) => subject.clear(key, &mut model),
                Step::OwnLimit(key, limit) => subject.set_own_limit(key, limit, &mut model),
                Step::Replace(ref limits, strict) => {
                    model.replace(&self.limits::<S>(limits, strict));
                    subject.replace(&model);
                }
            }
            model.now = next.min(self.start + LIFETIME);
            clock.set(model.now);
            subject.compare(touched, &model);
        }
        (0..KEYS).for_each(|key| subject.compare(key, &model));
    }
}
