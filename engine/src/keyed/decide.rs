//! A charge as the decision that a layer presents.

use super::{
    KeyedLimiter, KeyedReservation,
    charge::{Asker, Receipts},
};
use crate::{
    Decision, Layer,
    table::Key,
    value::{
        caption::Caption,
        usage::{LayerAnswer, Wait},
    },
};

impl KeyedLimiter {
    /// Charges 1. Under a quota on requests in flight, an admission comes with its place.
    #[inline]
    pub(crate) fn decide(
        &self,
        key: Key,
        layer: Layer,
    ) -> (Decision, Option<Box<KeyedReservation>>) {
        let mut receipts = Receipts::new();
        let ((result, seconds), quotas) = self.0.charge(key, 1, Asker::Anyone, Some(&mut receipts));
        let (usage, wait) = match result {
            Ok(usage) => (usage, Wait::NONE),
            Err(refused) => (refused.usage, refused.wait),
        };
        let caption = Caption::of_quota(layer, seconds);
        let decision = Decision::of_window(caption, LayerAnswer { usage, wait });
        if quotas.in_flight.is_none() || result.is_err() {
            self.0.quotas.end(quotas);
            return (decision, None);
        }
        let place = KeyedReservation {
            quotas,
            key,
            usage,
            receipts,
        };
        (decision, Some(Box::new(place)))
    }

    /// Whether another handle shares its counts.
    #[cfg(feature = "actix")]
    pub(crate) fn has_clones(&self) -> bool {
        std::sync::Arc::strong_count(&self.0) > 1
    }
}
