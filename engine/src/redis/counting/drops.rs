//! The actions that swaps on this node have dropped.
//!
//! Nodes swap one by one, so they cannot agree on new keys for an action that comes back. They
//! keep the keys, and a window is emptied by the first request that brings a later stamp.

use crate::{Policy, redis::clock::StoreClock};
use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

/// Longer than any charge of an action counts.
const MATTERS_FOR: Duration = Duration::from_secs(62);
/// Of the actions that are not in force, as many as a policy can have are remembered: the latest.
/// Should an earlier one come back within its minute, so does its usage.
const MOST_ABSENT: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dropped {
    pub(super) stamp: u64,
    /// By then, what was counted before the drop has left by itself. `None` if nobody can tell.
    matters_until: Option<Instant>,
}

impl Dropped {
    pub(super) fn matters(&self) -> bool {
        self.matters_until.is_none_or(|end| Instant::now() < end)
    }
}

#[derive(Default)]
pub(super) struct Drops {
    by_action: HashMap<Arc<str>, Dropped>,
    last_stamp: u64,
}

impl Drops {
    pub(super) fn of(&self, action: &str) -> Option<Dropped> {
        self.by_action.get(action).copied()
    }

    pub(super) fn after_swap(&self, old: &Policy, new: &Policy, clock: &StoreClock) -> Drops {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let dropped = Dropped {
            stamp: (self.last_stamp + 1).max(since_1970.as_millis() as u64),
            matters_until: clock.instant_after(Instant::now(), MATTERS_FOR),
        };
        let is_absent = |name: &str| new.action_index(name).is_none();
        let mut by_action = self.by_action.clone();
        let gone = old.actions().filter(|(name, _)| is_absent(name));
        by_action.extend(gone.map(|(name, _)| (name.into(), dropped)));

        // An action in force keeps its stamp, which tells this node's copies of its windows apart.
        let absent = by_action.extract_if(|name, _| is_absent(name));
        let mut absent = Vec::from_iter(absent.filter(|(_, dropped)| dropped.matters()));
        if absent.len() > MOST_ABSENT {
            absent.select_nth_unstable_by_key(MOST_ABSENT, |(_, it)| std::cmp::Reverse(it.stamp));
            absent.truncate(MOST_ABSENT);
        }
        by_action.extend(absent);
        by_action.shrink_to_fit();
        Drops {
            by_action,
            last_stamp: dropped.stamp,
        }
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;
    use crate::ManualClock;

    fn with_actions(swap: usize) -> Policy {
        let names = (0..1000).map(|at| (format!("a{swap}-{at}"), 5));
        Policy::builder().actions(names).build().unwrap()
    }

    #[test]
    fn only_the_latest_drops_are_kept() {
        let (clock, mut drops) = (StoreClock::of_host(ManualClock::new()), Drops::default());
        for swap in 0..30 {
            drops = drops.after_swap(&with_actions(swap), &with_actions(swap + 1), &clock);
        }
        assert_eq!(drops.by_action.len(), MOST_ABSENT);
        assert!(drops.of("a20-0").is_some() && drops.of("a19-999").is_none());
    }

    #[test]
    fn a_drop_is_forgotten_once_it_cannot_matter_unless_its_action_is_back() {
        let (clock, policies) = (StoreClock::default(), [0, 1, 2].map(with_actions));
        let mut drops = Drops::default().after_swap(&policies[0], &policies[1], &clock);
        drops = drops.after_swap(&policies[1], &policies[2], &clock);
        for dropped in drops.by_action.values_mut() {
            dropped.matters_until = Some(Instant::now());
        }
        drops = drops.after_swap(&policies[2], &policies[0], &clock);
        let known = ["a0-0", "a1-0", "a2-0"].map(|name| drops.of(name).is_some());
        assert_eq!(known, [true, false, true]);
    }
}
