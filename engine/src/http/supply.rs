//! Whether a layer can give each limit of a policy what it names.

use super::{
    Refusal,
    config::{Config, Parameters, Resolver},
};
use crate::{
    Error, Policy,
    policy::{Sight, Supply},
};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The serial number of the last policy that suited a layer. Relaxed: it publishes nothing.
#[derive(Default)]
pub(super) struct Suited(AtomicU64);

/// A copy checks again.
impl Clone for Suited {
    fn clone(&self) -> Suited {
        Suited::default()
    }
}

impl Config {
    pub(super) fn check(&self, policy: &Policy) -> Result<(), Error> {
        let attributes = self.attributes.iter().map(|(name, _)| &**name);
        let amounts = self.amounts.iter().map(|(name, _)| &**name);
        policy.check_supply(&Supply {
            sight: match self.parameters {
                Parameters::None => Sight::Headers,
                _ if self.decide_only => Sight::Head,
                _ => Sight::Whole,
            },
            has_accounts: !matches!(self.resolver, Resolver::Nobody),
            has_actions: self.action.is_some()
                || matches!(self.parameters, Parameters::All | Parameters::AsNeeded),
            from_code: Some((attributes.collect(), amounts.collect())),
        })
    }

    /// What every request gets under a policy that this layer could not enforce.
    #[inline]
    pub(super) fn misfit(&self, policy: &Policy) -> Option<Refusal> {
        let is_known = self.suited.0.load(Relaxed) == policy.needs().serial;
        (!is_known).then(|| self.check_anew(policy))?
    }

    #[cold]
    fn check_anew(&self, policy: &Policy) -> Option<Refusal> {
        let error = self.check(policy).err();
        if error.is_none() {
            self.suited.0.store(policy.needs().serial, Relaxed);
        }
        error.map(|error| Refusal::UNSUPPLIED.saying(&error.to_string()))
    }
}
