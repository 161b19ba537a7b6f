//! The settings that are fixed when a limiter starts.

use super::Limiter;
use crate::{
    Clock, Error, Policy, SavedWindows,
    account::Context,
    table::{DEFAULT_CEILING, Memory, StableHasher, check_ceiling},
    time::timer::{TimeSource, Timer},
};
use std::fmt;

pub(crate) const DEFAULT_MAX_ADDRESSES: usize = DEFAULT_CEILING;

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
    max_addresses: usize,
    preallocate: bool,
    time: TimeSource,
    saved: Option<SavedWindows>,
}

impl LimiterBuilder {
    pub(crate) fn new() -> Self {
        Self {
            policy: Policy::default(),
            max_addresses: DEFAULT_MAX_ADDRESSES,
            preallocate: false,
            time: TimeSource::System,
            saved: None,
        }
    }

    /// The policy to start with.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// How many addresses a minute have room for a window of their own: a million unless set.
    ///
    /// Memory is taken as it is needed, up to 640 B times this ceiling, plus 250 KB (512 B more
    /// in each slot that counts 65,536 requests in a second or 1,048,576 in a minute, or is
    /// cleared while busy).
    /// Addresses that find no room share windows, and [`Limiter::overflowed_requests`] counts them.
    pub fn max_addresses(self, max_addresses: usize) -> Self {
        Self {
            max_addresses,
            ..self
        }
    }

    /// Takes the table of addresses whole at the start: 61 B for each address of the ceiling.
    /// Decisions are then faster, and a new address never waits for the system to supply a page.
    pub fn preallocate(self) -> Self {
        let preallocate = true;
        Self {
            preallocate,
            ..self
        }
    }

    /// Starts a thread that keeps the time, so that no decision reads the system's clock.
    ///
    /// The limiter's time then lags by as long as that thread is kept waiting, and stands still
    /// in the child of a `fork`. It replaces any [`clock`](Self::clock).
    pub fn ticking_clock(self) -> Self {
        let time = TimeSource::Ticking;
        Self { time, ..self }
    }

    /// A clock in place of the system's.
    pub fn clock(self, clock: impl Clock) -> Self {
        let time = TimeSource::of(clock);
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
        let ceiling = check_ceiling(self.max_addresses, "addresses")?;
        let memory = match self.preallocate {
            true => Memory::UpFront,
            false => Memory::AsNeeded,
        };
        let header = self.saved.as_ref().map(SavedWindows::header);
        let timer = Timer::unstarted(self.time, header.map(|header| header.moment));
        let hasher = header.map_or_else(StableHasher::new, |it| StableHasher { secret: it.secret });
        let limiter = Limiter::assemble(Context::new(self.policy, timer, hasher), ceiling, memory);
        self.saved.inspect(|saved| limiter.restore(saved));
        Timer::start(&limiter.context, |context| &context.timer)?;
        Ok(limiter)
    }
}

impl fmt::Debug for LimiterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimiterBuilder")
            .field("policy", &self.policy)
            .field("max_addresses", &self.max_addresses)
            .field("preallocate", &self.preallocate)
            .finish_non_exhaustive()
    }
}
