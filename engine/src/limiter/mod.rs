//! The order of the layers.

pub(crate) mod builder;

use crate::{
    Account, Clock, Decision, Error, LimiterBuilder, Policy, Usage,
    account::Registry,
    limiter::builder::DEFAULT_MAX_ADDRESSES,
    policy::rules::LiveRules,
    table::{Key, Table},
    time::timer::Timer,
    value::address::Address,
    value::verdict::{Ask, Verdict, bounded_cost},
};
use std::{borrow::Borrow, fmt, net::IpAddr, sync::Arc};

/// What a limiter shares with its accounts. Decisions only read it, but for once a second.
#[repr(align(128))]
pub(crate) struct Core {
    pub(crate) timer: Timer,
    pub(crate) rules: LiveRules,
    /// The seconds for which a charge counts.
    pub(crate) span: u32,
    ipv6_prefix: u8,
    addresses: Table,
}

/// Decides requests by address, account and action.
///
/// Clones are cheap and share all windows. There is no background thread, and nothing to sweep.
/// Deciding on an address and an [`Account`] handle takes no lock.
///
/// Wherever an address is asked for, `None` stands for a request that has none. Like an exempt
/// address, it skips the IP layer.
#[derive(Clone)]
pub struct Limiter {
    pub(crate) core: Arc<Core>,
    accounts: Arc<Registry>,
}

impl Limiter {
    /// A limiter on the system's clock, with room for a million addresses a minute.
    pub fn new(policy: Policy) -> Limiter {
        Limiter::assemble(policy, DEFAULT_MAX_ADDRESSES, None)
    }

    /// Starts a limiter with another ceiling or clock.
    pub fn builder() -> LimiterBuilder {
        LimiterBuilder::new()
    }

    pub(crate) fn assemble(
        policy: Policy,
        max_addresses: usize,
        clock: Option<Box<dyn Clock>>,
    ) -> Limiter {
        let core = Core {
            timer: Timer::new(clock),
            span: policy.span(),
            ipv6_prefix: policy.ipv6_prefix(),
            rules: LiveRules::new(policy),
            addresses: Table::new(max_addresses),
        };
        Limiter {
            core: Arc::new(core),
            accounts: Arc::new(Registry::new()),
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
        let verdict = match &address.into() {
            None => None,
            Some(v4 @ IpAddr::V4(_)) => self.core.charge(Address::new(v4)),
            Some(v6) => self.core.charge_out_of_line(Address::new(v6)),
        };
        verdict.map_or(Decision::UNLIMITED, Decision::of_address)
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
            Ok(IpAdmitted(decision))
        } else {
            Err(decision)
        }
    }

    /// The account of this name, made with no spend if there is none. This may lock briefly.
    #[inline]
    pub fn account(&self, name: &str) -> Account {
        self.find_account(name)
            .unwrap_or_else(|| self.accounts.create(name, &self.core))
    }

    /// The account of this name, if there is one. This may lock briefly.
    #[inline]
    pub fn find_account(&self, name: &str) -> Option<Account> {
        self.accounts.find(name)
    }

    /// Forgets an account, and tells whether there was one. Requests on handles that are left
    /// are unauthorized, so they cannot double the quota of a new account with the same name.
    pub fn remove_account(&self, name: &str) -> bool {
        self.accounts.remove(name)
    }

    /// The policy in force.
    pub fn policy(&self) -> Policy {
        self.core.rules.with(|rules| rules.policy.clone())
    }

    /// Swaps the policy, from the next request on. Windows keep what they have counted, except
    /// those of actions that are no longer limited.
    ///
    /// # Errors
    /// If it would change `strict` or `ipv6_prefix`.
    pub fn set_policy(&self, policy: Policy) -> Result<(), Error> {
        self.core.rules.swap(policy)
    }

    /// An address's window, charging nothing. `None` if the address is exempt.
    pub fn address_usage(&self, address: IpAddr) -> Option<Usage> {
        let address = Address::new(&address);
        let ask = self.core.ask(address, self.core.timer.now())?;
        Some(
            self.core
                .addresses
                .look(self.core.key(address), ask)
                .usage(),
        )
    }

    /// Empties an address's window.
    ///
    /// This is for an administrator, not for every request. The address's slot rests until the
    /// next second, so one that is cleared dozens of times in a second runs out of room and
    /// shares an overflow window for the rest of that second.
    pub fn clear_address(&self, address: IpAddr) {
        self.core
            .addresses
            .clear(self.core.key(Address::new(&address)));
    }

    /// How many addresses have a window that still counts. This reads the whole table, which
    /// takes milliseconds at a million, and holds up no decision.
    pub fn tracked_addresses(&self) -> usize {
        self.core
            .addresses
            .tracked(self.core.timer.now(), self.core.span)
    }

    /// How many requests were decided in a shared window because their address found no room.
    pub fn overflowed_requests(&self) -> u64 {
        self.core.addresses.overflowed()
    }
}

impl Core {
    #[inline]
    fn key(&self, address: Address) -> Key {
        Key::new(address, self.ipv6_prefix)
    }

    /// `None` if the address is exempt.
    #[inline(always)]
    fn ask(&self, address: Address, now: u32) -> Option<Ask> {
        Some(Ask {
            now,
            span: self.span,
            limit: self.rules.ip_limit(address)?,
            cost: 1,
        })
    }

    /// `None` if the address is exempt.
    #[inline(always)]
    fn charge(&self, address: Address) -> Option<Verdict> {
        // The slot is sought first, so that the clock is read while its line is on the way.
        let key = self.key(address);
        let slot = self.addresses.guess(key);
        let ask = self.ask(address, self.timer.now())?;
        if let Some(slot) = slot
            && let Some(verdict) = slot.try_charge(key, ask)
        {
            return Some(verdict);
        }
        Some(self.charge_anywhere(address, ask.now, ask.limit))
    }

    #[inline(never)]
    fn charge_out_of_line(&self, address: Address) -> Option<Verdict> {
        self.charge(address)
    }

    /// Starts from plain values, so that the common case keeps nothing in memory for it.
    #[inline(never)]
    fn charge_anywhere(&self, address: Address, now: u32, limit: u32) -> Verdict {
        self.addresses.charge(
            self.key(address),
            Ask {
                now,
                span: self.span,
                limit,
                cost: 1,
            },
            &self.timer,
        )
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
pub struct IpAdmitted(pub(crate) Decision);

impl IpAdmitted {
    /// Charges the cost to the account and, if the policy limits it, to the action: both or
    /// neither. A cost of 0 counts as 1.
    #[inline(always)]
    pub fn charge(self, account: &Account, action: Option<&str>, cost: u64) -> Decision {
        account.0.decide(action, bounded_cost(cost))
    }

    /// Admits a request that needs no account. The decision reports its address's window.
    #[inline]
    pub fn anonymous(self) -> Decision {
        self.0
    }

    /// Refuses a request whose key is unknown or revoked. Its address stays charged.
    #[inline]
    pub fn unauthorized(self) -> Decision {
        Decision::UNAUTHORIZED
    }
}
