//! When a node measures the room in Redis. No request waits for that.

use super::room::{Look, Room};
use crate::redis::{
    Shared,
    counting::{question::Question, rules::StorePolicy},
};
use std::sync::atomic::Ordering::Relaxed;

/// Between two looks at Redis's memory, a node adds at most about 100 KB to it.
const CHARGES_PER_LOOK: u64 = 512;
/// Counting windows is dearer, so it is done this often while charges could fill the ceiling.
const COUNTS_PER_CEILING: u64 = 16;
/// Milliseconds between looks past the ceiling, where a node waits for room.
const PERIOD_PAST_CEILING: u64 = 1000;
/// The same while a node decides from memory. Its batches only add to windows that Redis has had.
const PERIOD_OF_BATCHES: u64 = 5000;

impl Shared {
    pub(super) fn look_after_charges(&self, question: Question<'_>) {
        let charges = question
            .all_windows()
            .filter(|it| it.rule.has_ceiling())
            .count() as u64;
        let before = self.ceiling.charges.fetch_add(charges, Relaxed);
        let passes = |step: u64| before / step != (before + charges) / step;
        if passes(CHARGES_PER_LOOK) {
            let looks = self.most_windows(question.rules) / COUNTS_PER_CEILING / CHARGES_PER_LOOK;
            self.look_at_masters(question.rules, passes(looks.max(1) * CHARGES_PER_LOOK));
        }
    }

    /// `now` is in milliseconds since about the store's start.
    #[inline]
    pub(in crate::redis) fn look_between_batches(&self, rules: &StorePolicy, now: u64) {
        self.look_when_due(rules, now, PERIOD_OF_BATCHES);
    }

    pub(super) fn look_past_ceiling(&self, rules: &StorePolicy) {
        self.look_when_due(rules, self.ceiling.age(), PERIOD_PAST_CEILING);
    }

    #[inline]
    fn look_when_due(&self, rules: &StorePolicy, now: u64, period: u64) {
        let last = &self.ceiling.last_look;
        if now >= last.load(Relaxed) + period && now >= last.swap(now, Relaxed) + period {
            self.look_at_masters(rules, true);
        }
    }

    /// One and a half times the ceilings, so that no error of the sample bites below them.
    fn most_windows(&self, rules: &StorePolicy) -> u64 {
        let limits = rules.limits.iter().zip(rules.policy.limits());
        let ceilings = limits.filter(|(rule, _)| rule.has_ceiling());
        let ceilings = ceilings.map(|(_, limit)| limit.key_ceiling() as u64);
        (ceilings.sum::<u64>() + self.ceiling.max_addresses as u64) * 3 / 2
    }

    /// Measures each master by itself, so that one that is silent holds up no other.
    fn look_at_masters(&self, rules: &StorePolicy, counts_windows: bool) {
        let masters = self.link.masters();
        let most = self.most_windows(rules) / masters.len().max(1) as u64;
        // Under a host's clock, windows stay in Redis long after they have ceased to count.
        let counts_windows = counts_windows && self.link.clock.is_real_time();
        for (slot, master) in masters {
            let look = Look {
                link: self.link.clone(),
                names: self.names.clone(),
                slot: self.link.is_cluster().then_some(slot),
                deadline: self.deadline,
                master,
            };
            let room = self.ceiling.room.clone();
            self.runtime.spawn(async move {
                look.measure_memory().await;
                if counts_windows {
                    look.count_windows(most).await;
                }
                if look.master.gauge.room() != Room::Plenty {
                    look.link.warnings.give(&format!(
                        "Redis at {} is at its ceiling of windows by address or attribute, so each \
                         node counts new ones by itself; raise its maxmemory, or the ceiling",
                        look.master.endpoint
                    ));
                }
                let masters = look.link.masters();
                let least = masters.iter().map(|(_, master)| master.gauge.room()).max();
                room.store(least.unwrap_or_default() as u8, Relaxed);
            });
        }
    }
}
