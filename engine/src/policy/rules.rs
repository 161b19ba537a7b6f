//! The policy in force, swapped whole and read without contention.

use crate::{
    Error, Policy,
    sync::size::RING_BUCKETS,
    sync::{Acquire, ArcSwap, AtomicU64, Mutex, Release, thread_local},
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
    /// Unique in the process, and rising with each swap.
    pub(crate) generation: u64,
    /// In the order of [`Policy::actions`].
    actions: Box<[ActionRule]>,
}

impl Rules {
    #[inline]
    pub(crate) fn action(&self, name: &str) -> Option<ActionRule> {
        self.actions.get(self.policy.action_index(name)?).copied()
    }
}

/// Every action that a policy has limited.
#[derive(Default)]
struct History {
    actions: HashMap<Box<str>, ActionRule>,
    ids: u32,
}

impl History {
    fn compile(&mut self, policy: Policy, previous: Option<&Policy>) -> Rules {
        static GENERATIONS: atomic::AtomicU64 = atomic::AtomicU64::new(1);
        let rule = |(name, limit): (&str, u32)| {
            let kept = previous.is_some_and(|previous| previous.action_index(name).is_some());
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
        Rules {
            policy,
            generation: GENERATIONS.fetch_add(1, atomic::Ordering::Relaxed),
            actions,
        }
    }
}

/// What most decisions need of a policy: its generation, whether it exempts anyone, and the IP
/// limit (the low 24 bits).
#[derive(Clone, Copy)]
struct Summary(u64);

impl Summary {
    const EXEMPTIONS: u64 = 1 << 24;

    fn of(
        Rules {
            policy, generation, ..
        }: &Rules,
    ) -> Summary {
        let exemptions = u64::from(policy.has_exemptions()) * Self::EXEMPTIONS;
        Summary((generation << 25) + exemptions + u64::from(policy.ip_limit()))
    }

    #[inline]
    fn generation(self) -> u64 {
        self.0 >> 25
    }

    /// `None` if it depends on the address.
    #[inline]
    fn ip_limit(self) -> Option<u32> {
        (self.0 & Self::EXEMPTIONS == 0).then_some((self.0 % Self::EXEMPTIONS) as u32)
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
    pub(crate) fn new(policy: Policy) -> LiveRules {
        let mut history = History::default();
        let rules = history.compile(policy, None);
        LiveRules {
            summary: AtomicU64::new(Summary::of(&rules).0),
            rules: ArcSwap::from_pointee(rules),
            history: Mutex::new(history),
        }
    }

    pub(crate) fn swap(&self, policy: Policy) -> Result<(), Error> {
        let mut history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        let previous = self.rules.load_full();
        previous.policy.check_swap(&policy)?;
        let rules = history.compile(policy, Some(&previous.policy));
        // Release: pairs with the Acquire in `summary`.
        self.summary.store(Summary::of(&rules).0, Release);
        self.rules.store(Arc::new(rules));
        Ok(())
    }

    #[inline]
    fn summary(&self) -> Summary {
        // Acquire: pairs with the Release in `swap`.
        Summary(self.summary.load(Acquire))
    }

    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.summary().generation()
    }

    /// `None` if the address is exempt.
    #[inline]
    pub(crate) fn ip_limit(&self, address: Address) -> Option<u32> {
        self.summary()
            .ip_limit()
            .or_else(|| self.ip_limit_unless_exempt(address))
    }

    #[inline(never)]
    fn ip_limit_unless_exempt(&self, address: Address) -> Option<u32> {
        self.with(|Rules { policy, .. }| {
            (!policy.exempts(address.whole())).then_some(policy.ip_limit())
        })
    }

    /// Runs `read` on the rules in force. It must not call the host's code.
    #[inline]
    pub(crate) fn with<T>(&self, read: impl Fn(&Rules) -> T) -> T {
        let generation = self.generation();
        let cached = RECENT.try_with(|recent| {
            let recent = recent.try_borrow().ok()?;
            recent
                .iter()
                .flatten()
                .find(|rules| rules.generation == generation)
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
                recent.rotate_right(1);
                recent[0] = Some(rules.clone());
            }
        });
        rules
    }
}
