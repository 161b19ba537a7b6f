//! Amounts that were charged in advance, and their settling.

use super::pool::{Pooled, Reusable, Spares};
use crate::{
    Account,
    memory::{Held, MemoryStore},
};
use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

thread_local!(static SPARES: Spares<Vec<Held>> = const { Spares::new(None) });

impl Reusable for Vec<Held> {
    const SPARES: &std::thread::LocalKey<Spares<Self>> = &SPARES;

    #[inline]
    fn clear(&mut self) {
        Vec::clear(self);
    }
}

type HeldAmounts = Pooled<Vec<Held>>;

fn all(held: &HeldAmounts) -> &[Held] {
    held.get().map_or(&[], Vec::as_slice)
}

type Confirmation = Pin<Box<dyn Future<Output = bool> + Send>>;

/// What a request reserved in a shared store.
pub(crate) trait RemoteReservation: Send + Sync {
    /// Goes ahead even if the future is dropped. That tells whether the store confirmed it.
    fn settle(self: Box<Self>, amounts: &[(&str, u64)]) -> Confirmation;

    /// Writes what any node needs to settle it. False if only this one can.
    #[cfg_attr(not(all(feature = "redis", feature = "tower")), allow(dead_code))]
    fn export(&self, _: &mut Vec<u8>) -> bool {
        false
    }
}

/// The amounts that an admitted request has reserved. Keep it for as long as the answer takes,
/// and settle it with the true ones. If it is dropped, they stay as reserved.
pub struct Reservation(Kept);

enum Kept {
    ByAccount(Account, HeldAmounts),
    ByLimiter(Arc<MemoryStore>, HeldAmounts),
    Remote(Box<dyn RemoteReservation>),
}

impl Reservation {
    /// An account leads to its limiter, and fewer threads share its count.
    #[inline(always)]
    pub(crate) fn local(
        store: &Arc<MemoryStore>,
        account: Option<&Account>,
        held: HeldAmounts,
    ) -> Reservation {
        Reservation(match account {
            Some(account) => Kept::ByAccount(account.clone(), held),
            None => Kept::ByLimiter(store.clone(), held),
        })
    }

    pub(crate) fn remote(reservation: Box<dyn RemoteReservation>) -> Reservation {
        Reservation(Kept::Remote(reservation))
    }

    /// See [`RemoteReservation::export`].
    #[cfg(all(feature = "redis", feature = "tower"))]
    pub(crate) fn export(&self, out: &mut Vec<u8>) -> bool {
        matches!(&self.0, Kept::Remote(remote) if remote.export(out))
    }

    /// Gives the true amounts by name, from 0 up. One that is left out stays as reserved, and
    /// one that was not reserved is ignored.
    ///
    /// What was reserved too much leaves the window, if it still counts. An excess is charged
    /// now, whether or not it fits.
    ///
    /// In process this is done when the call returns. With Redis it is then under way, and the
    /// result can be awaited to know that it has arrived.
    pub fn settle(self, amounts: &[(&str, u64)]) -> Settling {
        match self.0 {
            Kept::ByAccount(account, held) => {
                account
                    .store()
                    .settle(Some(account.own_windows()), all(&held), amounts)
            }
            Kept::ByLimiter(store, held) => store.settle(None, all(&held), amounts),
            Kept::Remote(reservation) => return Settling(Some(reservation.settle(amounts))),
        }
        Settling(None)
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").finish_non_exhaustive()
    }
}

/// A settlement, which goes ahead whether or not this is awaited. It gives `false` if a shared
/// store did not confirm it.
pub struct Settling(Option<Confirmation>);

impl Future for Settling {
    type Output = bool;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<bool> {
        (self.0.as_mut()).map_or(Poll::Ready(true), |waiting| waiting.as_mut().poll(cx))
    }
}

impl fmt::Debug for Settling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settling").finish_non_exhaustive()
    }
}
