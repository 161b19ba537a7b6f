//! The limiter in this process: its tables, and the calls that need no [`Request`](crate::Request).

mod addresses;
mod admitted;
pub(crate) mod builder;
pub(crate) mod named;
mod restart;

pub use admitted::IpAdmitted;

use crate::{
    Account, AccountRef, Decision, Error, LimiterBuilder, Policy, Usage,
    account::{Context, Registry},
    policy::Extras,
    table::{DEFAULT_CEILING, Keys, Memory, StableHasher, Table},
    time::timer::Timer,
    value::{address::Address, period::Period},
    window::WindowRequest,
};
use addresses::Addresses;
use std::{borrow::Borrow, fmt, net::IpAddr, panic::AssertUnwindSafe, sync::Arc};

/// What only the limiter itself needs. Decisions only read it.
#[repr(align(128))]
struct Tables {
    addresses: Addresses,
    accounts: Registry,
}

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
    pub(crate) context: Arc<Context>,
    tables: Arc<Tables>,
}

impl Limiter {
    /// A limiter on the system's clock, with room for a million addresses a minute.
    pub fn new(policy: Policy) -> Limiter {
        let context = Context::new(policy, Timer::system(), StableHasher::new());
        Limiter::assemble(context, DEFAULT_CEILING, Memory::AsNeeded)
    }

    /// Starts a limiter with another ceiling or clock.
    pub fn builder() -> LimiterBuilder {
        LimiterBuilder::new()
    }

    fn assemble(context: Context, max_addresses: usize, memory: Memory) -> Limiter {
        let policy = &context.rules.load().policy;
        let ticks = context.timer.ticks(Period::MINUTE, policy.is_strict());
        let tables = Tables {
            addresses: Addresses {
                table: Table::new(Keys::Any, ticks, max_addresses, memory),
                ipv6_mask: Address::mask(policy.ipv6_prefix()),
            },
            accounts: Registry::new(),
        };
        Limiter {
            context: Arc::new(context),
            tables: Arc::new(tables),
        }
    }

    /// Decides a request of cost 1.
    ///
    /// `find_account` runs only once the IP layer has admitted the request, which bounds key
    /// guessing. Its `None` means an unknown key. For another cost, or a lookup that is
    /// asynchronous, use [`admit_ip`](Self::admit_ip). For a path, attributes or amounts, use
    /// [`decide`](Self::decide).
    #[inline(always)]
    pub fn check<A: Borrow<Account>>(
        &self,
        address: impl Into<Option<IpAddr>>,
        action: Option<&str>,
        find_account: impl FnOnce() -> Option<A>,
    ) -> Decision {
        // Only four bytes of the address are kept for later, which leaves registers for the rest.
        let address = address.into();
        let Some(IpAddr::V4(v4)) = address else {
            return (self.check_any(Address::of(&address), action, find_account)).in_registers();
        };
        let address = || Some(Address::new(&v4.into()));
        match self.try_refuse_v4(v4) {
            Some(None) => self.check_admitted(address, action, find_account),
            Some(Some(refusal)) => addresses::decision(refusal),
            None => (self.check_any(address(), action, find_account)).in_registers(),
        }
    }

    /// Cold only so that the IPv4 path is laid out straight.
    #[cold]
    #[inline(never)]
    fn check_any<A: Borrow<Account>>(
        &self,
        address: Option<Address>,
        action: Option<&str>,
        find_account: impl FnOnce() -> Option<A>,
    ) -> Decision {
        match self.charge_any_address(address) {
            step if step.is_admitted() => self.check_admitted(|| address, action, find_account),
            refusal => refusal,
        }
    }

    /// Steps 2 and 3.
    #[inline(always)]
    fn check_admitted<A: Borrow<Account>>(
        &self,
        address: impl FnOnce() -> Option<Address>,
        action: Option<&str>,
        find_account: impl FnOnce() -> Option<A>,
    ) -> Decision {
        let Some(account) = find_account() else {
            return Decision::UNAUTHORIZED;
        };
        #[cfg(debug_assertions)]
        account.borrow().assert_belongs_to(self.id());
        // The lookup may have taken any time, so the clock is read again.
        let (account, now) = (account.borrow(), self.context.timer.second());
        match account.0.try_admit(&self.context, now, action) {
            Some(decision) => decision,
            None => (self.charge_account(account, now, action, address())).in_registers(),
        }
    }

    /// Step 3. Cold only so that its callers keep their values in registers.
    #[cold]
    #[inline(never)]
    fn charge_account(
        &self,
        account: &Account,
        now: u32,
        action: Option<&str>,
        address: Option<Address>,
    ) -> Decision {
        match account.0.decide_if_in(&self.context, now, action) {
            Some(decision) => decision,
            None => admitted::charge_with_limits(account, address, action, 1),
        }
    }

    /// Decides a request that has only an address: by the IP layer, and by the named limits that
    /// need nothing more.
    #[inline(always)]
    pub fn check_ip(&self, address: impl Into<Option<IpAddr>>) -> Decision {
        let address = address.into();
        match self.try_decide_v4(&address, Extras::ADDRESS_LIMITS) {
            Some(decision) => decision,
            None => self.check_any_ip(Address::of(&address)).in_registers(),
        }
    }

    /// Cold only so that the IPv4 path is laid out straight.
    #[cold]
    #[inline(never)]
    fn check_any_ip(&self, address: Option<Address>) -> Decision {
        let address_step = self.charge_any_address(address);
        match address_step.is_admitted() && self.has_address_limits() {
            true => admitted::charge_anonymous(&self.context, address, address_step),
            false => address_step,
        }
    }

    #[inline]
    fn has_address_limits(&self) -> bool {
        self.context.rules.summary().has_any(Extras::ADDRESS_LIMITS)
    }

    /// Step 1 alone.
    #[inline(always)]
    pub(crate) fn take_address_step(&self, address: Option<IpAddr>) -> (Decision, Option<Address>) {
        let quickly = self.try_decide_v4(&address, Extras::NONE);
        let address = Address::of(&address);
        let otherwise = || self.take_any_address_step(address).in_registers();
        (quickly.unwrap_or_else(otherwise), address)
    }

    /// Cold for the same reason as `check_any_ip`.
    #[cold]
    #[inline(never)]
    fn take_any_address_step(&self, address: Option<Address>) -> Decision {
        self.charge_any_address(address)
    }

    #[cfg(debug_assertions)]
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.context).addr()
    }

    /// The first step of a decision. Only what it admits can go on to the account.
    ///
    /// ```
    /// # use ringlimit::{Account, Decision, Limiter};
    /// # async fn look_up(key: &str) -> Option<Account> { None }
    /// async fn decide(limiter: &Limiter, peer: std::net::IpAddr, key: &str) -> Decision {
    ///     let admitted = match limiter.admit_ip(peer) {
    ///         Ok(admitted) => admitted,
    ///         Err(refusal) => return refusal,
    ///     };
    ///     match look_up(key).await {
    ///         Some(account) => admitted.charge(&account, Some("export"), 5),
    ///         None => admitted.unauthorized(),
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    /// The refusal, if the address's window is full.
    #[inline(always)]
    pub fn admit_ip(&self, address: impl Into<Option<IpAddr>>) -> Result<IpAdmitted, Decision> {
        let (decision, address) = self.take_address_step(address.into());
        if !decision.is_admitted() {
            return Err(decision);
        }
        Ok(IpAdmitted {
            decision,
            address,
            context: self
                .has_address_limits()
                .then(|| AssertUnwindSafe(self.context.clone())),
            #[cfg(debug_assertions)]
            limiter: self.id(),
        })
    }

    /// The account of this name, made with no spend if there is none. Making one locks briefly.
    #[inline]
    pub fn account(&self, name: &str) -> Account {
        self.find_account(name)
            .unwrap_or_else(|| self.tables.accounts.create(name, &self.context))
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
        self.tables.accounts.find(name)
    }

    /// Forgets an account, and tells whether there was one. Requests on handles that are left
    /// are unauthorized, so they cannot double the quota of a new account with the same name.
    pub fn remove_account(&self, name: &str) -> bool {
        self.tables.accounts.remove(name)
    }

    /// The policy in force.
    pub fn policy(&self) -> Policy {
        self.context.rules.with(|rules| rules.policy.clone())
    }

    /// Swaps the policy, from the next request on. Windows keep what they have counted, except
    /// those of actions that are no longer limited, and of named limits whose name, period, `by`
    /// or amount is no longer the same.
    ///
    /// # Errors
    /// If it would change `strict` or `ipv6_prefix`.
    pub fn set_policy(&self, policy: Policy) -> Result<(), Error> {
        self.context.rules.swap(policy, &self.context.timer)
    }

    /// An address's window, charging nothing. `None` if the address is exempt.
    pub fn address_usage(&self, address: IpAddr) -> Option<Usage> {
        let (addresses, address) = (&self.tables.addresses, Address::new(&address));
        let request = addresses.request(address, &self.context)?;
        let answer = addresses.table.look(addresses.key(address), request);
        Some(answer.of_seconds().usage())
    }

    /// Empties an address's window. A request that is being decided meanwhile may still count.
    pub fn clear_address(&self, address: IpAddr) {
        let addresses = &self.tables.addresses;
        let key = addresses.key(Address::new(&address));
        addresses.table.clear(key, self.present());
    }

    /// How many addresses have a window that still counts. This reads the whole table, which
    /// takes milliseconds at a million, and holds up no decision.
    pub fn tracked_addresses(&self) -> usize {
        self.tables.addresses.table.tracked(self.present())
    }

    /// How many requests were decided in a shared window because their address found no room.
    pub fn overflowed_requests(&self) -> u64 {
        self.tables.addresses.table.overflowed()
    }

    /// How many keys of a named limit have a window that still counts. This reads its whole table.
    /// `None` if there is no such limit, or it is by the account alone.
    pub fn tracked_keys(&self, limit: &str) -> Option<usize> {
        let now = self.context.timer.now();
        self.with_table_of(limit, |table| {
            table.tracked(table.ticks().request(now, 0, 1))
        })
    }

    /// How many charges of a named limit were decided in a shared window because their key found no
    /// room. `None` if there is no such limit, or it is by the account alone.
    pub fn limit_overflowed_requests(&self, limit: &str) -> Option<u64> {
        self.with_table_of(limit, Table::overflowed)
    }

    fn with_table_of<T>(&self, name: &str, read: impl FnOnce(&Table) -> T) -> Option<T> {
        let rules = self.context.rules.load();
        let (_, windows) = rules.named().find(|(limit, _)| limit.name() == name)?;
        windows.table().map(read)
    }

    /// For steps that need a built-in layer's time, but no limit.
    fn present(&self) -> WindowRequest {
        self.context.request(self.context.timer.second(), 0, 1)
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
