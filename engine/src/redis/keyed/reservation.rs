//! A charge in Redis whose true amount is known only later.

use super::{RedisKeyedLimiter, key::SharedKey, quotas::Counted};
use crate::{
    Places, Usage,
    redis::counting::adjust::{Adjustment, adjust},
    store::StoreError,
};
use smallvec::smallvec;
use std::fmt;

/// As a [`KeyedReservation`](crate::KeyedReservation), from [`RedisKeyedLimiter::reserve`].
#[must_use = "unless it is settled, the amount stays as reserved, and a place is freed at once"]
pub struct RedisKeyedReservation {
    pub(super) limiter: RedisKeyedLimiter,
    pub(super) key: SharedKey,
    pub(super) amount: u64,
    pub(super) usage: Usage,
    /// Each quota, with the mark of its charge.
    pub(super) marks: Vec<(Counted, u64)>,
    /// A place's id, and what renews it until it is dropped.
    pub(super) place: Option<(u64, Places)>,
}

impl RedisKeyedReservation {
    /// The key's window with the least room, just after the amount was reserved.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Gives the true amount, as [`KeyedReservation::settle`](crate::KeyedReservation::settle) does.
    ///
    /// # Errors
    /// If Redis has not confirmed it. The amount may then stay as reserved.
    pub async fn settle(self, amount: u64) -> Result<(), StoreError> {
        let store = &self.limiter.0.store;
        let adjustment = |(counted, mark): &(Counted, u64)| {
            let shape = Some(&counted.shape).filter(|it| !it.is_in_flight())?;
            let change = match shape.settlement(counted.limit, self.amount, amount) {
                0 => return None,
                less @ ..0 => (*mark, less),
                more => (shape.present_mark(store.link.clock.estimate(), 1), more),
            };
            Some(Adjustment {
                key: self.limiter.name_of(self.key, &counted.suffix).into(),
                shape: shape.clone(),
                changes: smallvec![change],
            })
        };
        let adjustments = Vec::from_iter(self.marks.iter().filter_map(adjustment));
        if !adjustments.is_empty() {
            adjust(&store.link, &adjustments, None, store.deadline).await?;
        }
        // Freeing a place tells the waiters too.
        if amount < self.amount && self.place.is_none() {
            self.limiter.tell_later(self.key, "free", Vec::new());
        }
        Ok(())
    }
}

/// The store frees the place for certain. This frees it in the same step that tells the waiters.
impl Drop for RedisKeyedReservation {
    fn drop(&mut self) {
        if let Some((id, place)) = self.place.take() {
            drop(place);
            self.limiter
                .tell_later(self.key, "free", id.to_le_bytes().into());
        }
    }
}

impl fmt::Debug for RedisKeyedReservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisKeyedReservation")
            .field("usage", &self.usage)
            .finish_non_exhaustive()
    }
}
