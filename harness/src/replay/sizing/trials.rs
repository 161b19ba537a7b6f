//! What each limit would have had to be for a request.
//!
//! A limit that refuses less lets more through to the others, which may then refuse more. So each
//! limit has a *trial*: the replay as it would have gone with that limit out of the way. A trial
//! shares the replay's meters, and gets a copy of one only where it admits what the replay did not,
//! or the other way round. Traffic that nothing refuses costs no more than one meter a limit.

use super::{
    meter::{Decay, Meter},
    study::{SECOND, Study, Terms},
    windows::Trial,
};

/// What one repeat of a request asks of one window. A request's list is in the order in which
/// equal waits are reported.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    pub(super) study: usize,
    pub(super) trial: Trial,
    pub(super) slot: u32,
    pub(super) amount: u64,
    pub(super) terms: Terms,
    pub(super) decay: Decay,
    pub(super) is_place: bool,
    pub(super) is_shadow: bool,
}

/// What became of a request's repeats, in the replay or in a trial.
#[derive(Clone, Copy)]
pub(super) struct Verdict {
    pub(super) admitted: u32,
    pub(super) refusal: Option<Refusal>,
}

#[derive(Clone, Copy)]
pub(super) struct Refusal {
    /// The place of the charge that is reported.
    pub(super) by: usize,
    /// In seconds. `None` is endless.
    pub(super) wait: Option<u64>,
}

impl Charge {
    #[inline]
    fn meter<'a>(&self, studies: &'a [Study], trial: Option<Trial>) -> &'a Meter {
        studies[self.study].windows.meter(self.slot, trial)
    }

    /// A request with no duration has given its place back before the next repeat.
    #[inline]
    fn is_fleeting(&self, now: u64) -> bool {
        matches!(self.decay, Decay::At(end) if end <= now)
    }

    fn repeats_that_fit(&self, meter: &Meter, now: u64) -> u64 {
        match self.terms.size.checked_sub(meter.level(now, self.decay)) {
            Some(1..) if self.is_fleeting(now) => u64::MAX,
            Some(room) if self.amount == 1 => room,
            Some(room) => room / self.amount,
            None => 0,
        }
    }

    /// For one that does not fit.
    fn wait(&self, meter: &Meter, now: u64) -> Option<u64> {
        let room = self.terms.size.checked_sub(self.amount)?;
        Some(match self.is_place {
            true => 1,
            false => (meter.when_down_to(room, self.decay).saturating_sub(now)).div_ceil(SECOND),
        })
    }

    /// The lowest size under which this limit is not the one that refuses a repeat. `at` is its
    /// place in the list, and `level` what the meter holds with the admitted repeats.
    #[inline]
    fn needs(&self, at: usize, meter: &Meter, level: u64, verdict: Verdict, now: u64) -> u64 {
        let for_admitted = match verdict.admitted {
            0 => 0,
            _ => level.saturating_add(self.is_fleeting(now).into()),
        };
        // What another limit refused would count as this one's refusal, if it had to wait longer
        // here, or as long and this limit comes first.
        let for_refused = match verdict.refusal.filter(|_| !self.is_shadow) {
            Some(Refusal {
                by,
                wait: Some(wait),
            }) => {
                let allowed = wait.saturating_sub((at < by).into());
                let then = now.saturating_add(allowed.saturating_mul(SECOND));
                match self.is_place && allowed > 0 {
                    true => self.amount,
                    false => meter.level(then, self.decay).saturating_add(self.amount),
                }
            }
            Some(Refusal { by, wait: None }) if at < by => self.amount,
            _ => 0,
        };
        for_admitted.max(for_refused)
    }
}

/// Charges a request in the replay and in every trial, and raises each limit's peak. `apart` is
/// left with the trials that had to be judged by themselves, and how many repeats each admitted.
#[inline]
pub(super) fn play(
    studies: &mut [Study],
    charges: &[Charge],
    (repeats, real): (u32, Verdict),
    now: u64,
    apart: &mut Vec<(Trial, u32)>,
) {
    apart.clear();
    let mut judge = |trial: Trial| {
        if apart.iter().all(|&(known, _)| known != trial) {
            let fitting = in_the_way(charges, trial)
                .map(|(_, it)| it.repeats_that_fit(it.meter(studies, Some(trial)), now));
            apart.push((trial, fitting.fold(repeats.into(), u64::min) as u32));
        }
    };
    for charge in charges
        .iter()
        .filter(|it| studies[it.study].windows.has_copies(it.slot))
    {
        (studies[charge.study].windows.trials(charge.slot)).for_each(&mut judge);
    }
    if let Some(refusal) = real.refusal {
        judge(charges[refusal.by].trial);
    }

    for (at, charge) in charges.iter().enumerate() {
        let (study, slot) = (&mut studies[charge.study], charge.slot);
        let amount = |admitted: u32| charge.amount.saturating_mul(admitted.into());
        if !charge.is_shadow && !apart.is_empty() {
            let amounts = apart
                .iter()
                .map(|&(trial, admitted)| (trial, amount(admitted)));
            (study.windows).add_in_trials(slot, now, amounts, amount(real.admitted), charge.decay);
        }
        let level = (study.windows).add(slot, now, amount(real.admitted), charge.decay);
        if apart.iter().all(|&(trial, _)| trial != charge.trial) {
            let needs = charge.needs(at, study.windows.meter(slot, None), level, real, now);
            study.raise_peak(slot, needs, charge.terms);
        }
    }

    for &(trial, admitted) in apart.iter() {
        if let Some((at, charge)) = (0..).zip(charges).find(|(_, it)| it.trial == trial) {
            let refusal = (admitted < repeats).then(|| refusal_in(trial, studies, charges, now));
            let (meter, refusal) = (charge.meter(studies, Some(trial)), refusal.flatten());
            let (level, verdict) = (
                meter.level(now, charge.decay),
                Verdict { admitted, refusal },
            );
            let needs = charge.needs(at, meter, level, verdict, now);
            studies[charge.study].raise_peak(charge.slot, needs, charge.terms);
        }
    }
}

/// The charges that can refuse in a trial, with their places.
fn in_the_way(charges: &[Charge], trial: Trial) -> impl Iterator<Item = (usize, &Charge)> {
    (charges.iter().enumerate()).filter(move |(_, it)| it.trial != trial && !it.is_shadow)
}

/// Of one more repeat: the longest wait, and the first of equals.
fn refusal_in(trial: Trial, studies: &[Study], charges: &[Charge], now: u64) -> Option<Refusal> {
    let refusals = in_the_way(charges, trial).filter_map(|(by, charge)| {
        let meter = charge.meter(studies, Some(trial));
        let wait = (charge.repeats_that_fit(meter, now) == 0).then(|| charge.wait(meter, now))?;
        Some(Refusal { by, wait })
    });
    refusals.min_by_key(|it| std::cmp::Reverse(it.wait.unwrap_or(u64::MAX)))
}
