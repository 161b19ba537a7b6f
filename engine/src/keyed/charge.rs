//! One key's windows under every quota.

use super::{
    Refused, Shared,
    quotas::{Counted, KeyQuotas},
};
use crate::{
    Usage,
    table::{Key, Part, Place, Table, charge_all},
    time::{ticks::Ticks, timer::Now},
    window::{WindowAnswer, WindowRequest},
};
use smallvec::SmallVec;

/// In the order of the quotas.
pub(super) type Parts<'a> = SmallVec<[Part<'a>; 4]>;

#[inline(always)]
fn result(
    ticks: Ticks,
    answer: WindowAnswer,
    request: WindowRequest,
    now: Now,
) -> Result<Usage, Refused> {
    let usage = ticks.in_seconds(answer, request, now).usage();
    if answer.fits() {
        return Ok(usage);
    }
    Err(Refused {
        wait_tenths: (ticks.wait_in_tenths(answer, request, now)).unwrap_or(u32::MAX),
        period_seconds: ticks.period().seconds(),
        usage,
    })
}

/// What each quota says.
pub(super) fn results(
    quotas: &[Counted],
    parts: &[Part<'_>],
    now: Now,
) -> impl Iterator<Item = Result<Usage, Refused>> {
    (quotas.iter().zip(parts))
        .map(move |(quota, part)| result(quota.table.ticks(), part.answer, part.request, now))
}

/// The refusal with the longest wait, or else the window with the least room. On a tie, the first.
pub(super) fn reported(
    results: impl Iterator<Item = Result<Usage, Refused>>,
) -> Result<Usage, Refused> {
    let rank = |result: &Result<Usage, Refused>| match result {
        Err(refused) => (0, u32::MAX - refused.wait_tenths),
        Ok(usage) => (1, usage.remaining()),
    };
    results.min_by_key(rank).expect("a limiter has a quota")
}

/// Who asks for a charge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asker {
    Anyone,
    /// What it gives back it would only hear of itself, and ask again without end.
    #[cfg(feature = "wait")]
    FirstWaiter,
}

impl Shared {
    #[inline(always)]
    pub(super) fn charge(&self, key: Key, cost: u32, asker: Asker) -> Result<Usage, Refused> {
        let Some((table, limit)) = self.quotas.plain() else {
            return self.charge_by_quotas(key.to_hash(), cost, asker);
        };
        let now = self.timer.now();
        let request = table.ticks().request(now, limit, cost);
        let at_home = table.try_charge(
            key,
            request,
            #[inline(always)]
            |answer| result(table.ticks(), answer, request, now),
        );
        match at_home {
            Some(result) => result,
            None => self.charge_anywhere(key.to_hash(), table, now, limit, cost),
        }
    }

    /// This and the next start from plain values, so that the common case keeps nothing in
    /// memory for them.
    #[inline(never)]
    fn charge_anywhere(
        &self,
        hash: u128,
        table: &Table,
        now: Now,
        limit: u32,
        cost: u32,
    ) -> Result<Usage, Refused> {
        let request = table.ticks().request(now, limit, cost);
        let answer = table.charge(Key::of_hash(hash), request, &self.timer);
        result(table.ticks(), answer, request, now)
    }

    #[inline(never)]
    fn charge_by_quotas(&self, hash: u128, cost: u32, asker: Asker) -> Result<Usage, Refused> {
        let key = Key::of_hash(hash);
        self.charge_each(&self.quotas.of(key), key, cost, asker).0
    }

    #[inline(never)]
    pub(super) fn charge_each<'a>(
        &self,
        quotas: &'a KeyQuotas,
        key: Key,
        cost: u32,
        asker: Asker,
    ) -> (Result<Usage, Refused>, Parts<'a>) {
        let (mut parts, now) = self.parts(quotas, key, cost);
        charge_all(&mut parts, &self.timer);
        if asker == Asker::Anyone && parts.iter().any(|part| part.given_back) {
            self.room_was_made(Some(key));
        }
        (reported(results(&quotas.all, &parts, now)), parts)
    }

    /// What each quota would say, charging nothing.
    pub(super) fn look(&self, key: Key, cost: u32) -> Vec<Result<Usage, Refused>> {
        let quotas = self.quotas.of(key);
        let (mut parts, now) = self.parts(&quotas, key, cost);
        for part in &mut parts {
            part.look();
        }
        results(&quotas.all, &parts, now).collect()
    }

    #[inline]
    fn parts<'a>(&self, quotas: &'a KeyQuotas, key: Key, cost: u32) -> (Parts<'a>, Now) {
        let now = self.timer.now();
        let part = |(quota, &limit): (&'a Counted, &u32)| {
            let request = quota.table.ticks().request(now, limit, cost);
            Part::new(Place::InTable(&quota.table, key), request)
        };
        let parts = quotas.all.iter().zip(&quotas.limits).map(part);
        (parts.collect(), now)
    }
}
