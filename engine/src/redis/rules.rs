//! One policy, as the scripts are told it.

use super::{names::action_suffix, recent::Recent};
use crate::{Decision, Policy};
use std::{
    collections::HashMap,
    net::IpAddr,
    time::{Duration, Instant, SystemTime},
};

const REFUSED_ADDRESSES: usize = 50_000;
/// After this, whatever was counted before a drop has left by itself.
const DROP_MATTERS_FOR: Duration = Duration::from_secs(62);
/// Where `money.lua` cuts an amount in two.
const HALF: u64 = 1_000_000_000;

pub(super) struct Rules {
    pub(super) policy: Policy,
    /// The halves of each tier's minimum, and its limit.
    pub(super) tiers: Vec<u8>,
    /// In the order of [`Policy::actions`].
    actions: Vec<ActionRule>,
    dropped: HashMap<String, Dropped>,
    /// Addresses whose answer cannot change before the given time, under this policy.
    pub(super) refused: Recent<IpAddr, (Instant, Decision)>,
}

pub(super) struct ActionRule {
    pub(super) suffix: String,
    pub(super) limit: u32,
    dropped: Option<Dropped>,
}

/// A swap on this node that dropped an action.
///
/// Nodes swap one by one, so they cannot agree on new keys for an action that comes back. They
/// keep the keys, and a window is emptied by the first request that brings a later stamp.
#[derive(Clone, Copy)]
struct Dropped {
    stamp: u64,
    at: Instant,
}

impl ActionRule {
    /// The lowest stamp of a window that still counts.
    pub(super) fn stamp(&self, simulated: bool) -> u64 {
        self.dropped
            .filter(|dropped| simulated || dropped.at.elapsed() < DROP_MATTERS_FOR)
            .map_or(0, |dropped| dropped.stamp)
    }
}

impl Rules {
    pub(super) fn new(policy: Policy) -> Rules {
        Rules::with_drops(policy, HashMap::new())
    }

    pub(super) fn followed_by(&self, policy: Policy) -> Rules {
        let mut dropped = self.dropped.clone();
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        for (name, _) in self.policy.actions() {
            if policy.action_index(name).is_none() {
                let least = dropped.get(name).map_or(1, |earlier| earlier.stamp + 1);
                let (stamp, at) = (least.max(since_1970.as_millis() as u64), Instant::now());
                dropped.insert(name.to_owned(), Dropped { stamp, at });
            }
        }
        Rules::with_drops(policy, dropped)
    }

    fn with_drops(policy: Policy, dropped: HashMap<String, Dropped>) -> Rules {
        let mut tiers = Vec::new();
        for (minimum, limit) in policy.tiers() {
            tiers.extend(((minimum.units() / HALF) as f64).to_le_bytes());
            tiers.extend(((minimum.units() % HALF) as f64).to_le_bytes());
            tiers.extend(limit.to_le_bytes());
        }
        let rule = |(name, limit)| ActionRule {
            suffix: action_suffix(name),
            limit,
            dropped: dropped.get(name).copied(),
        };
        Rules {
            tiers,
            actions: policy.actions().map(rule).collect(),
            refused: Recent::new(REFUSED_ADDRESSES),
            dropped,
            policy,
        }
    }

    pub(super) fn action(&self, name: &str) -> Option<&ActionRule> {
        self.actions.get(self.policy.action_index(name)?)
    }
}
