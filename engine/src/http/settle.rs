//! Settling by a response's header or its status, or by the handler's own hand.

use super::{config::SettlementHook, incoming::Found};
use crate::{Report, Reservation, Settling, policy::Refunds, value::name::Name};
use http::{HeaderMap, HeaderName, StatusCode};
use smallvec::SmallVec;
use smol_str::SmolStr;
use std::{
    fmt,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

const SETTLE: &str = "x-ratelimit-settle";

type Amounts<'a> = SmallVec<[(&'a str, u64); 4]>;

/// What one named limit has reserved.
struct Reserved {
    limit: Name,
    name: SmolStr,
    amount: u64,
}

/// A reservation that goes to whoever takes it first: the handler, or its answer.
pub(super) struct Unsettled {
    pub(super) id: u64,
    reservation: Mutex<Option<Reservation>>,
    reserved: SmallVec<[Reserved; 2]>,
    refunds: Refunds,
    hook: Option<SettlementHook>,
    /// The layer's count of headers that it could not follow. Relaxed: it publishes nothing.
    unreadable: Arc<AtomicU64>,
}

impl Unsettled {
    /// Takes the report's reservation, if it has one.
    #[inline]
    pub(super) fn of(report: &mut Report, found: &Found<'_>) -> Option<Arc<Unsettled>> {
        let reservation = report.take_reservation()?;
        Some(Unsettled::new(
            reservation,
            report.account().is_some(),
            found,
        ))
    }

    fn new(reservation: Reservation, has_account: bool, found: &Found<'_>) -> Arc<Unsettled> {
        static IDS: AtomicU64 = AtomicU64::new(1);
        found.with_resolved(|request| {
            let reserved = request.limits(has_account).filter_map(|it| {
                Some(Reserved {
                    limit: it.limit().name_id(),
                    name: it.limit().amount()?.into(),
                    amount: it.amount(),
                })
            });
            let route = request.route().map(|at| &found.policy.routes()[at]);
            Arc::new(Unsettled {
                // Relaxed: the number only has to be new.
                id: IDS.fetch_add(1, Relaxed),
                reservation: Mutex::new(Some(reservation)),
                reserved: reserved.collect(),
                refunds: route.map(|it| it.refunds.clone()).unwrap_or_default(),
                hook: found.config.on_settlement.clone(),
                unreadable: found.config.tally.unreadable_settlements.clone(),
            })
        })
    }

    pub(super) fn take(&self) -> Option<Reservation> {
        let reservation = self.reservation.lock();
        reservation.unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Settles as the answer says, and brings the report's figures up to date.
    pub(super) fn settle_by(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        report: &mut Report,
    ) -> Option<Settling> {
        let amounts = Some(self.amounts_in(headers)).filter(|it| !it.is_empty());
        let amounts = amounts.or_else(|| self.refund_for(status))?;
        let settling = self.settle(&amounts)?;
        for reserved in &self.reserved {
            if let Some(amount) = value_of(&amounts, &reserved.name) {
                report.show_settled(reserved.limit, reserved.amount, amount);
            }
        }
        Some(settling)
    }

    /// For a handler that has panicked, or has given an error in place of an answer.
    pub(super) fn settle_failure(&self) {
        if let Some(nothing) = self.refund_for(StatusCode::INTERNAL_SERVER_ERROR) {
            self.settle(&nothing);
        }
    }

    fn refund_for(&self, status: StatusCode) -> Option<Amounts<'_>> {
        let nothing = || self.reserved.iter().map(|it| (&*it.name, 0)).collect();
        self.refunds.include(status.as_u16()).then(nothing)
    }

    fn settle(&self, amounts: &Amounts<'_>) -> Option<Settling> {
        let settling = self.take()?.settle(amounts);
        if let Some(hook) = &self.hook {
            hook(self.id, amounts);
        }
        Some(settling)
    }

    /// The reserved amounts that the header gives. It may name others too, but if one stays as
    /// reserved beside an item that was of no use, that is likely a mistake, and is counted.
    fn amounts_in(&self, headers: &HeaderMap) -> Amounts<'_> {
        let (mut amounts, mut has_stray) = (Amounts::new(), false);
        let lines = headers.get_all(SETTLE).into_iter();
        let items = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
        for item in items.filter(|item| !item.trim_ascii().is_empty()) {
            match self.read(item) {
                Some(amount) => amounts.push(amount),
                None => has_stray = true,
            }
        }
        let stays = |it: &Reserved| value_of(&amounts, &it.name).is_none();
        if has_stray && self.reserved.iter().any(stays) {
            self.unreadable.fetch_add(1, Relaxed);
        }
        amounts
    }

    /// Reads `tokens=50`, with the name in any letter case. A fraction is rounded up.
    fn read(&self, item: &[u8]) -> Option<(&str, u64)> {
        let (name, number) = str::from_utf8(item).ok()?.split_once('=')?;
        let (name, number) = (name.trim_ascii(), number.trim_ascii());
        let mut known = self.reserved.iter().map(|it| &*it.name);
        let exact = known.clone().find(|&it| it == name);
        let name = exact.or_else(|| known.find(|it| it.eq_ignore_ascii_case(name)))?;
        let is_plain = number.starts_with(|first: char| first.is_ascii_digit());
        let number = number.parse::<f64>().ok().filter(|_| is_plain)?;
        Some((name, number.ceil() as u64))
    }
}

/// Of two values for one name, the first counts.
fn value_of(amounts: &Amounts<'_>, name: &str) -> Option<u64> {
    amounts.iter().find(|it| it.0 == name).map(|it| it.1)
}

impl fmt::Debug for Unsettled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Unsettled").field(&self.id).finish()
    }
}

/// Runs some of the handler, and counts a panic as a 500.
#[inline(always)]
pub(super) fn guarded<T>(unsettled: Option<&Unsettled>, run: impl FnOnce() -> T) -> T {
    struct OnPanic<'a>(Option<&'a Unsettled>);
    impl Drop for OnPanic<'_> {
        fn drop(&mut self) {
            self.0.inspect(|it| it.settle_failure());
        }
    }
    let guard = OnPanic(unsettled);
    let result = run();
    std::mem::forget(guard);
    result
}

/// Keeps the header from the client.
#[inline]
pub(super) fn strip(headers: &mut HeaderMap) {
    // An answer has few headers, and comparing their names is cheaper than hashing ours.
    if headers.keys().any(|name| name.as_str() == SETTLE) {
        headers.remove(HeaderName::from_static(SETTLE));
    }
}
