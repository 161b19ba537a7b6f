//! A limiter for any key, which needs no policy.

mod builder;
mod charge;
#[cfg(feature = "tower")]
mod decide;
mod own_limits;
mod pause;
#[cfg(feature = "wait")]
mod queues;
mod quotas;
mod refused;
mod reservation;
#[cfg(feature = "wait")]
mod wait;

pub use builder::KeyedLimiterBuilder;
pub use refused::Refused;
pub use reservation::KeyedReservation;
#[cfg(feature = "wait")]
pub use wait::Waiting;

#[cfg(feature = "redis")]
pub(crate) use {
    pause::LONGEST_PAUSE,
    quotas::{check_quotas, kind_replaced_by},
};
#[cfg(all(feature = "redis", feature = "wait"))]
pub(crate) use {queues::Queues, wait::random_part};

use crate::{
    Error, Quota, Usage,
    sync::{Mutex, live::Live},
    table::{FastHasher, Key, Sizing, Table},
    time::timer::{Grain, Timer},
};
use charge::{Asker, Receipts};
use own_limits::OwnLimits;
use quotas::Quotas;
use std::{
    fmt,
    hash::Hash,
    sync::{Arc, PoisonError},
    time::Duration,
};

/// What outlasts a change of the quotas, and a reservation needs too.
#[repr(align(128))]
struct Common {
    timer: Timer,
    #[cfg(feature = "wait")]
    queues: queues::Queues,
    /// Its clock is a `ManualClock`, so waiters set no timer.
    #[cfg(feature = "wait")]
    is_woken_by_clock: bool,
}

#[cfg(feature = "wait")]
impl crate::time::clock::Watcher for Common {
    fn time_has_moved(&self) {
        self.room_was_made(None);
    }
}

impl Common {
    /// Tells the waiters of this key, or of all.
    #[cfg_attr(not(feature = "wait"), allow(unused_variables))]
    fn room_was_made(&self, key: Option<Key>) {
        #[cfg(feature = "wait")]
        self.queues.wake(key);
    }
}

#[repr(align(128))]
struct Shared {
    hasher: FastHasher,
    quotas: Live<Quotas>,
    common: Arc<Common>,
    /// The size of new tables. Held by a change, never by a decision.
    changing: Mutex<Sizing>,
}

/// Limits anything that can be hashed, by any kind of [`Quota`].
///
/// ```
/// use ringlimit::{KeyedLimiter, Quota};
///
/// let limiter = KeyedLimiter::new(Quota::per_minute(2))?;
/// assert!(limiter.check("alice").is_ok() && limiter.check("alice").is_ok());
/// assert!(limiter.check("alice").is_err() && limiter.check("bob").is_ok());
/// # Ok::<(), ringlimit::Error>(())
/// ```
///
/// Clones are cheap and share all windows. A decision takes no lock, and idle keys make room for
/// new ones by themselves.
///
/// # Keys
/// Keys that hash alike are one key: a `String` and its `&str`, or `(String, u32)` and
/// `(&str, u32)`. Keep to one kind of key in a limiter. For one window with no key, use `&()`.
///
/// A key of up to 8 bytes of integers, such as an id or an IPv4 address, is kept whole. Of any
/// other, only 95 bits of two ahash hashes are kept, under secrets of the limiter's own. If
/// those were random, two of a million keys would share a window once in 10<sup>16</sup> limiters.
/// ahash is made to resist clients who choose their keys, but is not cryptographic and promises no
/// such bound.
#[derive(Clone)]
pub struct KeyedLimiter(Arc<Shared>);

impl KeyedLimiter {
    /// A limiter on the system's clock, with room for a million keys in the quota's period.
    ///
    /// # Errors
    /// If the [`Quota`] is out of range.
    pub fn new(quota: Quota) -> Result<KeyedLimiter, Error> {
        KeyedLimiter::builder().quota(quota).build()
    }

    /// Starts a limiter with several quotas, or other settings.
    pub fn builder() -> KeyedLimiterBuilder {
        KeyedLimiterBuilder::new()
    }

    #[inline(always)]
    pub(crate) fn key_of<K: Hash + ?Sized>(&self, key: &K) -> Key {
        self.0.hasher.key(key)
    }

    /// Charges 1 to the key under every quota, and gives its window with the least room.
    ///
    /// # Errors
    /// If that does not fit one of them. Nothing is then charged.
    #[inline]
    pub fn check<K: Hash + ?Sized>(&self, key: &K) -> Result<Usage, Refused> {
        self.check_n(key, 1)
    }

    /// As [`check`](Self::check), with a cost. A cost of 0 counts as 1.
    ///
    /// # Errors
    /// If the cost does not fit one of the quotas. Nothing is then charged.
    #[inline]
    pub fn check_n<K: Hash + ?Sized>(&self, key: &K, cost: u64) -> Result<Usage, Refused> {
        self.0.check(self.key_of(key), cost.max(1), Asker::Anyone)
    }

    /// Charges an estimate, to be settled once the true amount is known.
    ///
    /// ```
    /// # use ringlimit::{KeyedLimiter, Quota};
    /// let tokens = KeyedLimiter::new(Quota::per_minute(100_000))?;
    /// let reservation = tokens.reserve("acme", 4000)?;
    /// reservation.settle(350);
    /// assert_eq!(tokens.usage("acme").used(), 350);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`check_n`](Self::check_n).
    pub fn reserve<K: Hash + ?Sized>(
        &self,
        key: &K,
        amount: u64,
    ) -> Result<KeyedReservation, Refused> {
        self.reserve_for(self.key_of(key), amount.max(1), Asker::Anyone)
    }

    /// Charges 1, and holds a place in flight until the result is dropped. [`check`](Self::check)
    /// needs a free place too, but holds it for no time.
    ///
    /// ```
    /// # use ringlimit::{KeyedLimiter, Quota};
    /// let streams = KeyedLimiter::new(Quota::in_flight(1))?;
    /// let place = streams.enter("acme")?;
    /// assert!(streams.enter("acme").is_err());
    /// drop(place);
    /// assert!(streams.enter("acme").is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`check`](Self::check).
    pub fn enter<K: Hash + ?Sized>(&self, key: &K) -> Result<KeyedReservation, Refused> {
        self.reserve(key, 1)
    }

    fn reserve_for(
        &self,
        key: Key,
        amount: u64,
        asker: Asker,
    ) -> Result<KeyedReservation, Refused> {
        let mut receipts = Receipts::new();
        let ((result, _), quotas) = self.0.charge(key, amount, asker, Some(&mut receipts));
        Ok(KeyedReservation {
            usage: result?,
            quotas,
            key,
            receipts,
        })
    }

    /// The key's window with the least room, charging nothing.
    pub fn usage<K: Hash + ?Sized>(&self, key: &K) -> Usage {
        let least = self.usages(key).into_iter().min_by_key(Usage::remaining);
        least.expect("a limiter has a quota")
    }

    /// The key's window under each of the [`quotas`](Self::quotas), charging nothing.
    pub fn usages<K: Hash + ?Sized>(&self, key: &K) -> Vec<Usage> {
        self.0.look(self.key_of(key), 1).0
    }

    /// Empties the key's windows, but frees no place. A request that is being decided meanwhile may still count.
    pub fn clear<K: Hash + ?Sized>(&self, key: &K) {
        let key = self.key_of(key);
        self.each_table(|table| table.clear(key));
        self.0.common.room_was_made(Some(key));
    }

    fn each_table(&self, mut visit: impl FnMut(&Table)) {
        let list = &self.0.quotas.lease().list;
        for (at, quota) in list.iter().enumerate() {
            if !list[..at]
                .iter()
                .any(|it| Arc::ptr_eq(&it.table, &quota.table))
            {
                visit(&quota.table);
            }
        }
    }

    /// The quotas in force.
    pub fn quotas(&self) -> Vec<Quota> {
        self.0
            .quotas
            .lease()
            .list
            .iter()
            .map(|it| it.quota)
            .collect()
    }

    /// Replaces the quotas, from the next request on. One whose kind, period and strictness stay the
    /// same keeps what it has counted; any other starts empty.
    ///
    /// # Errors
    /// If a [`Quota`] is out of range, two have one kind and period, or there are not 1 to 16.
    pub fn set_quotas(&self, quotas: impl IntoIterator<Item = Quota>) -> Result<(), Error> {
        let quotas = Vec::from_iter(quotas);
        let sizing = self
            .0
            .changing
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let old = self.0.quotas.lease();
        self.0.quotas.store(old.followed_by(&quotas, *sizing)?);
        old.give_way_to(&self.0.quotas.lease());
        drop(sizing);
        self.0.common.room_was_made(None);
        Ok(())
    }

    /// Gives one key its own limit under the quota of this kind and period, until it is
    /// [removed](Self::remove_key_quota). The key keeps what it has counted, and the quota's
    /// strictness. Without a [`burst`](Quota::burst), it changes a bucket's size in proportion. Each
    /// such limit takes about 200 B.
    ///
    /// ```
    /// # use ringlimit::{KeyedLimiter, Quota};
    /// let limiter = KeyedLimiter::new(Quota::per_minute(60))?;
    /// limiter.set_key_quota("partner", Quota::per_minute(6000))?;
    /// assert_eq!(limiter.check("partner")?.remaining(), 5999);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the quota is out of range, or the limiter has none of its kind and period.
    pub fn set_key_quota<K: Hash + ?Sized>(&self, key: &K, quota: Quota) -> Result<(), Error> {
        let kind = quotas::kind_replaced_by(quota, &self.quotas())?;
        self.change_own_limits(self.key_of(key), true, |own, key| own.set(key, kind, quota));
        Ok(())
    }

    /// Takes away the key's own limits with this [period](Quota::period), if it has any.
    pub fn remove_key_quota<K: Hash + ?Sized>(&self, key: &K, period: Duration) {
        self.change_own_limits(self.key_of(key), false, |own, key| own.remove(key, period));
    }

    fn change_own_limits(&self, key: Key, adds_one: bool, change: impl FnOnce(&OwnLimits, Key)) {
        let changing = self
            .0
            .changing
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let quotas = self.0.quotas.lease();
        if let Some(own_limits) = quotas.own_limits() {
            change(own_limits, key);
        } else if adds_one {
            let own_limits = OwnLimits::new();
            change(&own_limits, key);
            self.0.quotas.store(quotas.with_own_limits(own_limits));
        }
        drop(changing);
        self.0.common.room_was_made(Some(key));
    }

    /// How many keys have a window that still counts, under the quota that has the most. This
    /// reads whole tables, and holds up no decision.
    pub fn tracked_keys(&self) -> usize {
        let (quotas, now) = (
            self.0.quotas.lease(),
            self.0.common.timer.read(Grain::Tenth),
        );
        let tracked = quotas
            .list
            .iter()
            .map(|it| it.table.tracked(it.column, now, &self.0.common.timer));
        tracked.max().unwrap_or(0)
    }

    /// How many new keys found the table past its ceiling. Each made it forget a key that had used
    /// little.
    pub fn overflowed_requests(&self) -> u64 {
        let mut evictions = 0;
        self.each_table(|table| evictions += table.evictions());
        evictions
    }
}

impl fmt::Debug for KeyedLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedLimiter")
            .field("quotas", &self.quotas())
            .finish_non_exhaustive()
    }
}
