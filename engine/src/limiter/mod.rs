//! The order of the layers.

mod addresses;
pub(crate) mod builder;

use crate::{
    Account, AccountRef, Decision, Error, LimiterBuilder, Policy, Usage,
    account::{Context, Registry},
    table::{DEFAULT_CEILING, Memory, Table},
    time::timer::Timer,
    value::{address::Address, period::Period, usage::bounded_cost},
    window::WindowRequest,
};
use addresses::Addresses;
use std::{borrow::Borrow, fmt, net::IpAddr, sync::Arc};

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
        Limiter::assemble(policy, Timer::system(), DEFAULT_CEILING, Memory::AsNeeded)
    }

    /// Starts a limiter with another ceiling or clock.
    pub fn builder() -> LimiterBuilder {
        LimiterBuilder::new()
    }

    fn assemble(policy: Policy, timer: Timer, max_addresses: usize, memory: Memory) -> Limiter {
        let ticks = timer.ticks(Period::MINUTE, policy.is_strict());
        let tables = Tables {
            addresses: Addresses {
                table: Table::new(ticks, max_addresses, memory),
                ipv6_prefix: policy.ipv6_prefix(),
            },
            accounts: Registry::new(),
        };
        Limiter {
            context: Arc::new(Context::new(policy, timer)),
            tables: Arc::new(tables),
        }
    }

    /// Decides a request of cost 1.
    ///
    /// `find_account` runs only once the IP layer has admitted the request, which bounds key
    /// guessing. Its `None` means an unknown key. For another cost, or a lookup that is
    /// asynchronous, use [`admit_ip`](Self::admit_ip).
    #[inline(always)]
    pub fn check<A: Borrow<Account>>(
        &self,
        address: impl Into<Option<IpAddr>>,
        action: Option<&str>,
        find_account: impl FnOnce() -> Option<A>,
    ) -> Decision {
        match self.admit_ip(address) {
            Err(refusal) => refusal,
            Ok(admitted) => match find_account() {
                Some(account) => admitted.charge(account.borrow(), action, 1),
                None => admitted.unauthorized(),
            },
        }
    }

    /// Decides a request by its address alone.
    #[inline(always)]
    pub fn check_ip(&self, address: impl Into<Option<IpAddr>>) -> Decision {
        // IPv4 gets a copy of the path to itself, with no trace of prefixes in it.
        let (addresses, context) = (&self.tables.addresses, &*self.context);
        let answer = match &address.into() {
            None => None,
            Some(v4 @ IpAddr::V4(_)) => addresses.charge(Address::new(v4), context),
            Some(v6) => addresses.charge_out_of_line(Address::new(v6), context),
        };
        answer.map_or(Decision::UNLIMITED, |it| {
            Decision::of_address(it.of_seconds())
        })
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
        let decision = self.check_ip(address);
        if decision.is_admitted() {
            Ok(IpAdmitted {
                decision,
                #[cfg(debug_assertions)]
                limiter: Some(Arc::as_ptr(&self.context).addr()),
            })
        } else {
            Err(decision)
        }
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
    /// those of actions that are no longer limited.
    ///
    /// # Errors
    /// If it would change `strict` or `ipv6_prefix`.
    pub fn set_policy(&self, policy: Policy) -> Result<(), Error> {
        self.context.rules.swap(policy)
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

/// A request that the IP layer has admitted and charged, from [`Limiter::admit_ip`].
#[derive(Debug)]
#[must_use = "the request is not decided yet"]
pub struct IpAdmitted {
    decision: Decision,
    /// Tells the limiter that admitted it from any other.
    #[cfg(debug_assertions)]
    limiter: Option<usize>,
}

impl IpAdmitted {
    /// For a request whose address was decided elsewhere.
    #[cfg(feature = "redis")]
    pub(crate) fn of_any_limiter(decision: Decision) -> IpAdmitted {
        IpAdmitted {
            decision,
            #[cfg(debug_assertions)]
            limiter: None,
        }
    }

    /// Charges the cost to the account and, if the policy limits it, to the action: both or
    /// neither. A cost of 0 counts as 1.
    ///
    /// # Panics
    /// In a debug build, if the account is another limiter's.
    #[inline(always)]
    pub fn charge(self, account: &Account, action: Option<&str>, cost: u64) -> Decision {
        #[cfg(debug_assertions)]
        assert!(
            self.limiter.is_none_or(|it| it == account.limiter_id()),
            "the account {:?} belongs to another limiter",
            account.name()
        );
        account.0.decide(action, bounded_cost(cost))
    }

    /// Admits a request that needs no account. The decision reports its address's window.
    #[inline]
    pub fn anonymous(self) -> Decision {
        self.decision
    }

    /// Refuses a request whose key is unknown or revoked. Its address stays charged.
    #[inline]
    pub fn unauthorized(self) -> Decision {
        Decision::UNAUTHORIZED
    }
}
