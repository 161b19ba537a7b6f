//! The windows that a node keeps, up to a ceiling.

use super::window::LocalWindow;
use crate::redis::counting::window::WindowCharge;
use quick_cache::{DefaultHashBuilder, Equivalent, Lifecycle, UnitWeighter, sync::Cache};
use smol_str::SmolStr;
use std::{
    convert::Infallible,
    hash::{Hash, Hasher},
    sync::Arc,
};

pub(super) const MOST_OF_ACCOUNTS: usize = 100_000;
pub(super) const MOST_OF_CLIENTS: usize = 32_768;

#[derive(Clone, PartialEq, Eq)]
struct WindowId<Account = SmolStr> {
    rule: u64,
    part: u128,
    account: Account,
}

impl<Account: AsRef<str>> Hash for WindowId<Account> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(self.part ^ u128::from(self.rule) << 64);
        if let account @ [_, ..] = self.account.as_ref().as_bytes() {
            hasher.write(account);
        }
    }
}

impl Equivalent<WindowId> for WindowId<&str> {
    #[inline]
    fn equivalent(&self, id: &WindowId) -> bool {
        // Comparing two empty texts calls `memcmp` on a dangling pointer, which is slow with AVX-512.
        let is_same_account = match self.account {
            "" => id.account.is_empty(),
            account => account == id.account,
        };
        (self.rule, self.part) == (id.rule, id.part) && is_same_account
    }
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

    #[inline]
    fn place<'a>(&self, charge: &WindowCharge<'_>, account: &'a str) -> (&Pool, WindowId<&'a str>) {
        let rule = charge.rule;
        let account = if rule.is_of_account() { account } else { "" };
        let id = WindowId {
            rule: rule.id,
            part: charge.part,
            account,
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

    #[inline]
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
        let id: WindowId = WindowId {
            rule: id.rule,
            part: id.part,
            account: id.account.into(),
        };
        let Ok(_) = pool.get_or_insert_with(&id, || Ok::<_, Infallible>(Arc::new(make())));
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.of_accounts.len() + self.of_clients.len()
    }
}
