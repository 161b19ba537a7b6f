//! The quotas in force, each with its column of a table, and the limits that keys have of their own.

use super::Common;
use crate::{
    Error, Quota,
    sync::{
        live::{Cached, thread_cache},
        map::{Edit, SharedMap},
    },
    table::{Key, Sizing, Table},
    time::ticks::Ticks,
    value::period::Period,
};
use std::sync::Arc;

/// The most quotas of one limiter.
const MAX_QUOTAS: usize = 16;

/// A quota with its windows. Quotas that came together share a table, so a key is looked up once.
#[derive(Clone)]
pub(super) struct Counted {
    pub(super) quota: Quota,
    pub(super) ticks: Ticks,
    pub(super) table: Arc<Table>,
    pub(super) column: usize,
}

#[derive(Clone, Copy)]
struct OwnLimit {
    key: Key,
    period: Period,
    limit: u64,
}

/// By key and period.
pub(super) struct OwnLimits(SharedMap<OwnLimit>);

impl OwnLimits {
    pub(super) fn new() -> OwnLimits {
        OwnLimits(SharedMap::new())
    }

    pub(super) fn get(&self, key: Key, period: Period) -> Option<u64> {
        let found = self.0.find(key.to_hash() as u64, |it| {
            (it.key, it.period) == (key, period)
        });
        found.map(|own| own.get().limit)
    }

    /// `None` takes the key's own limit away.
    pub(super) fn set(&self, key: Key, period: Period, limit: Option<u64>) {
        let is_it = |own: &OwnLimit| (own.key, own.period) == (key, period);
        let rehash = |own: &OwnLimit| own.key.to_hash() as u64;
        let edit = limit.map_or(Edit::Remove, |limit| {
            Edit::Put(OwnLimit { key, period, limit })
        });
        self.0
            .edit(key.to_hash() as u64, is_it, rehash, |_| (edit, ()));
    }
}

pub(super) struct Quotas {
    pub(super) common: Arc<Common>,
    pub(super) list: Box<[Counted]>,
    /// `None` until a key has been given one. It is changed in place.
    own_limits: Option<Arc<OwnLimits>>,
    /// The whole list, if that is one quota in the first column of its table, the same for all keys.
    pub(super) only: Option<Counted>,
}

impl Cached for Quotas {
    thread_cache!(Quotas);

    fn is_large(&self) -> bool {
        self.own_limits.is_some() || self.list.iter().any(|it| it.table.is_large())
    }
}

fn check(quotas: &[Quota]) -> Result<Vec<Period>, Error> {
    if !(1..=MAX_QUOTAS).contains(&quotas.len()) {
        let count = quotas.len();
        return Err(Error::invalid(format!(
            "a limiter has 1 to {MAX_QUOTAS} quotas, not {count}"
        )));
    }
    let mut periods = Vec::new();
    for quota in quotas {
        quota.check()?;
        let period = Period::new(quota.period())?;
        if periods.contains(&period) {
            let period = quota.period();
            return Err(Error::invalid(format!(
                "two quotas have the period {period:?}"
            )));
        }
        periods.push(period);
    }
    Ok(periods)
}

impl Quotas {
    pub(super) fn none(common: Arc<Common>) -> Quotas {
        Quotas {
            common,
            list: Box::default(),
            own_limits: None,
            only: None,
        }
    }

    fn with(&self, list: Box<[Counted]>, own_limits: Option<Arc<OwnLimits>>) -> Quotas {
        Quotas {
            common: self.common.clone(),
            only: match (&*list, &own_limits) {
                ([only], None) if only.column == 0 => Some(only.clone()),
                _ => None,
            },
            list,
            own_limits,
        }
    }

    #[inline(always)]
    pub(super) fn own_limits(&self) -> Option<&OwnLimits> {
        self.own_limits.as_deref()
    }

    pub(super) fn with_own_limits(&self, own_limits: OwnLimits) -> Quotas {
        self.with(self.list.clone(), Some(Arc::new(own_limits)))
    }

    /// A quota keeps its column while its ticks stay the same. The others get one new table.
    pub(super) fn followed_by(&self, quotas: &[Quota], sizing: Sizing) -> Result<Quotas, Error> {
        let periods = check(quotas)?.into_iter().zip(quotas);
        let ticks = Vec::from_iter(
            periods.map(|(period, it)| self.common.timer.ticks(period, it.is_strict())),
        );
        let kept = |ticks: &Ticks| self.list.iter().find(|it| it.ticks == *ticks);
        let new = Vec::from_iter(ticks.iter().copied().filter(|it| kept(it).is_none()));
        let (mut table, mut columns) = (None, 0..);
        let counted = |(&quota, &ticks): (&Quota, &Ticks)| {
            let (table, column) = kept(&ticks).map_or_else(
                || {
                    let table =
                        table.get_or_insert_with(|| Arc::new(Table::new(new.clone(), sizing)));
                    (table.clone(), columns.next().unwrap_or(0))
                },
                |kept| (kept.table.clone(), kept.column),
            );
            table.column(column).set_usual_limit(quota.limit() as u32);
            Counted {
                quota,
                ticks,
                table,
                column,
            }
        };
        let list: Box<[Counted]> = quotas.iter().zip(&ticks).map(counted).collect();
        Ok(self.with(list, self.own_limits.clone()))
    }

    /// Gives up the columns that the quotas now in force lack.
    pub(super) fn give_way_to(&self, in_force: &Quotas) {
        for old in &self.list {
            if in_force.list.iter().all(|it| it.ticks != old.ticks) {
                old.table.column(old.column).mark_dropped();
            }
        }
    }
}
