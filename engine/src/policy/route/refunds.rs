//! The statuses on which a route gives back what a request has reserved.

use crate::policy::fault::{Fault, ensure};
use std::{collections::BTreeSet, sync::Arc};

/// Those of a route that names none, and of a request without a route.
const USUAL: [u16; 3] = [500, 502, 503];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Refunds(Option<Arc<BTreeSet<u16>>>);

impl Refunds {
    pub(super) fn on(statuses: impl IntoIterator<Item = u16>) -> Refunds {
        Refunds(Some(Arc::new(statuses.into_iter().collect())))
    }

    /// `None` unless the route names them.
    pub(crate) fn named(&self) -> Option<&BTreeSet<u16>> {
        self.0.as_deref()
    }

    pub(crate) fn include(&self, status: u16) -> bool {
        (self.named()).map_or(USUAL.contains(&status), |named| named.contains(&status))
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        self.named().into_iter().flatten().try_for_each(|status| {
            let is_status = (100..600).contains(status);
            ensure(is_status, "refund_on", || not_a_status(status))
        })
    }
}

pub(in crate::policy) fn not_a_status(given: impl std::fmt::Display) -> String {
    format!("{given} is neither a status from 100 to 599 nor a class such as \"4xx\"")
}
