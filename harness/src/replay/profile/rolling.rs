//! A rolling window with no limit, for asking what a limit would have had to be.

use std::collections::VecDeque;

#[derive(Clone)]
pub(super) struct Rolling {
    /// The seconds for which a charge counts.
    span: u32,
    /// Each second's charges, with the second in which they no longer count.
    charges: VecDeque<(u32, u128)>,
    sum: u128,
}

impl Rolling {
    pub(super) fn new(strict: bool) -> Rolling {
        Rolling {
            span: 60 + u32::from(strict),
            charges: VecDeque::new(),
            sum: 0,
        }
    }

    pub(super) fn clear(&mut self) {
        self.charges.clear();
        self.sum = 0;
    }

    /// Moves on to a second, charges an amount, and gives what counts then.
    pub(super) fn add(&mut self, second: u32, amount: u128) -> u128 {
        while let Some(&(end, charge)) = self.charges.front()
            && end <= second
        {
            self.sum -= charge;
            self.charges.pop_front();
        }
        match self.charges.back_mut() {
            Some((end, charge)) if *end == second + self.span => *charge += amount,
            _ => self.charges.push_back((second + self.span, amount)),
        }
        self.sum += amount;
        self.sum
    }

    /// What will still count in a later second.
    pub(super) fn left_at(&self, second: u32) -> u128 {
        let counting = self.charges.iter().filter(|&&(end, _)| end > second);
        counting.map(|(_, charge)| charge).sum()
    }

    /// The first second in which no more than `room` will count. The window holds more now.
    pub(super) fn when_down_to(&self, room: u128) -> Option<u32> {
        let mut left = self.sum;
        self.charges.iter().find_map(|&(end, charge)| {
            left -= charge;
            (left <= room).then_some(end)
        })
    }
}
