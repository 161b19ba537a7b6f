//! Reserved amounts, in the replay and in the trials. A trial may have admitted a request that the
//! replay refused, and then it settles that too.

use super::{meter::Decay, study::Study, trials::Charge, windows::Trial};
use crate::replay::HashMap;

/// By a request's id. Several may wait under one id, each in other trials.
#[derive(Default)]
pub(super) struct Unsettled(HashMap<Box<str>, Vec<Reservation>>);

struct Reservation {
    holds: Where,
    amounts: Vec<Reserved>,
}

struct Reserved {
    charge: Charge,
    /// When the meter was going to be empty after the charge: in the replay, and in some trials.
    ends: Vec<(Option<Trial>, u64)>,
}

/// The replay and its trials, or some of them.
struct Where {
    in_replay: bool,
    /// Those in which it is the other way.
    exceptions: Vec<Trial>,
}

impl Where {
    fn has(&self, trial: Option<Trial>) -> bool {
        self.in_replay != trial.is_some_and(|trial| self.exceptions.contains(&trial))
    }

    fn is_empty(&self) -> bool {
        !self.in_replay && self.exceptions.is_empty()
    }

    fn without(&self, other: &Where) -> Where {
        let has = |trial| self.has(trial) && !other.has(trial);
        let named = self.exceptions.iter().chain(&other.exceptions).copied();
        let mut exceptions = Vec::from_iter(named.filter(|&it| has(Some(it)) != has(None)));
        exceptions.sort_unstable();
        exceptions.dedup();
        let in_replay = has(None);
        Where {
            in_replay,
            exceptions,
        }
    }
}

impl Unsettled {
    /// Follows a request that has just been charged. `apart` is as [`play`](super::trials::play)
    /// left it.
    pub(super) fn reserve(
        &mut self,
        id: &str,
        studies: &[Study],
        charges: &[Charge],
        in_replay: bool,
        apart: &[(Trial, u32)],
    ) {
        let differing = apart.iter().filter(|&&(_, it)| (it > 0) != in_replay);
        let exceptions = differing.map(|&(trial, _)| trial).collect();
        let holds = Where {
            in_replay,
            exceptions,
        };
        let reserved = |&charge: &Charge| {
            let Study { windows, limit, .. } = &studies[charge.study];
            limit.amount()?;
            let trials = [None]
                .into_iter()
                .chain(windows.trials(charge.slot).map(Some));
            let ends = trials
                .map(|it| (it, windows.meter(charge.slot, it).end()))
                .collect();
            Some(Reserved { charge, ends })
        };
        let amounts = Vec::from_iter(charges.iter().filter_map(reserved));

        let mut waiting = self.0.remove(id).unwrap_or_default();
        for earlier in &mut waiting {
            earlier.holds = earlier.holds.without(&holds);
        }
        waiting.push(Reservation { holds, amounts });
        waiting.retain(|it| !it.holds.is_empty() && !it.amounts.is_empty());
        if !waiting.is_empty() {
            self.0.insert(id.into(), waiting);
        }
    }

    pub(super) fn settle(
        &mut self,
        id: &str,
        given: &[(String, u64)],
        studies: &mut [Study],
        now: u64,
    ) {
        for Reservation { holds, amounts } in self.0.remove(id).unwrap_or_default() {
            for reserved in amounts {
                let study = &mut studies[reserved.charge.study];
                let is_counted = |(name, _): &&(String, u64)| Some(&**name) == study.limit.amount();
                if let Some(&(_, amount)) =
                    given.iter().find(is_counted).filter(|_| study.is_in_force)
                {
                    reserved.settle(amount, &holds, study, now);
                }
            }
        }
    }
}

impl Reserved {
    fn settle(&self, amount: u64, holds: &Where, study: &mut Study, now: u64) {
        let Charge {
            slot, decay, terms, ..
        } = self.charge;
        let present = match decay {
            Decay::Refill(_) => decay,
            Decay::At(_) => study.decay(now, &terms, 0),
        };
        for &trial in holds.exceptions.iter().filter(|_| !self.charge.is_shadow) {
            study.windows.meter_mut(slot, Some(trial));
        }
        let trials = Vec::from_iter(study.windows.trials(slot).map(Some).chain([None]));
        for trial in trials.into_iter().filter(|&it| holds.has(it)) {
            let (_, end) = (self.ends.iter().find(|it| it.0 == trial)).unwrap_or(&self.ends[0]);
            let meter = study.windows.meter_mut(slot, trial);
            meter.add(now, amount.saturating_sub(self.charge.amount), present);
            meter.give_back(now, self.charge.amount.saturating_sub(amount), decay, *end);
        }
    }
}
