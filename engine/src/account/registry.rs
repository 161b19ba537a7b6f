//! Accounts by name. Finding one takes no lock; making or removing one locks briefly.

use super::{Account, Context};
use crate::{
    sync::keyed_hasher,
    table::{Edit, Found, Index},
    value::id::Sought,
};
use std::{
    borrow::Borrow,
    fmt,
    hash::BuildHasher,
    hash::Hasher,
    hint::black_box,
    ops::Deref,
    sync::{Arc, OnceLock},
};

#[inline(always)]
fn is_named(name: &str) -> impl Fn(&Account) -> bool {
    let sought = Sought::new(name);
    #[inline(always)]
    move |account| account.0.id.is(sought)
}

pub(crate) struct Registry {
    hasher: ahash::RandomState,
    accounts: Index<Account>,
    /// Restored accounts that the host has not made yet. It would take them for ones whose spend
    /// it has loaded.
    set_aside: OnceLock<Index<Account>>,
}

impl Registry {
    pub(crate) fn new() -> Registry {
        Registry {
            hasher: keyed_hasher(0),
            accounts: Index::new(),
            set_aside: OnceLock::new(),
        }
    }

    #[inline]
    fn hash(&self, name: &str) -> u64 {
        // A name is the whole key, so it needs none of the terminator that `Hash` adds.
        let mut hasher = self.hasher.build_hasher();
        hasher.write(name.as_bytes());
        hasher.finish()
    }

    #[inline]
    pub(crate) fn find(&self, name: &str) -> Option<AccountRef> {
        let is_it = is_named(name);
        let found = self.accounts.find(self.hash(name), |it| {
            // A decision follows. Read here, that cache line's miss overlaps the name's.
            black_box(it.0.window.head());
            is_it(it)
        });
        found.map(AccountRef)
    }

    /// Those set aside too. One that is being made meanwhile may come twice.
    pub(crate) fn all(&self) -> impl Iterator<Item = Account> {
        (self.set_aside.get().into_iter().chain([&self.accounts])).flat_map(Index::values)
    }

    fn edit<T>(
        &self,
        index: &Index<Account>,
        name: &str,
        edit: impl FnOnce(Option<&Account>) -> (Edit<Account>, T),
    ) -> T {
        let rehash = |account: &Account| self.hash(account.name());
        index.edit(self.hash(name), is_named(name), rehash, edit)
    }

    /// A new account, which `create` will hand out. It replaces an earlier one of its name.
    pub(crate) fn set_aside(&self, name: &str, context: &Arc<Context>) -> Account {
        let account = Account::new(name, context.clone());
        let index = self.set_aside.get_or_init(Index::new);
        self.edit(index, name, |_| (Edit::Put(account.clone()), account))
    }

    #[cold]
    pub(crate) fn create(&self, name: &str, context: &Arc<Context>) -> Account {
        let account = self.edit(&self.accounts, name, |found| match found {
            Some(account) => (Edit::Keep, account.clone()),
            None => {
                let restored = self.restored(name);
                let account = restored.unwrap_or_else(|| Account::new(name, context.clone()));
                (Edit::Put(account.clone()), account)
            }
        });
        // Only now, so that `all` never misses it.
        self.forget_restored(name);
        account
    }

    fn restored(&self, name: &str) -> Option<Account> {
        let found = (self.set_aside.get()?).find(self.hash(name), is_named(name))?;
        Some(found.get().clone())
    }

    fn forget_restored(&self, name: &str) {
        if let Some(index) = self.set_aside.get() {
            self.edit(index, name, |_| (Edit::Remove, ()));
        }
    }

    pub(crate) fn remove(&self, name: &str) -> bool {
        self.edit(&self.accounts, name, |found| {
            // Under the lock that `create` takes, so that a removed account never comes back.
            self.forget_restored(name);
            let removed = found.map(|account| account.0.billing.mark_removed());
            (Edit::Remove, removed.is_some())
        })
    }
}

/// An account that is borrowed for one decision, from
/// [`Limiter::borrow_account`](crate::Limiter::borrow_account). To keep it, clone the [`Account`].
pub struct AccountRef(Found<Account>);

impl Deref for AccountRef {
    type Target = Account;

    #[inline]
    fn deref(&self) -> &Account {
        self.0.get()
    }
}

impl Borrow<Account> for AccountRef {
    #[inline]
    fn borrow(&self) -> &Account {
        self
    }
}

impl fmt::Debug for AccountRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Account::fmt(self, f)
    }
}
