//! The keyed limiter as the model's subject.

use super::scenario::{Charge, Subject, plain};
use crate::model::{
    quotas::{Key, Quotas, Said},
    window::Period,
};
use ringlimit::{KeyedLimiter, KeyedReservation, ManualClock, Quota};
use std::{cmp::Reverse, time::Duration};

pub struct Keyed(KeyedLimiter);

pub fn quota(period: Period, limit: u32) -> Quota {
    let quota = Quota::new(limit.into(), period.length());
    if period.1 { quota.strict() } else { quota }
}

fn quotas(model: &Quotas) -> impl Iterator<Item = Quota> {
    model.all.iter().map(|it| quota(it.period, it.limit))
}

impl Subject for Keyed {
    type Reservation = KeyedReservation;
    const HAS_ONE_MODE: bool = false;

    fn new(model: &Quotas, clock: ManualClock) -> Keyed {
        let builder = quotas(model).fold(KeyedLimiter::builder(), |all, one| all.quota(one));
        Keyed(builder.max_keys(1).clock(clock).build().unwrap())
    }

    fn replace(&self, model: &Quotas) {
        self.0.set_quotas(quotas(model)).unwrap();
    }

    fn charge(&self, charge: Charge, model: &Quotas, said: &[Said]) -> Option<KeyedReservation> {
        let mut reservation = None;
        let result = match charge.reserves {
            true => (self.0.reserve(&charge.key, charge.cost))
                .map(|reserved| reservation.insert(reserved).usage()),
            false => self.0.check_n(&charge.key, charge.cost),
        };
        let seen = result.map(plain).map_err(|refused| {
            let wait = refused.wait().unwrap_or(Duration::MAX);
            (wait, refused.period(), plain(refused.usage()))
        });

        let refusals = (said.iter().zip(&model.all))
            .filter_map(|(said, it)| Some((said.wait?, it.period.length(), said.usage)));
        let least_room = said.iter().min_by_key(|said| said.usage.remaining).unwrap();
        let longest = refusals.min_by_key(|&(wait, ..)| Reverse(wait));
        let expected = longest.map_or(Ok(least_room.usage), Err);
        assert_eq!(seen, expected, "{charge:?} at {:?}", model.now);
        reservation
    }

    fn settle(&self, reservation: KeyedReservation, amount: u64) {
        reservation.settle(amount);
    }

    fn compare(&self, key: Key, model: &Quotas) {
        let expected = Vec::from_iter(model.look(key, 1).iter().map(|said| said.usage));
        let seen = Vec::from_iter(self.0.usages(&key).into_iter().map(plain));
        assert_eq!(seen, expected, "key {key} at {:?}", model.now);
        if key > 0 {
            assert_eq!(self.0.tracked_keys(), model.tracked());
        }
    }

    fn clear(&self, key: Key, model: &mut Quotas) {
        self.0.clear(&key);
        model.clear(key, |_| true);
    }

    fn set_own_limit(&self, key: Key, limit: Option<u32>, model: &mut Quotas) {
        let period = model.all.last().unwrap().period;
        if let Some(limit) = limit {
            self.0.set_key_quota(&key, quota(period, limit)).unwrap();
            model.own_limits.insert((key, period.0), limit);
        } else {
            self.0.remove_key_quota(&key, period.length());
            model.own_limits.remove(&(key, period.0));
        }
    }
}
