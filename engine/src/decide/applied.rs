//! What a report holds of named limits, and of an account in Redis. It lives apart, so that a
//! report without either stays small.

use super::{
    Reservation,
    pool::{Reusable, Spares},
};
use crate::{Money, Usage, value::name::Name};
use smol_str::SmolStr;
use std::thread::LocalKey;

thread_local!(static SPARES: Spares<Applied> = const { Spares::new(None) });

/// A named limit after the decision.
#[derive(Clone, Copy, Debug)]
pub(super) struct AppliedLimit {
    pub(super) name: Name,
    pub(super) sends_headers: bool,
    pub(super) usage: Usage,
}

#[derive(Debug, Default)]
pub(super) struct Applied {
    pub(super) limits: Vec<AppliedLimit>,
    pub(super) reservation: Option<Reservation>,
    /// An account that has no handle, with its spend if that is known.
    pub(super) named: Option<(SmolStr, Option<Money>)>,
}

impl Reusable for Applied {
    const SPARES: &LocalKey<Spares<Self>> = &SPARES;

    #[inline]
    fn clear(&mut self) {
        self.limits.clear();
        if self.reservation.is_some() || self.named.is_some() {
            (self.reservation, self.named) = (None, None);
        }
    }
}
