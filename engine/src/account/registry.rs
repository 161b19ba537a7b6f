//! Accounts by name. Finding one takes no lock; making or removing one locks briefly.

use super::Account;
use crate::{
    memory::MemoryStore,
    sync::{
        keyed_hasher,
        map::{Edit, Found, SharedMap},
    },
    value::id::Sought,
};
use std::{
    borrow::Borrow,
    fmt,
    hash::BuildHasher,
    hash::Hasher,
    ops::Deref,
    sync::{Arc, OnceLock},
};

#[inline(always)]
fn is_named(name: &str) -> impl Fn(&Account) -> bool {
    let sought = Sought::new(name);
    #[inline(always)]
    move |account| account.is_named(sought)
}

pub(crate) struct Registry {
    hasher: ahash::RandomState,
    accounts: SharedMap<Account>,
    /// Restored accounts that the host has not made yet. It would take them for ones whose spend
    /// it has loaded.
    set_aside: OnceLock<SharedMap<Account>>,
}

impl Registry {
    pub(crate) fn new() -> Registry {
        Registry {
            hasher: keyed_hasher(0),
            accounts: SharedMap::new(),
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
        let found = self.accounts.find(self.hash(name), is_named(name));
        found.map(AccountRef)
    }

    /// Those set aside too. One that is being made meanwhile may come twice.
    pub(crate) fn all(&self) -> impl Iterator<Item = Account> {
        (self.set_aside.get().into_iter().chain([&self.accounts])).flat_map(SharedMap::values)
    }

    fn edit<T>(
        &self,
        map: &SharedMap<Account>,
        name: &str,
        edit: impl FnOnce(Option<&Account>) -> (Edit<Account>, T),
    ) -> T {
        let rehash = |account: &Account| self.hash(account.name());
        map.edit(self.hash(name), is_named(name), rehash, edit)
    }

    /// A new account, which `create` will hand out. It replaces an earlier one of its name.
    pub(crate) fn set_aside(&self, name: &str, store: &Arc<MemoryStore>) -> Account {
        let account = Account::new(name, store.clone());
        let map = self.set_aside.get_or_init(SharedMap::new);
        self.edit(map, name, |_| (Edit::Put(account.clone()), account))
    }

    #[cold]
    pub(crate) fn create(&self, name: &str, store: &Arc<MemoryStore>) -> Account {
        let account = self.edit(&self.accounts, name, |found| match found {
            Some(account) => (Edit::Keep, account.clone()),
            None => {
                let restored = self.restored(name);
                let account = restored.unwrap_or_else(|| Account::new(name, store.clone()));
                (Edit::Put(account.clone()), account)
            }
        });
        // Only now, so that `all` never misses it.
        self.forget_restored(name);
        account
    }

    pub(crate) fn restored(&self, name: &str) -> Option<Account> {
        let found = (self.set_aside.get()?).find(self.hash(name), is_named(name))?;
        Some(found.get().clone())
    }

    fn forget_restored(&self, name: &str) {
        if let Some(map) = self.set_aside.get() {
            self.edit(map, name, |_| (Edit::Remove, ()));
        }
    }

    pub(crate) fn remove(&self, name: &str) -> bool {
        self.edit(&self.accounts, name, |found| {
            // Under the lock that `create` takes, so that a removed account never comes back.
            self.forget_restored(name);
            let removed = found.map(|account| account.mark_removed());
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
