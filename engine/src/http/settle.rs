//! Settling by an answer's header, its usage, its trailer or its status, or by the handler's hand.

use super::{
    config::SettlementHook,
    counters::Lapses,
    incoming::Found,
    usage::{Reader, Told},
};
use crate::{
    Report, Reservation, Settling,
    policy::{Metering, Refunds, UsageSource},
    value::name::Name,
    wire::syntax,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header::TRAILER};
use smallvec::SmallVec;
use smol_str::SmolStr;
use std::{
    fmt, mem,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

const SETTLE: &str = "x-ratelimit-settle";

/// A number for a request that is to be settled.
pub(super) fn next_id() -> u64 {
    static IDS: AtomicU64 = AtomicU64::new(1);
    // Relaxed: the number only has to be new.
    IDS.fetch_add(1, Relaxed)
}

/// True amounts by name. Of two for one name, the first counts.
type Amounts = SmallVec<[(SmolStr, u64); 2]>;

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
    /// The route's, if it has `usage` and the layer sees its answers.
    pub(super) metering: Option<Arc<Metering>>,
    lapses: Arc<Lapses>,
}

impl Unsettled {
    /// Takes the report's reservation, if it has one. `id` is that of its ticket.
    #[inline]
    pub(super) fn of(
        report: &mut Report,
        found: &Found<'_>,
        id: Option<u64>,
    ) -> Option<Arc<Unsettled>> {
        let reservation = report.take_reservation()?;
        Some(Unsettled::new(
            reservation,
            id.unwrap_or_else(next_id),
            report.account().is_some(),
            found,
        ))
    }

    fn new(
        reservation: Reservation,
        id: u64,
        has_account: bool,
        found: &Found<'_>,
    ) -> Arc<Unsettled> {
        found.with_resolved(|request| {
            let reserved = request.limits(has_account).filter_map(|it| {
                Some(Reserved {
                    limit: it.limit().name_id(),
                    name: it.limit().amount()?.into(),
                    amount: it.amount(),
                })
            });
            let route = found.route();
            let metering = route.and_then(|route| route.metering());
            let metering = metering.filter(|it| !(it.usage.is_empty() || found.config.decide_only));
            Arc::new(Unsettled {
                id,
                reservation: Mutex::new(Some(reservation)),
                reserved: reserved.collect(),
                refunds: route.map(|it| it.refunds.clone()).unwrap_or_default(),
                hook: found.config.on_settlement.clone(),
                metering: metering.cloned(),
                lapses: found.config.tally.lapses.clone(),
            })
        })
    }

    pub(super) fn take(&self) -> Option<Reservation> {
        let reservation = self.reservation.lock();
        reservation.unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Settles as the answer's head says, or leaves that to its body. Either way the report's
    /// figures follow what the head says.
    pub(super) fn on_answer(
        self: Arc<Self>,
        (status, headers): (StatusCode, &HeaderMap),
        hides_usage: bool,
        report: &mut Report,
    ) -> (Option<Settling>, Option<Deferred>) {
        let told = self.amounts_in(headers);
        let refund = self.refund_for(status).filter(|_| told.is_empty());
        let by_head = refund.as_ref().unwrap_or(&told);
        for reserved in &self.reserved {
            if let Some(amount) = value_of(by_head, &reserved.name) {
                report.show_settled(reserved.limit, reserved.amount, amount);
            }
        }
        let is_open = |name: &str| value_of(&told, name).is_none();
        let has_usage = self.usage().next().is_some();
        let reader = has_usage.then(|| Reader::new(self.usage(), headers, hides_usage));
        let reader = reader.flatten().map(Box::new);
        let awaits_trailer = self.reserved.iter().any(|it| is_open(&it.name))
            && items(headers, TRAILER).any(is_our_name);
        // gRPC sends trailers without announcing them.
        let waits = by_head.is_empty()
            || awaits_trailer
            || reader.is_some() && self.usage().any(|(name, _)| is_open(name));
        let settling = (!waits).then(|| self.settle(by_head)).flatten();
        let is_needed = waits || reader.as_deref().is_some_and(Reader::may_shorten);
        let deferred = is_needed.then(|| Deferred {
            unsettled: self,
            told,
            refund,
            reader,
            awaits_trailer,
            is_settled: !waits,
        });
        (settling, deferred)
    }

    /// For a handler that has panicked, or has given an error in place of an answer.
    pub(super) fn settle_failure(&self) {
        if let Some(nothing) = self.refund_for(StatusCode::INTERNAL_SERVER_ERROR) {
            self.settle(&nothing);
        }
    }

    fn refund_for(&self, status: StatusCode) -> Option<Amounts> {
        let nothing = || {
            self.reserved
                .iter()
                .map(|it| (it.name.clone(), 0))
                .collect()
        };
        self.refunds.include(status.as_u16()).then(nothing)
    }

    fn settle(&self, amounts: &Amounts) -> Option<Settling> {
        let amounts: SmallVec<[_; 4]> = amounts.iter().map(|it| (&*it.0, it.1)).collect();
        let settling = self.take()?.settle(&amounts);
        if let Some(hook) = &self.hook {
            hook(self.id, &amounts);
        }
        Some(settling)
    }

    fn is_taken(&self) -> bool {
        let reservation = self.reservation.lock();
        reservation
            .unwrap_or_else(PoisonError::into_inner)
            .is_none()
    }

    fn reserved_as(&self, name: &str) -> Option<u64> {
        (self.reserved.iter().find(|it| it.name == name)).map(|it| it.amount)
    }

    /// The route's sources for the amounts that some limit has reserved.
    fn usage(&self) -> impl Iterator<Item = &(SmolStr, UsageSource)> {
        let all = self.metering.iter().flat_map(|it| &it.usage);
        all.filter(|(name, _)| self.reserved_as(name).is_some())
    }

    /// The reserved amounts that the header gives. It may name others too, but if one stays as
    /// reserved beside an item that was of no use, that is likely a mistake, and is counted.
    fn amounts_in(&self, headers: &HeaderMap) -> Amounts {
        let (mut amounts, mut has_stray) = (Amounts::new(), false);
        for item in items(headers, const { HeaderName::from_static(SETTLE) }) {
            match self.read(item) {
                Some(amount) => amounts.push(amount),
                None => has_stray = true,
            }
        }
        let stays = |it: &Reserved| value_of(&amounts, &it.name).is_none();
        if has_stray && self.reserved.iter().any(stays) {
            self.lapses.unreadable.fetch_add(1, Relaxed);
        }
        amounts
    }

    /// Reads `tokens=50`, with the name in any letter case.
    fn read(&self, item: &[u8]) -> Option<(SmolStr, u64)> {
        let (name, number) = str::from_utf8(item).ok()?.split_once('=')?;
        let (name, number) = (name.trim_ascii(), number.trim_ascii());
        let mut known = self.reserved.iter().map(|it| &it.name);
        let exact = known.clone().find(|&it| it == name);
        let name = exact.or_else(|| known.find(|it| it.eq_ignore_ascii_case(name)))?;
        Some((name.clone(), syntax::amount(number)?))
    }
}

/// A settlement that waits for the answer's body. It is made at the latest when this is dropped.
pub(super) struct Deferred {
    unsettled: Arc<Unsettled>,
    /// By the header, and then by the trailer.
    told: Amounts,
    /// What the status settles, if the answer tells nothing.
    refund: Option<Amounts>,
    reader: Option<Box<Reader>>,
    awaits_trailer: bool,
    is_settled: bool,
}

impl Deferred {
    /// Gives what is to be passed on.
    #[inline]
    pub(super) fn read(&mut self, data: Bytes) -> Bytes {
        match &mut self.reader {
            Some(reader) => reader.read(data),
            None => data,
        }
    }

    pub(super) fn read_trailers(&mut self, trailers: &HeaderMap) {
        self.told.extend(self.unsettled.amounts_in(trailers));
    }

    /// The body has ended in good order. Gives what is still to be passed on.
    pub(super) fn end(&mut self) -> Bytes {
        self.reader
            .as_deref_mut()
            .map(Reader::end)
            .unwrap_or_default()
    }

    pub(super) fn may_shorten(&self) -> bool {
        self.reader.as_deref().is_some_and(Reader::may_shorten)
    }

    /// A client may hang up and ask again as soon as it has the last event, before the body ends.
    #[inline]
    pub(super) fn settle_if_told(&mut self) -> Option<Settling> {
        let is_told = self.reader.as_deref().is_some_and(Reader::is_done);
        (is_told && !self.awaits_trailer).then(|| self.settle())?
    }

    pub(super) fn settle(&mut self) -> Option<Settling> {
        if mem::replace(&mut self.is_settled, true) || self.unsettled.is_taken() {
            return None;
        }
        let (unsettled, mut amounts) = (&self.unsettled, mem::take(&mut self.told));
        let mut begun = Amounts::new();
        for (name, told) in self.reader.iter().flat_map(|reader| reader.told()) {
            match told {
                _ if value_of(&amounts, name).is_some() => {}
                Told::Exactly(amount) => amounts.push((name.into(), amount)),
                Told::AtLeast(amount) if Some(amount) > unsettled.reserved_as(name) => {
                    begun.push((name.into(), amount));
                }
                Told::AtLeast(_) => {}
            }
        }
        if amounts.is_empty() {
            amounts = self.refund.take().unwrap_or_default();
        }
        if (unsettled.usage()).any(|(name, _)| value_of(&amounts, name).is_none()) {
            unsettled.lapses.untold.fetch_add(1, Relaxed);
            amounts.extend(begun);
        }
        // With nothing to settle, the handler may still take the reservation.
        (!amounts.is_empty()).then(|| unsettled.settle(&amounts))?
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        self.settle();
    }
}

fn value_of(amounts: &Amounts, name: &str) -> Option<u64> {
    amounts.iter().find(|it| it.0 == name).map(|it| it.1)
}

/// Those of a header that is a list, over all its lines.
fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    let items = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    (items.map(<[u8]>::trim_ascii)).filter(|item| !item.is_empty())
}

fn is_our_name(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(SETTLE.as_bytes())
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

/// Keeps the header from the client, and its announcement as a trailer too.
#[inline]
pub(super) fn strip(headers: &mut HeaderMap) {
    // An answer has few headers, and comparing their names is cheaper than hashing ours.
    if (headers.keys()).any(|name| matches!(name.as_str(), SETTLE | "trailer")) {
        headers.remove(const { HeaderName::from_static(SETTLE) });
        strip_announcement(headers);
    }
}

fn strip_announcement(headers: &mut HeaderMap) {
    if items(headers, TRAILER).any(is_our_name) {
        let others = Vec::from_iter(items(headers, TRAILER).filter(|name| !is_our_name(name)));
        match HeaderValue::from_bytes(&others.join(&b", "[..])) {
            Ok(others) if !others.is_empty() => headers.insert(TRAILER, others),
            _ => headers.remove(TRAILER),
        };
    }
}

/// `None` if nothing else is left.
pub(super) fn strip_trailers(mut trailers: HeaderMap) -> Option<HeaderMap> {
    strip(&mut trailers);
    (!trailers.is_empty()).then_some(trailers)
}
