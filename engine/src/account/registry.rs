//! Accounts by name. Finding one takes no lock; making or removing one locks briefly.

use super::{Account, Context};
use crate::{
    sync::keyed_hasher,
    table::{Edit, Found, Index},
};
use std::{borrow::Borrow, fmt, hash::BuildHasher, hash::Hasher, ops::Deref, sync::Arc};

pub(crate) struct Registry {
    hasher: ahash::RandomState,
    accounts: Index<Account>,
}

impl Registry {
    pub(crate) fn new() -> Registry {
        Registry {
            hasher: keyed_hasher(0),
            accounts: Index::new(),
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
        let found = self.accounts.find(self.hash(name), |it| it.name() == name);
        found.map(AccountRef)
    }

    #[allow(dead_code)]
    pub(crate) fn all(&self) -> impl Iterator<Item = Account> {
        self.accounts.values()
    }

    fn edit<T>(&self, name: &str, edit: impl FnOnce(Option<&Account>) -> (Edit<Account>, T)) -> T {
        let rehash = |account: &Account| self.hash(account.name());
        (self.accounts).edit(self.hash(name), |it| it.name() == name, rehash, edit)
    }

    #[cold]
    pub(crate) fn create(&self, name: &str, context: &Arc<Context>) -> Account {
        self.edit(name, |found| match found {
            Some(account) => (Edit::Keep, account.clone()),
            None => {
                let account = Account::new(name, context.clone());
                (Edit::Put(account.clone()), account)
            }
        })
    }

    pub(crate) fn remove(&self, name: &str) -> bool {
        self.edit(name, |found| {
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
