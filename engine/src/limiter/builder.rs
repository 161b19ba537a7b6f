//! The settings that are fixed when a limiter starts.

use crate::{Clock, Error, Limiter, Policy};
use std::fmt;

pub(crate) const DEFAULT_MAX_ADDRESSES: usize = 1_000_000;
const HIGHEST_MAX_ADDRESSES: usize = 1_000_000_000;

/// Makes a [`Limiter`] with another ceiling or clock.
///
/// ```
/// use ringlimit::{Limiter, ManualClock};
///
/// let clock = ManualClock::new();
/// let limiter = Limiter::builder().max_addresses(50_000).clock(clock.clone()).build()?;
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[must_use]
pub struct LimiterBuilder {
    policy: Policy,
    max_addresses: usize,
    clock: Option<Box<dyn Clock>>,
}

impl LimiterBuilder {
    pub(crate) fn new() -> Self {
        Self {
            policy: Policy::default(),
            max_addresses: DEFAULT_MAX_ADDRESSES,
            clock: None,
        }
    }

    /// The policy to start with.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// How many addresses a minute have room for a window of their own: a million unless set.
    ///
    /// Memory is taken as it is needed, up to 640 B times this ceiling, plus 250 KB (512 B more
    /// in each slot that counts 65,535 requests in one second). Addresses
    /// that find no room share windows, and [`Limiter::overflowed_requests`] counts them.
    pub fn max_addresses(self, max_addresses: usize) -> Self {
        Self {
            max_addresses,
            ..self
        }
    }

    /// A clock in place of the system's.
    pub fn clock(self, clock: impl Clock) -> Self {
        Self {
            clock: Some(Box::new(clock)),
            ..self
        }
    }

    /// Makes the limiter.
    ///
    /// # Errors
    /// If the ceiling is not from 1 to a billion.
    pub fn build(self) -> Result<Limiter, Error> {
        if !(1..=HIGHEST_MAX_ADDRESSES).contains(&self.max_addresses) {
            return Err(Error::invalid(format!(
                "the ceiling of {} addresses is not from 1 to {HIGHEST_MAX_ADDRESSES}",
                self.max_addresses
            )));
        }
        Ok(Limiter::assemble(
            self.policy,
            self.max_addresses,
            self.clock,
        ))
    }
}

impl fmt::Debug for LimiterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimiterBuilder")
            .field("policy", &self.policy)
            .field("max_addresses", &self.max_addresses)
            .finish_non_exhaustive()
    }
}
