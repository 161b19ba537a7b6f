//! The places in flight that a request holds.

use std::fmt;

/// What a request holds in a shared store. Dropping it frees the places.
pub(crate) trait RemotePlaces: Send + Sync {}

/// The places that an admitted request holds under limits on requests in flight. Keep it for as
/// long as the answer takes. They are free again when it is dropped.
#[must_use = "the places are free again as soon as this is dropped"]
pub struct Places(#[expect(dead_code)] Box<dyn RemotePlaces>);

impl Places {
    #[allow(dead_code)]
    pub(crate) fn remote(places: Box<dyn RemotePlaces>) -> Places {
        Places(places)
    }
}

impl fmt::Debug for Places {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Places").finish_non_exhaustive()
    }
}
