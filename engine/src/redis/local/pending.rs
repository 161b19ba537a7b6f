//! A node's own changes to one window, on their way to Redis.

use crate::redis::counting::{adjust::Changes, shape::Shape};

pub(super) const NEVER: u64 = u64::MAX;

/// Changes that Redis has not confirmed.
pub(super) struct Pending {
    pub(super) changes: Changes,
    /// The time of the oldest, on the node's clock.
    pub(super) since: u64,
}

impl Default for Pending {
    fn default() -> Pending {
        let (changes, since) = (Changes::new(), NEVER);
        Pending { changes, since }
    }
}

impl Pending {
    /// What it adds to the marks from `oldest` on.
    #[inline]
    pub(super) fn added(&self, oldest: u64) -> u64 {
        let counting = self.changes.iter().filter(|it| it.0 >= oldest);
        counting.map(|it| it.1.max(0) as u64).sum()
    }

    /// Tells whether this is its first change. A bucket's charges all count from the first.
    #[inline]
    pub(super) fn note(&mut self, shape: &Shape, (mark, weight): (u64, i64), now: u64) -> bool {
        let is_bucket = matches!(shape, Shape::Bucket(_));
        let is_it = |it: &&mut (u64, i64)| if is_bucket { it.1 >= 0 } else { it.0 == mark };
        match self.changes.iter_mut().rfind(is_it) {
            Some(change) if is_bucket && change.1 + weight < 0 => {
                *change = (mark, change.1 + weight)
            }
            Some(change) if change.1 == 0 => *change = (mark, weight),
            Some(change) => change.1 += weight,
            None => self.changes.push((mark, weight)),
        }
        let is_first = self.since == NEVER;
        self.since = self.since.min(now);
        is_first
    }
}
