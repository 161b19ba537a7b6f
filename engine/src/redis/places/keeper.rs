//! Renews a node's places, and tells Redis of those that have ended.

use super::{Claim, Place};
use crate::{
    redis::{
        cluster::slot,
        counting::wire::Writer,
        keys::last_owner_of,
        link::Link,
        names::Names,
        script::{Call, PLACES},
        steps::IN_FLIGHT,
    },
    store::{KeyId, StoreError},
};
use futures_util::{StreamExt, future::join_all, stream};
use std::{
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError},
    time::{Duration, Instant},
};
use tokio::{runtime::Handle, sync::Notify, time::timeout};

/// A dead node's places are free after this.
const LEASE: Duration = Duration::from_secs(20);
/// So a node keeps its places through 15 s in which it cannot reach Redis.
const RENEWAL: Duration = Duration::from_secs(4);
const RETRY: Duration = Duration::from_secs(1);
/// In milliseconds. A host's clock may jump, so under it no lease runs out.
const ENDLESS_LEASE: u64 = 1 << 44;
/// How many places that are being freed a question names.
const MOST_FREED: usize = 16;
const MOST_IN_A_CALL: usize = 256;

/// Where a place is, or may be.
#[derive(Clone)]
pub(crate) enum Target {
    Key(String),
    /// What follows the name of the record of this key's account.
    OfOwner(KeyId, String),
}

/// The numbers are those of `places.lua`.
#[derive(Clone, Copy)]
enum Step {
    Free = 0,
    /// Also brings back a place that has lapsed, or that Redis has lost.
    Keep = 1,
    Renew = 2,
    EndAt = 3,
}

#[derive(Clone)]
struct Order {
    id: u64,
    target: Target,
    step: Step,
    /// A lease, or the time of the end.
    millis: u64,
    /// It is sent until this time even if Redis has confirmed it.
    repeats_until: Instant,
}

struct Kept {
    /// Each with the millisecond at which it ends if it is handed over.
    keys: Vec<(String, u64)>,
    /// Whether another node may free it.
    is_shared: bool,
}

#[derive(Default)]
struct Books {
    last_id: u64,
    kept: HashMap<u64, Kept>,
    unsent: Vec<Order>,
    to_repeat: Vec<Order>,
    /// The places whose first freeing is unsent or under way.
    freeing: BTreeSet<u64>,
}

pub(crate) struct Keeper {
    link: Arc<Link>,
    names: Names,
    deadline: Duration,
    runtime: Handle,
    started: Once,
    books: Mutex<Books>,
    bell: Notify,
    /// Held by whoever sends, so that no renewal overtakes the freeing of its place.
    turn: tokio::sync::Mutex<()>,
}

impl Order {
    fn new(id: u64, target: Target, step: Step, millis: u64) -> Order {
        Order {
            id,
            target,
            step,
            millis,
            repeats_until: Instant::now(),
        }
    }
}

impl Keeper {
    pub(in crate::redis) fn new(link: Arc<Link>, names: Names, deadline: Duration) -> Arc<Keeper> {
        let books = Books {
            // Nodes count from far apart.
            last_id: RandomState::new().hash_one(std::process::id()),
            ..Books::default()
        };
        Arc::new(Keeper {
            link,
            names,
            deadline,
            runtime: Handle::current(),
            started: Once::new(),
            books: Mutex::new(books),
            bell: Notify::new(),
            turn: tokio::sync::Mutex::new(()),
        })
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lease(&self) -> u64 {
        match self.link.clock.is_real_time() {
            true => LEASE.as_millis() as u64,
            false => ENDLESS_LEASE,
        }
    }

    /// A new place, to ask for under these keys.
    pub(crate) fn claim(self: &Arc<Self>, targets: Vec<Target>) -> Claim {
        (self.started).call_once(|| drop(self.runtime.spawn(self.clone().work())));
        let mut books = self.books();
        books.last_id = books.last_id.wrapping_add(1);
        let place = Place {
            id: books.last_id,
            lease: self.lease(),
            freed: books.freeing.iter().take(MOST_FREED).copied().collect(),
        };
        Claim {
            keeper: self.clone(),
            place,
            targets,
        }
    }

    pub(super) fn keep(&self, id: u64, keys: Vec<(String, u64)>) {
        let is_shared = false;
        self.books().kept.insert(id, Kept { keys, is_shared });
    }

    /// Visits the names of a place's keys, without the prefix.
    pub(super) fn share(&self, id: u64, mut visit: impl FnMut(&str)) {
        let prefix = self.names.of_anybody("").len();
        if let Some(kept) = self.books().kept.get_mut(&id) {
            kept.is_shared = true;
            kept.keys.iter().for_each(|(key, _)| visit(&key[prefix..]));
        }
    }

    pub(super) fn free(&self, id: u64) {
        self.let_go(id, Step::Free);
    }

    pub(super) fn hand_over(&self, id: u64) {
        self.let_go(id, Step::EndAt);
    }

    fn let_go(&self, id: u64, step: Step) {
        let mut books = self.books();
        let Some(kept) = books.kept.remove(&id) else {
            return;
        };
        if matches!(step, Step::Free) {
            books.freeing.insert(id);
        }
        let order = |(key, end)| Order::new(id, Target::Key(key), step, end);
        books.unsent.extend(kept.keys.into_iter().map(order));
        self.bell.notify_one();
    }

    /// The question may still be on its way, so this is repeated once that has surely ended.
    pub(super) fn free_in_doubt(&self, id: u64, targets: Vec<Target>) {
        let repeats_until = Instant::now() + (2 * self.deadline).min(LEASE);
        let order = |target| Order {
            repeats_until,
            ..Order::new(id, target, Step::Free, 0)
        };
        let mut books = self.books();
        books.freeing.insert(id);
        books.unsent.extend(targets.into_iter().map(order));
        self.bell.notify_one();
    }

    /// Frees a place that this node need not hold.
    pub(crate) async fn free_now(&self, id: u64, keys: Vec<String>) -> Result<(), StoreError> {
        let order = |key| Order::new(id, Target::Key(key), Step::Free, 0);
        let orders = Vec::from_iter(keys.into_iter().map(order));
        match self.send(&orders).await.contains(&false) {
            true => Err(StoreError::unavailable("Redis has not freed a place")),
            false => Ok(()),
        }
    }

    /// Ends once Redis has confirmed every place that has been let go of.
    pub(in crate::redis) async fn flush(&self) {
        while !self.send_ends(true).await {
            tokio::time::sleep(RETRY / 20).await;
        }
    }

    /// Runs until the store and all its places are gone.
    async fn work(self: Arc<Self>) {
        let (mut next_retry, mut next_renewal) = (Instant::now(), Instant::now() + RENEWAL);
        loop {
            let _ = timeout(RETRY, self.bell.notified()).await;
            let (now, is_last) = (Instant::now(), Arc::strong_count(&self) == 1);
            let retries = is_last || now >= next_retry;
            if retries {
                next_retry = now + RETRY;
            }
            self.send_ends(retries).await;
            if is_last {
                return;
            }
            if now >= next_renewal {
                next_renewal = now + if self.renew().await { RENEWAL } else { RETRY };
            }
        }
    }

    /// Tells whether Redis has confirmed all.
    async fn send_ends(&self, retries: bool) -> bool {
        let _turn = self.turn.lock().await;
        let (first, orders) = {
            // They stay in the books meanwhile, in case this is cancelled.
            let books = &mut *self.books();
            let first = if retries { 0 } else { books.to_repeat.len() };
            books.to_repeat.append(&mut books.unsent);
            (first, books.to_repeat[first..].to_vec())
        };
        let (sent, confirmed) = (Instant::now(), self.send(&orders).await);
        let books = &mut *self.books();
        books.to_repeat.truncate(first);
        for (order, &is_confirmed) in orders.into_iter().zip(&confirmed) {
            books.freeing.remove(&order.id);
            // After a lease, the place has lapsed by itself.
            let patience = if is_confirmed { Duration::ZERO } else { LEASE };
            if sent < order.repeats_until + patience {
                books.to_repeat.push(order);
            }
        }
        !confirmed.contains(&false)
    }

    async fn renew(&self) -> bool {
        let _turn = self.turn.lock().await;
        let mut orders = Vec::new();
        for (&id, kept) in &self.books().kept {
            let step = if kept.is_shared {
                Step::Renew
            } else {
                Step::Keep
            };
            let order = |(key, _): &(String, _)| {
                Order::new(id, Target::Key(key.clone()), step, self.lease())
            };
            orders.extend(kept.keys.iter().map(order));
        }
        !self.send(&orders).await.contains(&false)
    }

    /// `None` if the key belongs to nobody, so that no place was given.
    async fn locate(&self, target: &Target) -> Result<Option<String>, StoreError> {
        Ok(match target {
            Target::Key(key) => Some(key.clone()),
            Target::OfOwner(id, suffix) => {
                last_owner_of(&self.link, &self.names, *id, self.deadline)
                    .await?
                    .map(|account| self.names.of_account(&account, suffix))
            }
        })
    }

    /// Tells of each order whether Redis has confirmed it.
    async fn send(&self, orders: &[Order]) -> Vec<bool> {
        let keys = join_all(Vec::from_iter(
            orders.iter().map(|it| self.locate(&it.target)),
        ))
        .await;
        let mut confirmed = Vec::from_iter(keys.iter().map(Result::is_ok));
        let is_cluster = self.link.is_cluster();
        let mut located = Vec::new();
        for (at, key) in keys.iter().enumerate() {
            if let Ok(Some(key)) = key {
                located.push((is_cluster.then(|| slot(key)), at, key.as_str()));
            }
        }
        located.sort_unstable();
        let calls = (located.chunk_by(|one, next| one.0 == next.0))
            .flat_map(|of_slot| of_slot.chunks(MOST_IN_A_CALL))
            .map(|chunk| async move { (chunk, self.call(orders, chunk).await) });
        // On a single server, decisions must get in between.
        let at_once = if is_cluster { IN_FLIGHT } else { 1 };
        let mut calls = stream::iter(Vec::from_iter(calls)).buffer_unordered(at_once);
        while let Some((chunk, result)) = calls.next().await {
            chunk.iter().for_each(|it| confirmed[it.1] = result.is_ok());
        }
        confirmed
    }

    async fn call(
        &self,
        orders: &[Order],
        chunk: &[(Option<u16>, usize, &str)],
    ) -> Result<(), StoreError> {
        let (mut list, keys) = (
            Writer::default(),
            Vec::from_iter(chunk.iter().map(|it| it.2)),
        );
        for &(_, at, _) in chunk {
            let Order {
                id, step, millis, ..
            } = orders[at];
            list.word(id).byte(step as u8).float(millis as f64);
        }
        let mut call = Call::script(&PLACES, &keys);
        (call.command.arg(self.link.clock.script_argument()?)).arg(list.0);
        self.link.call(&call, self.deadline).await
    }
}
