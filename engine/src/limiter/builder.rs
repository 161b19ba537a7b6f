//! The settings that are fixed when a limiter starts.

use super::Limiter;
use crate::{
    Account, Clock, Error, Policy, SavedWindows,
    account::Registry,
    memory::MemoryStore,
    policy::DEFAULT_CEILING,
    table::{Sizing, StableHasher},
    time::{source::ClockChoice, ticker, timer::Timer},
};
use std::{fmt, sync::Arc};

/// Makes a [`Limiter`] with another ceiling or clock, or tuned for speed.
///
/// ```
/// use ringlimit::Limiter;
///
/// let limiter = Limiter::builder().max_addresses(50_000).preallocate().ticking_clock().build()?;
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[must_use]
pub struct LimiterBuilder {
    policy: Policy,
    addresses: Sizing,
    time: ClockChoice,
    saved: Option<SavedWindows>,
}

impl LimiterBuilder {
    pub(super) fn new() -> Self {
        Self {
            policy: Policy::default(),
            addresses: Sizing::as_needed(DEFAULT_CEILING),
            time: ClockChoice::System,
            saved: None,
        }
    }

    /// The policy to start with.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// How many addresses a minute are sure to keep their windows: a million unless set.
    ///
    /// Memory is taken as it is needed. Well past this ceiling, each new address makes the table
    /// forget one that has used little, and [`Limiter::overflowed_requests`] counts that.
    pub fn max_addresses(mut self, max_addresses: usize) -> Self {
        self.addresses.ceiling = max_addresses;
        self
    }

    /// Takes the table of addresses at the start: 43 B for each address of the ceiling. A new
    /// address then never waits for the table to grow.
    pub fn preallocate(mut self) -> Self {
        self.addresses.is_up_front = true;
        self
    }

    /// Starts a thread that keeps the time, so that no decision reads the system's clock.
    ///
    /// The limiter's time then lags by as long as that thread is kept waiting, and stands still
    /// in the child of a `fork`. It moves by tenths of a second, or with a bucket by milliseconds.
    /// It replaces any [`clock`](Self::clock).
    pub fn ticking_clock(self) -> Self {
        let time = ClockChoice::Ticking;
        Self { time, ..self }
    }

    /// A clock in place of the system's.
    pub fn clock(self, clock: impl Clock) -> Self {
        let time = ClockChoice::of(clock);
        Self { time, ..self }
    }

    /// Starts with the windows that [`Limiter::save_windows`] saved, less what has expired since:
    /// by the wall clock, or by the host's [`clock`](Self::clock) if both limiters have one.
    ///
    /// Usage is kept as it is by [`Limiter::set_policy`]; under another `ipv6_prefix`, IPv6
    /// clients start afresh. No account is made: each gets its windows back when
    /// [`Limiter::account`] makes it.
    pub fn restore(self, saved: SavedWindows) -> Self {
        let saved = Some(saved);
        Self { saved, ..self }
    }

    /// Makes the limiter.
    ///
    /// # Errors
    /// If the ceiling is not from 1 to a billion, or the ticking clock's thread cannot start.
    pub fn build(self) -> Result<Limiter, Error> {
        self.addresses.check("addresses")?;
        let limiter = self.assemble();
        ticker::start(&limiter.store, |store| &store.timer)?;
        Ok(limiter)
    }

    /// All that cannot fail.
    pub(super) fn assemble(self) -> Limiter {
        let header = self.saved.as_ref().map(SavedWindows::header);
        let timer = Timer::new(self.time, header.map(|header| header.moment));
        let hasher = header.map_or_else(StableHasher::new, |it| StableHasher { secret: it.secret });
        let store = Arc::new(MemoryStore::new(self.policy, timer, hasher, self.addresses));
        let accounts = Arc::new(Registry::new());
        if let Some(saved) = &self.saved {
            store.restore(
                saved,
                |name| accounts.set_aside(name, &store),
                Account::own_windows,
            );
        }
        Limiter { store, accounts }
    }
}

impl fmt::Debug for LimiterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimiterBuilder")
            .field("policy", &self.policy)
            .field("addresses", &self.addresses)
            .finish_non_exhaustive()
    }
}
