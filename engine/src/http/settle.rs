//! Settling by a response header, or by the handler's own hand.

use super::config::SettlementHook;
use crate::{Reservation, Settling};
use http::{HeaderMap, HeaderName};
use smallvec::SmallVec;
use std::{
    fmt,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

const SETTLE: &str = "x-ratelimit-settle";

/// A reservation that goes to whoever takes it first: the handler, or the header of its answer.
pub(super) struct Unsettled {
    pub(super) id: u64,
    reservation: Mutex<Option<Reservation>>,
    hook: Option<SettlementHook>,
}

impl Unsettled {
    pub(super) fn new(reservation: Reservation, hook: Option<SettlementHook>) -> Arc<Unsettled> {
        static IDS: AtomicU64 = AtomicU64::new(1);
        Arc::new(Unsettled {
            // Relaxed: the number only has to be new.
            id: IDS.fetch_add(1, Relaxed),
            reservation: Mutex::new(Some(reservation)),
            hook,
        })
    }

    pub(super) fn take(&self) -> Option<Reservation> {
        let reservation = self.reservation.lock();
        reservation.unwrap_or_else(PoisonError::into_inner).take()
    }

    pub(super) fn settle_by(&self, headers: &HeaderMap) -> Option<Settling> {
        let lines = headers.get_all(SETTLE).into_iter();
        let items = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
        let amounts: SmallVec<[_; 4]> = items.filter_map(amount).collect();
        if amounts.is_empty() {
            return None;
        }
        let settling = self.take()?.settle(&amounts);
        if let Some(hook) = &self.hook {
            hook(self.id, &amounts);
        }
        Some(settling)
    }
}

impl fmt::Debug for Unsettled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Unsettled").field(&self.id).finish()
    }
}

/// Reads `tokens=50`. Anything else settles nothing, so the amount stays as reserved.
fn amount(item: &[u8]) -> Option<(&str, u64)> {
    let (name, digits) = str::from_utf8(item).ok()?.split_once('=')?;
    let digits = digits.trim_ascii();
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| (name.trim_ascii(), digits.parse().unwrap_or(u64::MAX)))
}

/// Keeps the header from the client.
#[inline]
pub(super) fn strip(headers: &mut HeaderMap) {
    // An answer has few headers, and comparing their names is cheaper than hashing ours.
    if headers.keys().any(|name| name.as_str() == SETTLE) {
        headers.remove(HeaderName::from_static(SETTLE));
    }
}
