//! The limiter in this process.

mod addresses;
mod admitted;
mod backend;
mod builder;

pub use admitted::IpAdmitted;
pub(crate) use backend::{Local, LocalPayer};
pub use builder::LimiterBuilder;

use crate::{
    Account, AccountRef, Caller, Decision, Error, Policy, Report, Request, Usage,
    account::Registry,
    decide::{Given, Identified, decide, decide_at_once},
    memory::{HomedPolicy, MemoryStore},
    meter::rolling::Precision,
    table::Table,
    time::timer::Grain,
};
use backend::Lent;
use std::{borrow::Borrow, fmt, future::ready, net::IpAddr, sync::Arc};

/// Decides requests by address, account and action.
///
/// Clones are cheap and share all windows. There is nothing to sweep, and no background thread
/// unless one is [asked for](LimiterBuilder::ticking_clock).
/// Deciding on an address and an [`Account`] handle takes no lock.
///
/// Wherever an address is asked for, `None` stands for a request that has none. Like an exempt
/// address, it skips the IP layer.
#[derive(Clone)]
pub struct Limiter {
    pub(crate) store: Arc<MemoryStore>,
    accounts: Arc<Registry>,
}

impl Limiter {
    /// A limiter on the system's clock, with room for a million addresses a minute.
    pub fn new(policy: Policy) -> Limiter {
        LimiterBuilder::new().policy(policy).assemble()
    }

    /// Starts a limiter with another ceiling or clock.
    pub fn builder() -> LimiterBuilder {
        LimiterBuilder::new()
    }

    /// This limiter as a back end.
    #[inline(always)]
    pub(crate) fn under<'a, P>(&'a self, homed: &'a HomedPolicy) -> Local<'a, P> {
        Local::new(self, homed)
    }

    #[inline(always)]
    fn identified(&self, caller: Caller) -> Identified<Account> {
        caller.into_local(|name| self.account(name))
    }

    #[inline(always)]
    fn decide_at_once<P: LocalPayer>(
        &self,
        request: &Request<'_>,
        identify: impl FnOnce() -> Identified<P>,
    ) -> P::Answer {
        let mut given = Given::new(request, || ready(identify()));
        let homed = self.store.policy();
        let Ok(Ok(answer)) = decide_at_once(&self.under(&homed), &mut given);
        self.store.policy.end(homed);
        answer
    }

    /// Decides a request under the whole policy: its layers, routes and named limits.
    ///
    /// `identify` tells whose request it is. It runs only once the IP layer has admitted the
    /// request, and not on a public route.
    ///
    /// ```
    /// use ringlimit::{Limit, Limiter, Policy, Request};
    /// use std::time::Duration;
    ///
    /// let tokens = Limit::new("tokens", 10_000, Duration::from_secs(60));
    /// let policy = Policy::builder().limit(tokens.by(["account"]).counts("tokens")).build()?;
    /// let limiter = Limiter::new(policy);
    /// let acme = limiter.account("acme");
    ///
    /// let mut report = limiter.decide(&Request::new().amounts(&[("tokens", 4000)]), || &acme);
    /// assert!(report.is_admitted());
    /// if let Some(reservation) = report.take_reservation() {
    ///     reservation.settle(&[("tokens", 50)]);
    /// }
    /// assert_eq!(acme.limit_usage("tokens").map(|usage| usage.used()), Some(50));
    /// # Ok::<(), ringlimit::Error>(())
    /// ```
    ///
    /// Once a client's windows exist this does not allocate, with up to 32 limits that apply to
    /// the request, of which up to 4 count amounts.
    pub fn decide<C: Into<Caller>>(
        &self,
        request: &Request<'_>,
        identify: impl FnOnce() -> C,
    ) -> Report {
        self.decide_at_once(request, || self.identified(identify().into()))
    }

    /// As [`decide`](Self::decide), for a lookup that waits, say on a database.
    pub async fn decide_async<F: Future<Output: Into<Caller>>>(
        &self,
        request: &Request<'_>,
        identify: impl FnOnce() -> F,
    ) -> Report {
        let mut given = Given::new(request, async || self.identified(identify().await.into()));
        let Ok(Ok(report)) = decide(&self.under::<Account>(&self.store.policy()), &mut given).await;
        report
    }

    /// Decides a request of cost 1.
    ///
    /// `find_account` runs only once the IP layer has admitted the request, which bounds key
    /// guessing. Its `None` means an unknown key. For another cost, or a lookup that is
    /// asynchronous, use [`admit_ip`](Self::admit_ip). For a path, attributes or amounts, use
    /// [`decide`](Self::decide).
    #[inline]
    pub fn check<A: Borrow<Account>>(
        &self,
        address: impl Into<Option<IpAddr>>,
        action: Option<&str>,
        find_account: impl FnOnce() -> Option<A>,
    ) -> Decision {
        let identify = || {
            find_account()
                .map(|it| Some(Lent(it)))
                .ok_or(Decision::UNAUTHORIZED)
        };
        self.decide_at_once(&Request::new().address(address).action(action), identify)
    }

    /// Decides a request that has only an address: by the IP layer, and by the named limits that
    /// need nothing more.
    #[inline]
    pub fn check_ip(&self, address: impl Into<Option<IpAddr>>) -> Decision {
        self.decide_at_once::<Lent<Account>>(&Request::new().address(address), || Ok(None))
    }

    /// The first step of a decision. Only what it admits can go on to the account.
    ///
    /// ```
    /// # use ringlimit::{Account, Decision, Limiter};
    /// # async fn look_up(key: &str) -> Option<Account> { None }
    /// /// `None` for an unknown key.
    /// async fn decide(limiter: &Limiter, peer: std::net::IpAddr, key: &str) -> Option<Decision> {
    ///     match limiter.admit_ip(peer) {
    ///         Ok(admitted) => Some(admitted.charge(&look_up(key).await?, Some("export"), 5)),
    ///         Err(refusal) => Some(refusal),
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    /// The refusal, if the address is blocked or its window is full.
    pub fn admit_ip(&self, address: impl Into<Option<IpAddr>>) -> Result<IpAdmitted<'_>, Decision> {
        let (limiter, address) = (self, address.into());
        let decision = address.map_or(Decision::UNLIMITED, |it| self.charge_address(&it));
        match decision.is_admitted() {
            true => Ok(IpAdmitted {
                limiter,
                address,
                decision,
            }),
            false => Err(decision),
        }
    }

    /// Step 1 alone.
    pub(crate) fn charge_address(&self, address: &IpAddr) -> Decision {
        let homed = self.store.policy();
        match homed.policy.blocks(address) {
            true => Decision::BLOCKED,
            false => self.under::<Account>(&homed).address_step(address),
        }
    }

    /// The account of this name, made with no spend if there is none. Making one locks briefly.
    #[inline]
    pub fn account(&self, name: &str) -> Account {
        self.find_account(name)
            .unwrap_or_else(|| self.accounts.create(name, &self.store))
    }

    /// The account of this name, if there is one. It takes no lock.
    #[inline]
    pub fn find_account(&self, name: &str) -> Option<Account> {
        self.borrow_account(name).as_deref().cloned()
    }

    /// As [`find_account`](Self::find_account), for one decision. It makes no handle, so it
    /// writes nothing that other threads share.
    ///
    /// ```
    /// # let limiter = ringlimit::Limiter::default();
    /// # limiter.account("acme");
    /// let decision = limiter.check(None, None, || limiter.borrow_account("acme"));
    /// assert!(decision.is_admitted());
    /// ```
    #[inline]
    pub fn borrow_account(&self, name: &str) -> Option<AccountRef> {
        self.accounts.find(name)
    }

    /// As [`find_account`](Self::find_account), but it makes one whose windows were restored.
    #[cfg(feature = "sqlite")]
    pub(crate) fn find_or_restore_account(&self, name: &str) -> Option<Account> {
        // In this order, since an account is made before it ceases to be set aside.
        let restored = self.accounts.restored(name).map(|_| self.account(name));
        restored.or_else(|| self.find_account(name))
    }

    /// Forgets an account, and tells whether there was one. Requests on handles that are left
    /// are unauthorized, so they cannot double the quota of a new account with the same name.
    pub fn remove_account(&self, name: &str) -> bool {
        self.accounts.remove(name)
    }

    /// The policy in force.
    pub fn policy(&self) -> Policy {
        self.store.policy().policy.clone()
    }

    /// Swaps the policy, from the next request on. Windows keep what they have counted, except
    /// those of actions that are no longer limited. A named limit whose name, kind, period, zone, `by`, amount
    /// or treatment of case changes has other windows; if it changes back, so does its usage.
    ///
    /// # Errors
    /// If it would change `strict` or `ipv6_prefix`.
    pub fn set_policy(&self, policy: Policy) -> Result<(), Error> {
        self.store.set_policy(policy)
    }

    /// The [identities](Policy::identity) of the limits that are not in force, and whose usage may
    /// come back with them. A swap or a restore leaves them so.
    pub fn dormant_limits(&self) -> Vec<String> {
        self.store.dormant_limits()
    }

    /// An address's window, charging nothing. `None` if the address is exempt.
    pub fn address_usage(&self, address: IpAddr) -> Option<Usage> {
        let (table, now) = (&self.store.addresses, self.store.timer.read(Grain::Second));
        let homed = self.store.policy();
        let request = (homed.minute).request(now, homed.policy.address_charge(&address)?.limit, 1);
        let answer = table.look(self.store.address_key(&address), 0, request);
        Some(
            homed
                .minute
                .report(answer, request, now, Precision::Second)
                .usage,
        )
    }

    /// Empties an address's window. A request that is being decided meanwhile may still count.
    pub fn clear_address(&self, address: IpAddr) {
        self.store.addresses.clear(self.store.address_key(&address));
    }

    /// How many addresses have a window that still counts. This reads the whole table, which
    /// takes milliseconds at a million, and holds up no decision.
    pub fn tracked_addresses(&self) -> usize {
        self.store
            .addresses
            .tracked(0, self.store.timer.read(Grain::Second), &self.store.timer)
    }

    /// How many requests from a new address found the table past its ceiling. Each made it forget
    /// an address that had used little.
    pub fn overflowed_requests(&self) -> u64 {
        self.store.addresses.evictions()
    }

    /// How many keys of a named limit have a window that still counts. This reads its whole table.
    /// `None` if there is no such limit, or it is by the account alone.
    pub fn tracked_keys(&self, limit: &str) -> Option<usize> {
        self.with_table_of(limit, |table| {
            table.tracked(0, self.store.timer.read(Grain::Tenth), &self.store.timer)
        })
    }

    /// As [`overflowed_requests`](Self::overflowed_requests), for a named limit. `None` if there is
    /// no such limit, or it is by the account alone.
    pub fn limit_overflowed_requests(&self, limit: &str) -> Option<u64> {
        self.with_table_of(limit, Table::evictions)
    }

    fn with_table_of<T>(&self, name: &str, read: impl FnOnce(&Table) -> T) -> Option<T> {
        self.store.policy().limit(name)?.1.table().map(read)
    }

    /// Every window but the places in flight as bytes, for the next process to [`restore`](crate::LimiterBuilder::restore).
    ///
    /// It reads all tables and holds up no decision. A request that is decided meanwhile may be
    /// left out. The bytes hold addresses,
    /// accounts' names and the secret that other keys are hashed with: keep them private.
    ///
    /// ```
    /// use ringlimit::{Limiter, SavedWindows};
    ///
    /// let old = Limiter::default();
    /// assert!(old.check(None, None, || Some(old.account("acme"))).is_admitted());
    /// let bytes = old.save_windows();
    ///
    /// let new = Limiter::builder().restore(SavedWindows::from_bytes(bytes)?).build()?;
    /// assert_eq!(new.account("acme").status().usage().used(), 1);
    /// # Ok::<(), ringlimit::Error>(())
    /// ```
    pub fn save_windows(&self) -> Vec<u8> {
        (self.store).save(|visit| {
            self.accounts
                .all()
                .for_each(|it| visit(it.name(), it.own_windows()))
        })
    }
}

impl Default for Limiter {
    fn default() -> Limiter {
        Limiter::new(Policy::default())
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter")
            .field("policy", &self.policy())
            .finish_non_exhaustive()
    }
}
