//! The windows that a node keeps, up to a ceiling.

use super::window::LocalWindow;
use crate::redis::counting::rules::WindowCharge;
use quick_cache::{DefaultHashBuilder, Lifecycle, UnitWeighter, sync::Cache};
use smol_str::SmolStr;
use std::{convert::Infallible, sync::Arc};

pub(super) const MOST_OF_ACCOUNTS: usize = 100_000;
pub(super) const MOST_OF_CLIENTS: usize = 32_768;

#[derive(Clone, PartialEq, Eq, Hash)]
struct WindowId {
    rule: u128,
    part: u128,
    account: SmolStr,
}

/// A window that anything else still holds, such as the outbox, stays. A second copy of it would
/// have a second share.
#[derive(Clone)]
struct KeepHeld;

impl Lifecycle<WindowId, Arc<LocalWindow>> for KeepHeld {
    type RequestState = ();

    fn begin_request(&self) {}

    fn is_pinned(&self, _: &WindowId, window: &Arc<LocalWindow>) -> bool {
        Arc::strong_count(window) > 1
    }
}

type Pool = Cache<WindowId, Arc<LocalWindow>, UnitWeighter, DefaultHashBuilder, KeepHeld>;

/// Each pool drops what was used once before what is used often.
pub(super) struct Copies {
    of_accounts: Pool,
    /// By an address or by text that a client chooses, so that a flood of those stays in here.
    of_clients: Pool,
}

impl Copies {
    pub(super) fn new() -> Copies {
        let pool = |most| {
            Pool::with(
                most,
                most as u64,
                UnitWeighter,
                Default::default(),
                KeepHeld,
            )
        };
        Copies {
            of_accounts: pool(MOST_OF_ACCOUNTS),
            of_clients: pool(MOST_OF_CLIENTS),
        }
    }

    fn place(&self, charge: &WindowCharge<'_>, account: &str) -> (&Pool, WindowId) {
        let rule = charge.rule;
        let account = if rule.is_of_account() { account } else { "" };
        let id = WindowId {
            rule: rule.id,
            part: charge.part,
            account: account.into(),
        };
        (
            if rule.has_parts {
                &self.of_clients
            } else {
                &self.of_accounts
            },
            id,
        )
    }

    pub(super) fn find(
        &self,
        charge: &WindowCharge<'_>,
        account: &str,
    ) -> Option<Arc<LocalWindow>> {
        let (pool, id) = self.place(charge, account);
        pool.get(&id)
    }

    /// Leaves a window that is there already.
    pub(super) fn add(
        &self,
        charge: &WindowCharge<'_>,
        account: &str,
        make: impl FnOnce() -> LocalWindow,
    ) {
        let (pool, id) = self.place(charge, account);
        let Ok(_) = pool.get_or_insert_with(&id, || Ok::<_, Infallible>(Arc::new(make())));
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.of_accounts.len() + self.of_clients.len()
    }
}
