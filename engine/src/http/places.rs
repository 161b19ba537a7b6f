//! A request's places in flight, which last as long as its answer unless the handler takes them.

use crate::Places;
use std::sync::{Arc, Mutex, PoisonError};

/// What the handler's [`Admission`](super::Admission) has. A copy that it keeps holds no place.
#[derive(Clone, Debug)]
pub(super) struct SharedPlaces(Arc<Mutex<Option<Places>>>);

impl SharedPlaces {
    pub(super) fn take(&self) -> Option<Places> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// Goes with the handler's future, and then with the answer's body. It frees what was not taken.
pub(super) struct HeldPlaces(SharedPlaces);

impl HeldPlaces {
    pub(super) fn new(places: Places) -> HeldPlaces {
        HeldPlaces(SharedPlaces(Arc::new(Mutex::new(Some(places)))))
    }

    pub(super) fn share(&self) -> SharedPlaces {
        self.0.clone()
    }
}

impl Drop for HeldPlaces {
    fn drop(&mut self) {
        drop(self.0.take());
    }
}
