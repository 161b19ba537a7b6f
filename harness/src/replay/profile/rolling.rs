//! A rolling window with no limit, for asking what a limit would have had to be.

use std::collections::VecDeque;

#[derive(Clone)]
pub(super) struct Rolling {
    /// The ticks for which a charge counts.
    span: u64,
    /// Each tick's charges, with the tick in which they no longer count.
    charges: VecDeque<(u64, u128)>,
    sum: u128,
}

impl Rolling {
    /// One whose period is this many ticks.
    pub(super) fn new(ticks: u64, strict: bool) -> Rolling {
        Rolling {
            span: ticks + u64::from(strict),
            charges: VecDeque::new(),
            sum: 0,
        }
    }

    /// As the three layers have it.
    pub(super) fn of_a_minute(strict: bool) -> Rolling {
        Rolling::new(60, strict)
    }

    pub(super) fn clear(&mut self) {
        self.charges.clear();
        self.sum = 0;
    }

    /// Moves on to a tick, charges an amount, and gives what counts then.
    pub(super) fn add(&mut self, tick: u64, amount: u128) -> u128 {
        while let Some(&(end, charge)) = self.charges.front()
            && end <= tick
        {
            self.sum -= charge;
            self.charges.pop_front();
        }
        match self.charges.back_mut() {
            Some((end, charge)) if *end == tick + self.span => *charge += amount,
            _ if amount == 0 => {}
            _ => self.charges.push_back((tick + self.span, amount)),
        }
        self.sum += amount;
        self.sum
    }

    /// Takes back a part of what was charged in a tick, if that is still held.
    pub(super) fn give_back(&mut self, tick: u64, amount: u128) {
        if let Some((_, charge)) = self
            .charges
            .iter_mut()
            .find(|(end, _)| *end == tick + self.span)
        {
            let amount = amount.min(*charge);
            *charge -= amount;
            self.sum -= amount;
        }
    }

    /// What will still count in a later tick.
    pub(super) fn left_at(&self, tick: u64) -> u128 {
        let counting = self.charges.iter().filter(|&&(end, _)| end > tick);
        counting.map(|(_, charge)| charge).sum()
    }

    /// The first tick in which no more than `room` will count. The window holds more now.
    pub(super) fn when_down_to(&self, room: u128) -> Option<u64> {
        let mut left = self.sum;
        self.charges.iter().find_map(|&(end, charge)| {
            left -= charge;
            (left <= room).then_some(end)
        })
    }
}
