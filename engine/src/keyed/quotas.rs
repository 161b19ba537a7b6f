//! The quotas in force, each with its table, and the limits that single keys have of their own.

use crate::{
    Error, Quota,
    sync::{Acquire, ArcSwap, AtomicU32, Guard, Mutex, OnceBox, Release},
    table::{Edit, Index, Key, Keys, Memory, Table},
    time::{ticks::Ticks, timer::Timer},
    value::period::Period,
};
use smallvec::SmallVec;
use std::sync::{Arc, PoisonError};

/// The most quotas of one limiter.
pub(super) const MAX_QUOTAS: usize = 16;
const NOT_PLAIN: u32 = u32::MAX;

pub(super) struct Counted {
    pub(super) quota: Quota,
    pub(super) table: Arc<Table>,
}

/// The quotas, and one key's limit under each.
pub(super) struct KeyQuotas {
    pub(super) all: Guard<Vec<Counted>>,
    pub(super) limits: SmallVec<[u32; 4]>,
}

#[derive(Clone, Copy)]
struct OwnLimit {
    key: Key,
    period: Period,
    limit: u32,
}

pub(super) struct Quotas {
    /// The limit, while there is one quota, its table is `first`, and no key has its own limit.
    /// That spares most decisions the load of `all`.
    plain: AtomicU32,
    first: Arc<Table>,
    all: ArcSwap<Vec<Counted>>,
    own_limits: OnceBox<Index<OwnLimit>>,
    /// How many own limits there are. Held by a change, never by a decision.
    changing: Mutex<usize>,
    ceiling: usize,
    memory: Memory,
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
        let period = quota.checked()?;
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

fn new_table(ticks: Ticks, ceiling: usize, memory: Memory) -> Arc<Table> {
    Arc::new(Table::new(Keys::SecretHashes, ticks, ceiling, memory))
}

impl Quotas {
    pub(super) fn new(
        quotas: &[Quota],
        ceiling: usize,
        memory: Memory,
        timer: &Timer,
    ) -> Result<Quotas, Error> {
        let ticks = timer.ticks(check(quotas)?[0], quotas[0].is_strict());
        let first = new_table(ticks, ceiling, memory);
        let counted = Counted {
            quota: quotas[0],
            table: first.clone(),
        };
        let live = Quotas {
            plain: AtomicU32::new(NOT_PLAIN),
            first,
            all: ArcSwap::from_pointee(vec![counted]),
            own_limits: OnceBox::default(),
            changing: Mutex::new(0),
            ceiling,
            memory,
        };
        live.replace(quotas, timer).map(|()| live)
    }

    /// The one table and limit of every key, if it is that simple.
    #[inline(always)]
    pub(super) fn plain(&self) -> Option<(&Table, u32)> {
        // Acquire: pairs with the Release in `change`.
        let limit = self.plain.load(Acquire);
        (limit != NOT_PLAIN).then_some((&self.first, limit))
    }

    #[inline]
    pub(super) fn all(&self) -> Guard<Vec<Counted>> {
        self.all.load()
    }

    #[inline]
    pub(super) fn of(&self, key: Key) -> KeyQuotas {
        loop {
            let all = self.all();
            let limits = all.iter().map(|counted| self.limit(key, counted)).collect();
            // Old quotas without an own limit that has since been removed may never have held.
            if self.own_limits.get().is_none() || Arc::ptr_eq(&all, &self.all()) {
                return KeyQuotas { all, limits };
            }
        }
    }

    #[inline]
    fn limit(&self, key: Key, counted: &Counted) -> u32 {
        let period = counted.table.ticks().period();
        let is_it = |own: &OwnLimit| (own.key, own.period) == (key, period);
        let own = (self.own_limits.get()).and_then(|own| own.find(key.to_hash() as u64, is_it));
        own.map_or(counted.quota.limit(), |own| own.get().limit)
    }

    /// `change` gets the number of own limits. Meanwhile decisions go by `all`, so none sees the
    /// old limit after another has seen the new.
    fn change<T>(&self, change: impl FnOnce(&mut usize) -> T) -> T {
        let mut own_limits = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        // Release, here and below: pairs with the Acquire in `plain`.
        self.plain.store(NOT_PLAIN, Release);
        let result = change(&mut own_limits);
        if let [only] = &self.all()[..]
            && Arc::ptr_eq(&only.table, &self.first)
            && *own_limits == 0
        {
            self.plain.store(only.quota.limit(), Release);
        }
        result
    }

    pub(super) fn replace(&self, quotas: &[Quota], timer: &Timer) -> Result<(), Error> {
        let periods = check(quotas)?;
        self.change(|_| {
            let before = self.all.load_full();
            let counted = |(&quota, period): (&Quota, Period)| {
                let ticks = timer.ticks(period, quota.is_strict());
                let mut tables = before.iter().map(|counted| &counted.table);
                let kept = tables.find(|table| table.ticks() == ticks).cloned();
                let table = kept.unwrap_or_else(|| new_table(ticks, self.ceiling, self.memory));
                Counted { quota, table }
            };
            let all = quotas.iter().zip(periods).map(counted).collect();
            self.all.store(Arc::new(all));
        });
        Ok(())
    }

    /// `None` takes the key's own limit away.
    pub(super) fn set_own_limit(&self, key: Key, period: Period, limit: Option<u32>) {
        self.change(|count| {
            let own_limits = self.own_limits.get_or_init(|| Box::new(Index::new()));
            let is_it = |own: &OwnLimit| (own.key, own.period) == (key, period);
            let rehash = |own: &OwnLimit| own.key.to_hash() as u64;
            let had_one = own_limits.edit(key.to_hash() as u64, is_it, rehash, |old| {
                let put = |limit| Edit::Put(OwnLimit { key, period, limit });
                (limit.map_or(Edit::Remove, put), old.is_some())
            });
            *count = *count + usize::from(limit.is_some()) - usize::from(had_one);
        });
    }
}
