//! From a case to limiters that are ready to be timed.

use crate::{
    cases::{Case, Group, Spread},
    limiters::Limiter,
    original::Original,
    simulated::Visits,
    timing::{Runner, Until},
    traffic::Traffic,
};
use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

/// One limiter under one case.
pub struct Entry {
    pub limiter: Limiter,
    pub runner: Box<dyn Runner>,
}

impl Entry {
    /// Uses up every key's limit, if the case is one of refusals.
    pub fn fill(&self, case: &Case) {
        let (least, most) = case.cost.bounds();
        let visits = case.allowance().unwrap_or(0) * u32::from(most) / u32::from(least);
        (0..visits).for_each(|_| self.runner.visit_every_key());
    }
}

/// Those of the limiters that can do the case's job. Each has seen every key.
pub fn prepare(case: &Case, limiters: &[Limiter]) -> anyhow::Result<Vec<Entry>> {
    let entries = |make: &dyn Fn(Limiter) -> Option<Box<dyn Runner>>| {
        let entry = |&limiter| {
            let runner = make(limiter)?;
            runner.visit_every_key();
            Some(Entry { limiter, runner })
        };
        limiters.iter().filter_map(entry).collect()
    };
    Ok(if case.spread == Spread::Visits {
        let visits = Arc::new(Visits::generate()?);
        entries(&|limiter| visits.clone().runner(limiter))
    } else if case.group == Group::Original {
        let original = Original::new(case);
        entries(&|limiter| Some(limiter.accept(&original)))
    } else {
        let traffic = Traffic::new(case);
        entries(&|limiter| limiter.runner(case, &traffic))
    })
}

/// Keeps ringlimit's keys in use for a while, as its windows change their form once they have
/// counted in several ticks. It goes gently, so that no limit fills.
pub fn age(cases: &mut [(&Case, Vec<Entry>)], length: Duration) {
    const STEP: Duration = Duration::from_millis(100);
    let start = Instant::now();
    while start.elapsed() < length {
        let (step, mut idle) = (Instant::now(), true);
        for (case, entries) in cases.iter_mut().filter(|it| it.0.spread != Spread::Visits) {
            for entry in entries.iter_mut().filter(|it| it.limiter.is_ours()) {
                entry.runner.run(1, Until::Decisions(case.keys as u64));
                idle = false;
            }
        }
        if idle {
            return;
        }
        thread::sleep(STEP.saturating_sub(step.elapsed()));
    }
}
