//! What a report holds of named limits, and of an account in Redis. It lives apart, so that a
//! report without either stays small.

use super::{
    Places, Reservation,
    pool::{Reusable, Spares},
};
use crate::{
    Money,
    value::{headers::Member, name::Name},
};
use smol_str::SmolStr;
use std::thread::LocalKey;

thread_local!(static SPARES: Spares<Applied> = const { Spares::new(None) });

/// A named limit after the decision.
#[derive(Clone, Copy, Debug)]
pub(super) struct AppliedLimit {
    pub(super) name: Name,
    pub(super) sends_headers: bool,
    pub(super) member: Member,
}

#[derive(Debug, Default)]
pub(super) struct Applied {
    pub(super) limits: Vec<AppliedLimit>,
    /// The shadows that it did not fit.
    pub(super) would_deny: Vec<Name>,
    pub(super) places: Option<Places>,
    pub(super) reservation: Option<Reservation>,
    /// An account that has no handle, with its spend if that is known.
    pub(super) named: Option<(SmolStr, Option<Money>)>,
}

impl Reusable for Applied {
    const SPARES: &LocalKey<Spares<Self>> = &SPARES;

    #[inline]
    fn clear(&mut self) {
        self.limits.clear();
        self.would_deny.clear();
        if self.places.is_some() || self.reservation.is_some() || self.named.is_some() {
            (self.places, self.reservation, self.named) = (None, None, None);
        }
    }
}
