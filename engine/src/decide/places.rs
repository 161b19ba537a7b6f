//! The places in flight that a request holds.

use crate::{Account, memory::HeldPlace};
use smallvec::SmallVec;
use std::{
    fmt,
    sync::{Arc, OnceLock},
};

/// Holds a value of the host's, which is dropped with the last of a request's places.
pub(crate) type Passenger = Arc<OnceLock<Box<dyn Send + Sync>>>;

/// What a request holds in a shared store. Dropping it frees the places.
#[cfg_attr(not(all(feature = "redis", feature = "tower")), allow(dead_code))]
pub(crate) trait RemotePlaces: Send + Sync {
    /// Writes what any node needs to free them. False if only this one can.
    fn export(&self, _: &mut Vec<u8>) -> bool {
        false
    }

    /// Leaves them to the store, where each ends at its limit's `max_hold` unless it is freed.
    fn hand_over(self: Box<Self>) {}
}

/// The places that an admitted request holds under limits on requests in flight. Keep it for as
/// long as the answer takes. They are free again when it is dropped.
///
/// ```
/// use ringlimit::{Limit, Limiter, Policy, Request};
///
/// let streams = Limit::in_flight("streams", 1).by(["account"]);
/// let limiter = Limiter::new(Policy::builder().limit(streams).build()?);
/// let acme = limiter.account("acme");
/// let ask = || limiter.decide(&Request::new(), || &acme);
///
/// let places = ask().take_places();
/// assert_eq!(ask().denied_by(), Some("streams"));
/// drop(places);
/// assert!(ask().is_admitted());
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[derive(Default)]
#[must_use = "the places are free again as soon as this is dropped"]
pub struct Places {
    /// It keeps the windows of the limits that are by the account alone.
    pub(super) account: Option<Account>,
    pub(super) local: SmallVec<[HeldPlace; 1]>,
    pub(super) remote: Option<Box<dyn RemotePlaces>>,
    #[cfg_attr(not(feature = "tower"), allow(dead_code))]
    pub(super) passenger: Option<Passenger>,
}

impl Places {
    #[cfg(any(feature = "redis", feature = "tower"))]
    pub(crate) fn remote(remote: Box<dyn RemotePlaces>) -> Places {
        let mut places = Places::default();
        places.remote = Some(remote);
        places
    }

    /// See [`RemotePlaces::export`].
    #[cfg(all(feature = "redis", feature = "tower"))]
    pub(crate) fn export(&self, out: &mut Vec<u8>) -> bool {
        self.local.is_empty() && self.remote.as_ref().is_some_and(|it| it.export(out))
    }

    /// See [`RemotePlaces::hand_over`].
    #[cfg(all(feature = "redis", feature = "tower"))]
    pub(crate) fn hand_over(mut self) {
        if let Some(remote) = self.remote.take() {
            remote.hand_over();
        }
    }

    /// Each place by itself, with its limit's `max_hold` if that is known here.
    #[cfg(feature = "tower")]
    pub(crate) fn into_holds(mut self) -> Vec<(Option<std::time::Duration>, Places)> {
        let alone = |place: HeldPlace| {
            let max_hold = place.max_hold;
            let places = Places {
                account: self.account.clone(),
                local: smallvec::smallvec![place],
                remote: None,
                passenger: self.passenger.clone(),
            };
            (max_hold, places)
        };
        let remote = self.remote.take().map(|it| (None, Places::remote(it)));
        self.local.drain(..).map(alone).chain(remote).collect()
    }
}

impl Drop for Places {
    fn drop(&mut self) {
        let own = self.account.as_ref().map(Account::own_windows);
        self.local.drain(..).for_each(|place| place.free(own));
    }
}

impl fmt::Debug for Places {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Places").finish_non_exhaustive()
    }
}
