//! A keyed limiter whose counts are in Redis.

#[cfg(feature = "wait")]
mod bell;
mod call;
mod key;
mod quotas;
mod reservation;
#[cfg(feature = "wait")]
mod wait;

pub use reservation::RedisKeyedReservation;
#[cfg(feature = "wait")]
pub use wait::RedisWaiting;

use super::{RedisStore, Shared, clock::MILLISECOND};
use crate::{
    Error, Quota, Refused, Usage,
    keyed::{LONGEST_PAUSE, kind_replaced_by},
    store::StoreError,
    value::{name::check_spelling, usage::nanos},
};
use arc_swap::ArcSwap;
use call::{Purpose, Question};
use key::SharedKey;
use quotas::{Counted, own_text};
use std::{
    fmt,
    hash::Hash,
    sync::Arc,
    time::{Duration, SystemTime},
};

/// A [`KeyedLimiter`](crate::KeyedLimiter) that processes share through Redis, from
/// [`RedisStore::keyed`].
///
/// ```no_run
/// use ringlimit::{Quota, redis::RedisStore};
///
/// # async fn share() -> Result<(), Box<dyn std::error::Error>> {
/// let store = RedisStore::builder("redis://127.0.0.1:6379").connect().await?;
/// let limiter = store.keyed("exports", [Quota::per_second(10).burst(50)])?;
/// if let Err(refused) = limiter.check("alice").await? {
///     println!("{refused}");
/// }
/// # Ok(()) }
/// ```
///
/// Its calls mean what a `KeyedLimiter`'s do, and each is put to Redis, whatever the store's way of
/// [counting](super::Counting) and its [outage mode](super::OnOutage). Clones are cheap.
///
/// # Keys
/// Redis holds a SHA-256 of what the key's [`Hash`] writes, so use the same type of key in every
/// process. Text and integers come out the same on every machine.
#[derive(Clone)]
pub struct RedisKeyedLimiter(Arc<Keyed>);

struct Keyed {
    store: Arc<Shared>,
    name: String,
    channel: String,
    quotas: ArcSwap<Vec<Counted>>,
    #[cfg(feature = "wait")]
    waiters: wait::Waiters,
}

impl RedisStore {
    /// A limiter for any key, which shares its counts with those of this name in other processes.
    /// Give them all the same quotas.
    ///
    /// # Errors
    /// If the name is not 1 to 64 of `a-z`, `0-9`, `_` and `-`, or as for
    /// [`KeyedLimiter::set_quotas`](crate::KeyedLimiter::set_quotas).
    pub fn keyed(
        &self,
        name: &str,
        quotas: impl IntoIterator<Item = Quota>,
    ) -> Result<RedisKeyedLimiter, Error> {
        check_spelling(name)?;
        Ok(RedisKeyedLimiter(Arc::new(Keyed {
            quotas: ArcSwap::from_pointee(Counted::all(&Vec::from_iter(quotas))?),
            store: self.0.clone(),
            name: name.to_owned(),
            channel: self.0.names.keyed_channel(name),
            #[cfg(feature = "wait")]
            waiters: wait::Waiters::new(&self.0.link),
        })))
    }
}

impl RedisKeyedLimiter {
    /// Charges 1 to the key under every quota, and gives its window with the least room. The inner
    /// error says that it does not fit.
    ///
    /// # Errors
    /// If Redis fails, as for every call here that is asynchronous. The cost may then have been
    /// charged, but never twice.
    pub async fn check<K: Hash + ?Sized>(
        &self,
        key: &K,
    ) -> Result<Result<Usage, Refused>, StoreError> {
        self.check_n(key, 1).await
    }

    /// As [`check`](Self::check), with a cost. A cost of 0 counts as 1.
    pub async fn check_n<K: Hash + ?Sized>(
        &self,
        key: &K,
        cost: u64,
    ) -> Result<Result<Usage, Refused>, StoreError> {
        let question = &mut Question::new(SharedKey::of(key), cost, Purpose::Check);
        Ok(self.ask(question).await?.result())
    }

    /// Charges an estimate, to be settled once the true amount is known.
    pub async fn reserve<K: Hash + ?Sized>(
        &self,
        key: &K,
        amount: u64,
    ) -> Result<Result<RedisKeyedReservation, Refused>, StoreError> {
        let question = &mut Question::new(SharedKey::of(key), amount, Purpose::Reserve);
        Ok(self.ask(question).await?.into_reservation(self, question))
    }

    /// Charges 1, and holds a place in flight until the result is dropped. If the process dies, the
    /// place is free within 30 s.
    pub async fn enter<K: Hash + ?Sized>(
        &self,
        key: &K,
    ) -> Result<Result<RedisKeyedReservation, Refused>, StoreError> {
        self.reserve(key, 1).await
    }

    /// The key's window with the least room, charging nothing.
    pub async fn usage<K: Hash + ?Sized>(&self, key: &K) -> Result<Usage, StoreError> {
        let least = self
            .usages(key)
            .await?
            .into_iter()
            .min_by_key(Usage::remaining);
        Ok(least.expect("a limiter has a quota"))
    }

    /// The key's window under each of the [`quotas`](Self::quotas), charging nothing.
    pub async fn usages<K: Hash + ?Sized>(&self, key: &K) -> Result<Vec<Usage>, StoreError> {
        let question = &mut Question::new(SharedKey::of(key), 1, Purpose::Look);
        Ok(self.ask(question).await?.usages())
    }

    /// Empties the key's windows, but frees no place.
    pub async fn clear<K: Hash + ?Sized>(&self, key: &K) -> Result<(), StoreError> {
        self.tell(SharedKey::of(key), "clear", None::<&str>).await
    }

    /// The quotas in force in this process.
    pub fn quotas(&self) -> Vec<Quota> {
        self.0.quotas.load().iter().map(|it| it.quota).collect()
    }

    /// Replaces the quotas in this process. Processes share a quota's counts while its kind, period
    /// and strictness are the same.
    ///
    /// # Errors
    /// As for [`KeyedLimiter::set_quotas`](crate::KeyedLimiter::set_quotas).
    pub fn set_quotas(&self, quotas: impl IntoIterator<Item = Quota>) -> Result<(), Error> {
        (self.0.quotas).store(Arc::new(Counted::all(&Vec::from_iter(quotas))?));
        #[cfg(feature = "wait")]
        self.0.waiters.bell.ring_all();
        Ok(())
    }

    /// Gives one key its own limit in every process, as
    /// [`KeyedLimiter::set_key_quota`](crate::KeyedLimiter::set_key_quota) does. Redis keeps it until
    /// it is removed, and a call for that key takes two round trips.
    pub async fn set_key_quota<K: Hash + ?Sized>(
        &self,
        key: &K,
        quota: Quota,
    ) -> Result<(), StoreError> {
        let series = kind_replaced_by(quota, &self.quotas())?.series();
        self.tell(SharedKey::of(key), "set_own", (series, own_text(quota)))
            .await
    }

    /// Takes away the key's own limits under the quotas with this [period](Quota::period).
    pub async fn remove_key_quota<K: Hash + ?Sized>(
        &self,
        key: &K,
        period: Duration,
    ) -> Result<(), StoreError> {
        let quotas = self.quotas().into_iter().filter(|it| it.period() == period);
        let series = Vec::from_iter(quotas.map(|it| it.kind().series()));
        self.tell(SharedKey::of(key), "remove_own", series).await
    }

    /// Refuses the key in every process for this long, as
    /// [`KeyedLimiter::pause_for`](crate::KeyedLimiter::pause_for) does.
    pub async fn pause_for<K: Hash + ?Sized>(
        &self,
        key: &K,
        length: Duration,
    ) -> Result<(), StoreError> {
        self.pause(SharedKey::of(key), "now", length).await
    }

    /// As [`pause_for`](Self::pause_for), until a time on Redis's clock.
    pub async fn pause_until<K: Hash + ?Sized>(
        &self,
        key: &K,
        time: SystemTime,
    ) -> Result<(), StoreError> {
        let end = time.duration_since(SystemTime::UNIX_EPOCH);
        self.pause(SharedKey::of(key), "1970", end.unwrap_or_default())
            .await
    }

    async fn pause(&self, key: SharedKey, since: &str, time: Duration) -> Result<(), StoreError> {
        let [millis, longest] = [nanos(time), LONGEST_PAUSE].map(|it| it.div_ceil(MILLISECOND));
        self.tell(key, "pause", (since, millis, longest)).await
    }

    /// Ends the key's pause, if it has one.
    pub async fn resume<K: Hash + ?Sized>(&self, key: &K) -> Result<(), StoreError> {
        self.tell(SharedKey::of(key), "resume", None::<&str>).await
    }
}

impl fmt::Debug for RedisKeyedLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisKeyedLimiter")
            .field("name", &self.0.name)
            .field("quotas", &self.quotas())
            .finish_non_exhaustive()
    }
}
