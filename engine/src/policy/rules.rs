//! The policy in force, swapped whole and read without contention.

use super::{
    limit_windows::{Home, LimitWindows},
    summary::{Extras, Summary},
};
use crate::{
    Error, Limit, Policy,
    sync::size::RING_BUCKETS,
    sync::{Acquire, ArcSwap, AtomicU64, Mutex, Release, thread_local},
    time::timer::Timer,
    value::address::Address,
    window::WindowRequest,
};
use std::{
    cell::RefCell,
    collections::HashMap,
    sync::{Arc, PoisonError, atomic},
};

/// How far an action's time may be moved on before it gets new windows in place of that.
pub(crate) const MAX_ACTION_SKEW: u32 = 1 << 24;

/// Which of an account's windows counts an action.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ActionRule {
    /// The same for a name under every policy, so that usage outlasts a swap.
    pub(crate) id: u32,
    /// Added to the time. It rises by a whole window when a dropped action comes back, so that
    /// every account's old usage has expired without a visit to any.
    pub(crate) skew: u32,
    pub(crate) limit: u32,
}

impl ActionRule {
    /// What the action's window is asked, when the account's is asked this.
    #[inline]
    pub(crate) fn request(self, account: WindowRequest) -> WindowRequest {
        WindowRequest {
            now: account.now + self.skew,
            limit: self.limit,
            ..account
        }
    }
}

/// One policy, as decisions use it.
pub(crate) struct Rules {
    pub(crate) policy: Policy,
    /// No other rules in the process have the same.
    pub(crate) summary: Summary,
    /// In the order of [`Policy::actions`].
    actions: Box<[ActionRule]>,
    /// In the order of [`Policy::limits`].
    pub(crate) limits: Box<[LimitWindows]>,
    /// The generation of the limiter's first rules.
    lineage: u64,
}

impl Rules {
    /// Each named limit, with its windows.
    pub(crate) fn named(&self) -> impl Iterator<Item = (&Limit, &LimitWindows)> {
        self.policy.limits().iter().zip(&self.limits)
    }

    #[inline]
    pub(crate) fn action(&self, name: &str) -> Option<ActionRule> {
        self.actions.get(self.policy.action_index(name)?).copied()
    }
}

fn next_generation() -> u64 {
    static GENERATIONS: atomic::AtomicU64 = atomic::AtomicU64::new(0);
    loop {
        // Its low half is a stamp, and 0 stands for none.
        let generation = GENERATIONS.fetch_add(1, atomic::Ordering::Relaxed);
        if generation as u32 != 0 {
            return generation;
        }
    }
}

/// Every window that a policy has asked accounts to keep.
#[derive(Default)]
struct History {
    actions: HashMap<Box<str>, ActionRule>,
    /// By identity. One that comes back gets its id again, so that accounts do not grow.
    limits: HashMap<String, u32>,
    ids: u32,
    serials: u32,
}

impl History {
    fn new_windows(&mut self, limit: &Limit, strict: bool, timer: &Timer) -> LimitWindows {
        let ticks = timer.ticks(limit.checked_period(), strict);
        let home = match limit.is_by_account_alone() {
            true => Home::Accounts(*self.limits.entry(limit.identity()).or_insert_with(|| {
                self.ids += 1;
                self.ids
            })),
            false => Home::table_for(limit, ticks),
        };
        self.serials += 1;
        let serial = self.serials;
        LimitWindows {
            serial,
            ticks,
            home,
        }
    }

    fn compile(&mut self, policy: Policy, previous: Option<&Rules>, timer: &Timer) -> Rules {
        let rule = |(name, limit): (&str, u32)| {
            let kept = previous.is_some_and(|previous| previous.action(name).is_some());
            let (id, skew) = match self.actions.get(name) {
                Some(old) if kept => (old.id, old.skew),
                Some(old) if old.skew + (RING_BUCKETS as u32) < MAX_ACTION_SKEW => {
                    (old.id, old.skew + RING_BUCKETS as u32)
                }
                _ => {
                    self.ids += 1;
                    (self.ids, 0)
                }
            };
            let rule = ActionRule { id, skew, limit };
            self.actions.insert(name.into(), rule);
            rule
        };
        let actions = policy.actions().map(rule).collect();
        let windows = |limit: &Limit| {
            let mut before = previous.into_iter().flat_map(Rules::named);
            let same = before
                .find(|(old, _)| old.name() == limit.name() && old.identity() == limit.identity());
            let kept = same.map(|(_, windows)| windows.clone());
            kept.unwrap_or_else(|| self.new_windows(limit, policy.is_strict(), timer))
        };
        let limits = policy.limits().iter().map(windows).collect();
        let generation = next_generation();
        Rules {
            summary: Summary::of(&policy, generation),
            policy,
            actions,
            limits,
            lineage: previous.map_or(generation, |previous| previous.lineage),
        }
    }
}

thread_local! {
    /// The rules that this thread used last, of any limiter, newest first.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no const form")]
    static RECENT: RefCell<[Option<Arc<Rules>>; 4]> = RefCell::default();
}

pub(crate) struct LiveRules {
    /// Written before `rules`, so it is never older than rules that someone has seen.
    summary: AtomicU64,
    rules: ArcSwap<Rules>,
    /// Held by a swap, never by a decision.
    history: Mutex<History>,
}

impl LiveRules {
    pub(crate) fn new(policy: Policy, timer: &Timer) -> LiveRules {
        let mut history = History::default();
        let rules = history.compile(policy, None, timer);
        LiveRules {
            summary: AtomicU64::new(rules.summary.0),
            rules: ArcSwap::from_pointee(rules),
            history: Mutex::new(history),
        }
    }

    pub(crate) fn swap(&self, policy: Policy, timer: &Timer) -> Result<(), Error> {
        let mut history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        let previous = self.rules.load_full();
        previous.policy.check_swap(&policy)?;
        let rules = history.compile(policy, Some(&previous), timer);
        // Release: pairs with the Acquire in `summary`.
        self.summary.store(rules.summary.0, Release);
        self.rules.store(Arc::new(rules));
        Ok(())
    }

    #[inline]
    pub(crate) fn summary(&self) -> Summary {
        // Acquire: pairs with the Release in `swap`.
        Summary(self.summary.load(Acquire))
    }

    /// `None` if the policy has one of these extras.
    #[inline(always)]
    pub(crate) fn summary_without(&self, extras: Extras) -> Option<Summary> {
        let summary = self.summary();
        (!summary.has_any(extras)).then_some(summary)
    }

    #[inline(always)]
    pub(crate) fn summary_unless_exempt(&self, address: Address) -> Option<Summary> {
        let summary = self.summary();
        match summary.has_any(Extras::EXEMPTIONS) {
            false => Some(summary),
            true => self.check_exemptions(address),
        }
    }

    #[inline(never)]
    fn check_exemptions(&self, address: Address) -> Option<Summary> {
        self.with(|rules| (!rules.policy.exempts(address.whole())).then_some(rules.summary))
    }

    /// Runs `read` on the rules in force. It must not call the host's code.
    #[inline]
    pub(crate) fn with<T>(&self, read: impl Fn(&Rules) -> T) -> T {
        let summary = self.summary();
        let cached = RECENT.try_with(|recent| {
            let recent = recent.try_borrow().ok()?;
            recent
                .iter()
                .flatten()
                .find(|rules| rules.summary == summary)
                .map(|rules| read(rules))
        });
        cached.ok().flatten().unwrap_or_else(|| read(&self.load()))
    }

    #[cold]
    pub(crate) fn load(&self) -> Arc<Rules> {
        let rules = self.rules.load_full();
        // The cache is gone while its thread ends, and then is simply not used.
        let _ = RECENT.try_with(|recent| {
            if let Ok(mut recent) = recent.try_borrow_mut() {
                // Rules hold tables, so a limiter's older ones make way first.
                let is_older = |it: &Option<Arc<Rules>>| {
                    it.as_ref().is_some_and(|it| it.lineage == rules.lineage)
                };
                let last = recent.iter().position(is_older).unwrap_or(recent.len() - 1);
                recent[..=last].rotate_right(1);
                recent[0] = Some(rules.clone());
            }
        });
        rules
    }
}

/// Frees the tables of named limits at once, unless another thread's cache still has them.
#[cfg(not(ringlimit_loom))]
impl Drop for LiveRules {
    fn drop(&mut self) {
        let lineage = self.rules.load().lineage;
        let _ = RECENT.try_with(|recent| {
            if let Ok(mut recent) = recent.try_borrow_mut() {
                for rules in recent.iter_mut() {
                    rules.take_if(|rules| rules.lineage == lineage);
                }
            }
        });
    }
}
