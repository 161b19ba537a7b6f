//! A window with no limit, for asking what a limit would have had to be. Times are in nanoseconds.

use std::{collections::VecDeque, num::NonZeroU64};

/// How a charge stops counting.
#[derive(Clone, Copy, Debug)]
pub(in crate::replay) enum Decay {
    /// All at once: a period after its tick, at the end of a calendar's period, or when the request
    /// is over.
    At(u64),
    /// Steadily, as a bucket refills.
    Refill(Rate),
}

/// `units` in each `per`, rounded as the engine rounds it.
#[derive(Clone, Copy, Debug)]
pub(in crate::replay) struct Rate {
    per: u64,
    units: u64,
}

impl Rate {
    /// From this time for a unit on, it is a whole number of nanoseconds.
    const SLOW: u64 = 1000;

    pub(super) fn new(per: u64, units: u64) -> Rate {
        match per / units >= Rate::SLOW {
            true => Rate {
                per: per.div_ceil(units),
                units: 1,
            },
            false => Rate { per, units },
        }
    }

    fn time_of(self, amount: u64) -> u64 {
        scaled(amount, self.per, self.units)
    }

    /// The same rounded down.
    fn time_within(self, amount: u64) -> u64 {
        saturated(u128::from(amount) * u128::from(self.per) / u128::from(self.units))
    }

    fn units_in(self, time: u64) -> u64 {
        scaled(time, self.units, self.per)
    }
}

/// Rounded up.
#[inline]
fn scaled(number: u64, times: u64, over: u64) -> u64 {
    match number.checked_mul(times) {
        Some(product) if over == 1 => product,
        Some(product) => product.div_ceil(over),
        None => saturated((u128::from(number) * u128::from(times)).div_ceil(over.into())),
    }
}

fn saturated(number: u128) -> u64 {
    number.try_into().unwrap_or(u64::MAX)
}

/// Most clients come once or twice, so a single charge takes no allocation.
#[derive(Clone)]
pub(super) enum Meter {
    /// For a bucket, `end` is when it is full again, and there is no `amount`.
    One {
        end: NonZeroU64,
        amount: u64,
    },
    Many(Box<Charges>),
}

#[derive(Clone)]
pub(super) struct Charges {
    /// Each end with its amount, the earliest first.
    list: VecDeque<(u64, u64)>,
    sum: u128,
}

impl Default for Meter {
    fn default() -> Meter {
        Meter::one(0, 0)
    }
}

impl Meter {
    fn one(end: u64, amount: u64) -> Meter {
        let end = NonZeroU64::new(end).unwrap_or(NonZeroU64::MIN);
        Meter::One { end, amount }
    }

    /// From when on it is empty.
    pub(super) fn end(&self) -> u64 {
        match self {
            Meter::One { end, .. } if *end == NonZeroU64::MIN => 0,
            Meter::One { end, .. } => end.get(),
            Meter::Many(charges) => charges.list.back().map_or(0, |&(end, _)| end),
        }
    }

    /// What counts at a time that is not before the last charge.
    #[inline]
    pub(super) fn level(&self, time: u64, decay: Decay) -> u64 {
        match (self, decay) {
            (_, Decay::Refill(rate)) => rate.units_in(self.end().saturating_sub(time)),
            (Meter::One { end, amount }, _) => {
                if end.get() > time {
                    *amount
                } else {
                    0
                }
            }
            (Meter::Many(charges), _) => {
                let ended = charges.list.iter().take_while(|&&(end, _)| end <= time);
                saturated(ended.fold(charges.sum, |sum, &(_, it)| sum - u128::from(it)))
            }
        }
    }

    /// Charges an amount, and gives what counts then.
    #[inline]
    pub(super) fn add(&mut self, now: u64, more: u64, decay: Decay) -> u64 {
        match (&mut *self, decay) {
            (_, Decay::Refill(rate)) => {
                *self = Meter::one(self.end().max(now).saturating_add(rate.time_of(more)), 0);
            }
            (Meter::Many(charges), Decay::At(until)) => return charges.add(now, more, until),
            (Meter::One { .. }, Decay::At(until)) if more == 0 || until <= now => {}
            (Meter::One { end, amount }, Decay::At(until)) => {
                if end.get() == until {
                    *amount = amount.saturating_add(more);
                } else if end.get() <= now || *amount == 0 {
                    *self = Meter::one(until, more);
                } else {
                    let mut list = VecDeque::with_capacity(2);
                    list.push_back((end.get(), *amount));
                    let sum = u128::from(*amount);
                    let mut charges = Box::new(Charges { list, sum });
                    charges.add(now, more, until);
                    *self = Meter::Many(charges);
                }
            }
        }
        self.level(now, decay)
    }

    /// Takes back a part of a charge. `set_end` is the [`end`](Self::end) right after that charge.
    pub(super) fn give_back(&mut self, now: u64, less: u64, decay: Decay, set_end: u64) {
        match (&mut *self, decay) {
            (_, Decay::Refill(rate)) => {
                let time = rate.time_within(less).min(set_end.saturating_sub(now));
                *self = Meter::one(self.end().saturating_sub(time), 0);
            }
            (Meter::One { end, amount }, Decay::At(until)) if end.get() == until => {
                *amount = amount.saturating_sub(less);
            }
            (Meter::One { .. }, _) => {}
            (Meter::Many(charges), Decay::At(until)) => {
                if let Some((_, amount)) = charges.list.iter_mut().find(|it| it.0 == until) {
                    let less = less.min(*amount);
                    *amount -= less;
                    charges.sum -= u128::from(less);
                }
            }
        }
    }

    /// Makes all that counts at a time count until another.
    pub(super) fn prolong(&mut self, time: u64, until: u64) {
        *self = Meter::one(until, self.level(time, Decay::At(until)));
    }

    /// When no more than `room` will count. It holds more now.
    pub(super) fn when_down_to(&self, room: u64, decay: Decay) -> u64 {
        match (self, decay) {
            (_, Decay::Refill(rate)) => self.end().saturating_sub(rate.time_within(room)),
            (Meter::One { end, .. }, _) => end.get(),
            (Meter::Many(charges), _) => {
                let mut left = charges.sum;
                let last_needed = charges.list.iter().find(|&&(_, amount)| {
                    left -= u128::from(amount);
                    left <= room.into()
                });
                last_needed.map_or(0, |&(end, _)| end)
            }
        }
    }
}

impl Charges {
    #[inline]
    fn add(&mut self, now: u64, more: u64, until: u64) -> u64 {
        while let Some(&(end, amount)) = self.list.front()
            && end <= now
        {
            self.sum -= u128::from(amount);
            self.list.pop_front();
        }
        if more == 0 || until <= now {
            return saturated(self.sum);
        }
        let mut added = more;
        match self.list.back_mut() {
            Some((end, amount)) if *end == until => {
                added = more.min(u64::MAX - *amount);
                *amount += added;
            }
            Some(&mut (end, _)) if end > until => {
                let at = self.list.partition_point(|&(end, _)| end < until);
                self.list.insert(at, (until, more));
            }
            _ => self.list.push_back((until, more)),
        }
        self.sum += u128::from(added);
        saturated(self.sum)
    }
}
