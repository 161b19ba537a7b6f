//! A bucket, whose word is the nanosecond at which it is full again. What is left until then is
//! its *debt*.

use super::word::{Ask, Mended, Size, State, WordMeter};
use crate::{
    Usage,
    time::{ticks::Now, timer::Timer},
    value::{
        kind::{LONGEST_REFILL, MAX_BUCKET},
        usage::{LayerAnswer, SECOND, Wait, nanos},
        zone::DAY,
    },
};
use std::time::Duration;

/// From here up, the time of a unit is rounded up to whole nanoseconds. That costs at most 0.1% of
/// the rate, and makes the time of a sum the sum of the times.
const SLOW_UNIT: u64 = 1000;
/// The processor may read its counter this many nanoseconds before it loads the word.
const READ_AHEAD: u64 = 2000;

/// The arithmetic of a bucket with one rate and size. Pure: no atomics here.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Refill {
    /// So many nanoseconds bring so many units.
    nanos: u64,
    units: u64,
    size: u64,
    period_seconds: u32,
}

/// `a * b / divisor`, saturating. `rounding` is added before the division.
#[inline(never)]
fn scale(a: u64, b: u64, divisor: u64, rounding: u64) -> u64 {
    let product = u128::from(a) * u128::from(b) + u128::from(rounding);
    match u64::try_from(product) {
        Ok(narrow) => narrow / divisor,
        Err(_) => (product / u128::from(divisor))
            .try_into()
            .unwrap_or(u64::MAX),
    }
}

impl Refill {
    /// `limit` in each `period` of nanoseconds. A limit of 0 makes the size 0.
    #[inline]
    fn new(period: u64, limit: u64, size: u64) -> Refill {
        let (nanos, units) = match limit {
            0 => (period, 1),
            _ if period >= limit * SLOW_UNIT || period.is_multiple_of(limit) => {
                (period.div_ceil(limit), 1)
            }
            _ => (period, limit),
        };
        Refill {
            nanos,
            units,
            size: if limit == 0 { 0 } else { size },
            period_seconds: period.div_ceil(SECOND) as u32,
        }
    }

    pub(crate) fn size(self) -> u64 {
        self.size
    }

    /// The debt that a charge adds, rounded up.
    #[inline(always)]
    pub(crate) fn nanos_of(self, amount: u64) -> u64 {
        self.nanos_rounded(amount, self.units - 1)
    }

    /// The same rounded down, as for what is given back.
    #[inline(always)]
    pub(crate) fn nanos_within(self, amount: u64) -> u64 {
        self.nanos_rounded(amount, 0)
    }

    #[inline(always)]
    fn nanos_rounded(self, amount: u64, rounding: u64) -> u64 {
        match self.units {
            1 => amount.saturating_mul(self.nanos),
            units => scale(amount, self.nanos, units, rounding),
        }
    }

    /// The units that a debt lacks, rounded up.
    #[inline(always)]
    fn units_in(self, debt: u64) -> u64 {
        match self.units {
            1 => debt.div_ceil(self.nanos),
            units => scale(debt, units, self.nanos, self.nanos - 1),
        }
    }

    /// The highest debt at which the cost fits. `None` if it never does.
    #[inline(always)]
    pub(crate) fn most_debt_for(self, cost: u64) -> Option<u64> {
        Some(self.nanos_within(self.size.checked_sub(cost)?))
    }

    /// If the cost `is_charged`, the debt includes it.
    #[inline(always)]
    pub(crate) fn answer(self, debt: u64, cost: u64, is_charged: bool) -> LayerAnswer {
        let (limit, used) = (self.size, self.units_in(debt));
        let reset = match used.min(limit).checked_sub(1) {
            Some(one_less) => (debt - self.nanos_within(one_less)).div_ceil(SECOND) as u32,
            None => self.period_seconds,
        };
        let wait = match is_charged {
            true => Wait::NONE,
            false => (self.most_debt_for(cost))
                .map_or(Wait::ENDLESS, |most| Wait(debt.saturating_sub(most))),
        };
        let usage = Usage { limit, used, reset };
        LayerAnswer { usage, wait }
    }
}

/// The bucket of one rule.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bucket {
    /// In nanoseconds.
    period: u64,
    limit: u64,
    usual: Refill,
}

impl Bucket {
    /// For values that have been checked.
    pub(crate) fn new(per: Duration, limit: u64, size: u64) -> Bucket {
        let period = nanos(per);
        let usual = Refill::new(period, limit, size);
        Bucket {
            period,
            limit,
            usual,
        }
    }

    /// Under a plan's or an account's limit, which scales the size in proportion.
    #[inline(always)]
    pub(crate) fn refill_at(&self, limit: u64) -> Refill {
        if limit == self.limit {
            self.usual
        } else {
            self.scaled_to(limit)
        }
    }

    fn scaled_to(&self, limit: u64) -> Refill {
        let mut size = scale(self.usual.size, limit, self.limit, self.limit - 1).min(MAX_BUCKET);
        if u128::from(size) * u128::from(self.period)
            > u128::from(LONGEST_REFILL) * u128::from(limit)
        {
            size = scale(LONGEST_REFILL, limit, self.period, 0);
        }
        Refill::new(self.period, limit, size)
    }

    #[inline(always)]
    fn refill(&self, ask: &Ask<'_>) -> Refill {
        match ask.size {
            Size::OfTheRule => self.usual,
            Size::InProportion => self.refill_at(ask.limit),
            Size::Own(size) => Refill::new(self.period, ask.limit, size),
        }
    }
}

fn base(timer: &Timer) -> u64 {
    timer.base_seconds().saturating_mul(SECOND)
}

impl WordMeter for Bucket {
    #[inline(always)]
    fn read(&self, full_at: u64, ask: &Ask<'_>) -> Result<State, Mended> {
        let mut time = ask.timer.nanos();
        // A charge that another thread made after this reading must not look like more debt.
        if let Some(most) = self.refill(ask).most_debt_for(ask.cost)
            && full_at.wrapping_sub(time + most + 1) < READ_AHEAD
        {
            time = time.max(read_again(ask.timer));
        }
        let word = full_at.max(time);
        Ok(State { word, time })
    }

    #[inline(always)]
    fn plus(&self, State { word, time }: State, ask: &Ask<'_>) -> Option<u64> {
        let refill = self.refill(ask);
        (word - time <= refill.most_debt_for(ask.cost)?).then(|| word + refill.nanos_of(ask.cost))
    }

    fn plus_regardless(&self, State { word, time }: State, ask: &Ask<'_>) -> u64 {
        let later = word.saturating_add(self.refill(ask).nanos_of(ask.cost));
        later.min(time + LONGEST_REFILL).max(word)
    }

    fn minus(&self, State { word, time }: State, ask: &Ask<'_>, mark: u64, amount: u64) -> u64 {
        // The rest of that charge has been refilled already.
        let unrefilled = mark.saturating_sub(time);
        word - self
            .refill(ask)
            .nanos_within(amount)
            .min(unrefilled)
            .min(word - time)
    }

    #[inline(always)]
    fn report(&self, State { word, time }: State, ask: &Ask<'_>, fits: bool) -> LayerAnswer {
        self.refill(ask).answer(word - time, ask.cost, fits)
    }

    fn is_idle(&self, full_at: u64, now: Now, _: &Timer) -> bool {
        full_at < now.nanos()
    }

    fn first(&self, _: u64, now: Now, _: &Timer) -> u64 {
        now.nanos()
    }

    fn kept_for(&self) -> u32 {
        // An excess can leave more debt than the size.
        (2 * self.usual.nanos_of(self.usual.size) / SECOND + DAY) as u32
    }

    fn saved(&self, full_at: u64, timer: &Timer) -> Option<u64> {
        (full_at > timer.latest().nanos()).then(|| full_at.saturating_add(base(timer)))
    }

    fn restored(&self, saved: u64, timer: &Timer) -> Option<u64> {
        let start = timer.at_start().nanos();
        let debt = saved.checked_sub(base(timer))?.checked_sub(start)?;
        Some(start + debt.min(2 * LONGEST_REFILL))
    }
}

#[cold]
#[inline(never)]
fn read_again(timer: &Timer) -> u64 {
    timer.nanos()
}
