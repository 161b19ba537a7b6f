//! The quotas in force, each with its column of a table.

use super::{Common, own_limits::OwnLimits, pause::Pauses};
use crate::{
    Error, Kind, Quota,
    meter::Metering,
    sync::live::{Cached, thread_cache},
    table::{Sizing, Table},
    value::usage::nanos,
};
use std::sync::Arc;

/// The most quotas of one limiter.
const MAX_QUOTAS: usize = 16;

/// A quota with its windows. Quotas that came together share a table, so a key is looked up once.
#[derive(Clone)]
pub(super) struct Counted {
    pub(super) quota: Quota,
    /// That of the quota, in nanoseconds.
    pub(super) period: u64,
    /// The length of its window, as headers give it.
    pub(super) seconds: u32,
    pub(super) metering: Metering,
    pub(super) table: Arc<Table>,
    pub(super) column: usize,
}

impl Counted {
    fn counts_for(&self, quota: &Quota) -> bool {
        let rolls = matches!(quota.kind(), Kind::Rolling { .. });
        self.quota.kind().counts_like(quota.kind())
            && (!rolls || self.quota.is_strict() == quota.is_strict())
    }
}

pub(super) struct Quotas {
    pub(super) common: Arc<Common>,
    pub(super) list: Box<[Counted]>,
    /// `None` until a key has been given one. It is changed in place.
    own_limits: Option<Arc<OwnLimits>>,
    /// `None` until a key has been paused. It is changed in place.
    pub(super) pauses: Option<Arc<Pauses>>,
    /// The whole list, if that is one quota in the first column of its table, the same for all keys.
    pub(super) only: Option<Counted>,
    /// Whether all are rolling windows, the same for all keys.
    pub(super) only_rolls: bool,
    /// Where the quota on requests in flight stands in the list.
    pub(super) in_flight: Option<usize>,
}

impl Cached for Quotas {
    thread_cache!(Quotas);

    fn is_large(&self) -> bool {
        self.own_limits.is_some()
            || self.pauses.is_some()
            || self.list.iter().any(|it| it.table.is_large())
    }
}

/// The kind of that one of the `quotas` which a key's `own` stands in for.
pub(crate) fn kind_replaced_by(own: Quota, quotas: &[Quota]) -> Result<Kind, Error> {
    own.check()?;
    let like = |sought: Kind| {
        quotas
            .iter()
            .map(Quota::kind)
            .find(|it| it.counts_like(sought))
    };
    let kind = like(own.kind()).or_else(|| like(own.kind().with_burst(1)?));
    kind.ok_or_else(|| {
        let period = own.period();
        Error::conflict(format!(
            "the limiter has no quota with the period {period:?} that is of this kind"
        ))
    })
}

pub(crate) fn check_quotas(quotas: &[Quota]) -> Result<(), Error> {
    if !(1..=MAX_QUOTAS).contains(&quotas.len()) {
        let count = quotas.len();
        return Err(Error::invalid(format!(
            "a limiter has 1 to {MAX_QUOTAS} quotas, not {count}"
        )));
    }
    for (at, quota) in quotas.iter().enumerate() {
        quota.check()?;
        if quotas[..at]
            .iter()
            .any(|it| it.kind().counts_like(quota.kind()))
        {
            let period = quota.period();
            return Err(Error::invalid(format!(
                "two quotas have the period {period:?} and are of one kind"
            )));
        }
    }
    Ok(())
}

impl Quotas {
    pub(super) fn none(common: Arc<Common>) -> Quotas {
        Quotas {
            common,
            list: Box::default(),
            own_limits: None,
            pauses: None,
            only: None,
            only_rolls: false,
            in_flight: None,
        }
    }

    fn with(&self, list: Box<[Counted]>, own_limits: Option<Arc<OwnLimits>>) -> Quotas {
        Quotas {
            common: self.common.clone(),
            only: match (&*list, &own_limits) {
                ([only], None) if only.column == 0 && self.pauses.is_none() => Some(only.clone()),
                _ => None,
            },
            only_rolls: own_limits.is_none()
                && list
                    .iter()
                    .all(|it| matches!(it.metering, Metering::Rolling(_))),
            in_flight: list.iter().position(|it| it.metering.is_in_flight()),
            list,
            own_limits,
            pauses: self.pauses.clone(),
        }
    }

    #[inline(always)]
    pub(super) fn own_limits(&self) -> Option<&OwnLimits> {
        self.own_limits.as_deref()
    }

    pub(super) fn with_own_limits(&self, own_limits: OwnLimits) -> Quotas {
        self.with(self.list.clone(), Some(Arc::new(own_limits)))
    }

    pub(super) fn with_pauses(&self, pauses: Arc<Pauses>) -> Quotas {
        Quotas {
            pauses: Some(pauses),
            only: None,
            ..self.with(self.list.clone(), self.own_limits.clone())
        }
    }

    /// A quota keeps its column while it counts in the same way. The others get one new table, and
    /// requests in flight another.
    pub(super) fn followed_by(&self, quotas: &[Quota], sizing: Sizing) -> Result<Quotas, Error> {
        check_quotas(quotas)?;
        let metering =
            |it: &Quota| Metering::new(it.kind(), it.limit(), it.is_strict(), &self.common.timer);
        let kept = |quota: &Quota| self.list.iter().find(|it| it.counts_for(quota));
        let new_table = |is_in_flight| {
            let is_for_it =
                |it: &&Quota| kept(it).is_none() && it.kind().is_in_flight() == is_in_flight;
            Arc::new(Table::new(
                quotas.iter().filter(is_for_it).map(metering),
                sizing,
            ))
        };
        let (mut shared, mut columns) = (None, 0..);
        let counted = |&quota: &Quota| {
            let (table, column) = match kept(&quota) {
                Some(kept) => (kept.table.clone(), kept.column),
                None if quota.kind().is_in_flight() => (new_table(true), 0),
                None => {
                    let table = shared.get_or_insert_with(|| new_table(false));
                    (table.clone(), columns.next().unwrap_or(0))
                }
            };
            table.column(column).set_usual_limit(quota.limit());
            let metering = metering(&quota);
            Counted {
                quota,
                period: nanos(quota.period()),
                seconds: quota.kind().seconds_for_the_limit(quota.limit()),
                metering,
                table,
                column,
            }
        };
        Ok(self.with(
            quotas.iter().map(counted).collect(),
            self.own_limits.clone(),
        ))
    }

    /// Gives up the columns that the quotas now in force lack.
    pub(super) fn give_way_to(&self, in_force: &Quotas) {
        for old in &self.list {
            if !in_force.list.iter().any(|it| old.counts_for(&it.quota)) {
                old.table.column(old.column).mark_dropped();
            }
        }
    }
}
