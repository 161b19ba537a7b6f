//! What the admin routes ask of either store.

use super::Store;
use ringlimit::{
    AccountStatus, AccountWindow, Caller,
    sqlite::SqliteStore,
    store::{AccountTerms, KeyId, LedgerEntry, Overview, Page, RecordedEntry, StoreError},
};
use std::{net::IpAddr, time::SystemTime};

/// The same call on either store. The names before `=>` are copied for SQLite's thread.
macro_rules! on_either {
    ($store:expr, $($text:ident),* => $method:ident($($argument:expr),*)) => {
        match $store {
            Store::Sqlite(local) => {
                $(let $text = $text.to_owned();)*
                let call = move |store: &SqliteStore| {
                    $(let $text = $text.as_str();)*
                    store.$method($($argument),*)
                };
                local.on_disk(call).await
            }
            Store::Redis(store) => store.$method($($argument),*).await,
        }
    };
}

type Written = Result<AccountStatus, StoreError>;

impl Store {
    /// The account with what is stored for it, and then what is `given`.
    pub(in crate::serve) fn caller(&self, account: &str, given: &AccountTerms) -> Caller {
        let in_process = match self {
            Store::Sqlite(local) => local.stored_first.as_ref(),
            Store::Redis(_) => None,
        };
        // Redis puts its own terms first as it decides.
        in_process.map_or_else(|| given.caller(account), |it| it.caller(account, given))
    }

    pub(in crate::serve) async fn overview(
        &self,
        account: &str,
        given: AccountTerms,
    ) -> Result<Overview, StoreError> {
        on_either!(self, account => overview(account, &given))
    }

    pub(in crate::serve) async fn terms(&self, account: &str) -> Result<AccountTerms, StoreError> {
        on_either!(self, account => terms(account))
    }

    pub(in crate::serve) async fn given(&self, account: &str) -> Result<AccountTerms, StoreError> {
        on_either!(self, account => given(account))
    }

    pub(in crate::serve) async fn set_given(
        &self,
        all: Vec<(String, AccountTerms)>,
    ) -> Result<(), StoreError> {
        on_either!(self, => set_given(&all))
    }

    pub(in crate::serve) async fn clear_windows(&self, account: &str) -> Result<(), StoreError> {
        // An account that was known only by its usage can then still be shown.
        on_either!(self, account => add_account(account))?;
        on_either!(self, account => clear_windows(account))?;
        self.save_windows().await;
        Ok(())
    }

    pub(in crate::serve) async fn address_windows(
        &self,
        address: IpAddr,
    ) -> Result<Vec<AccountWindow>, StoreError> {
        match self {
            Store::Sqlite(local) => Ok(local.limiter.address_windows(address)),
            Store::Redis(store) => store.address_windows(address).await,
        }
    }

    pub(in crate::serve) async fn clear_address(&self, address: IpAddr) -> Result<(), StoreError> {
        match self {
            Store::Sqlite(local) => local.limiter.clear_address_windows(address),
            Store::Redis(store) => store.clear_address_windows(address).await?,
        }
        self.save_windows().await;
        Ok(())
    }

    /// So that a crash brings back nothing that has been cleared.
    async fn save_windows(&self) {
        if let Store::Sqlite(local) = self {
            let window_file = local.window_file.clone();
            local.on_disk(move |_| window_file.save_now()).await;
        }
    }

    pub(in crate::serve) async fn set_plan(&self, account: &str, plan: Option<String>) -> Written {
        on_either!(self, account => set_plan(account, plan.as_deref()))
    }

    pub(in crate::serve) async fn set_override(
        &self,
        account: &str,
        rpm: Option<u32>,
        until: Option<SystemTime>,
    ) -> Written {
        on_either!(self, account => set_override_until(account, rpm, until))
    }

    pub(in crate::serve) async fn set_limit(
        &self,
        account: &str,
        name: &str,
        value: Option<u64>,
        until: Option<SystemTime>,
    ) -> Written {
        on_either!(self, account, name => set_limit(account, name, value, until))
    }

    pub(in crate::serve) async fn set_billing_day(
        &self,
        account: &str,
        day: Option<u8>,
    ) -> Written {
        let status = on_either!(self, account => set_billing_day(account, day))?;
        // The windows hold the changes of the day.
        self.save_windows().await;
        Ok(status)
    }

    pub(in crate::serve) async fn record(&self, account: &str, entry: LedgerEntry) -> Written {
        on_either!(self, account => record(account, &entry))
    }

    pub(in crate::serve) async fn add_key(
        &self,
        account: &str,
        key: &str,
    ) -> Result<KeyId, StoreError> {
        on_either!(self, account, key => add_key(account, key))
    }

    pub(in crate::serve) async fn revoke_key(&self, id: KeyId) -> Result<(), StoreError> {
        on_either!(self, => revoke_key(id))
    }

    pub(in crate::serve) async fn accounts(
        &self,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<String>, StoreError> {
        on_either!(self, => accounts(after.as_deref(), limit))
    }

    pub(in crate::serve) async fn keys(
        &self,
        account: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<KeyId>, StoreError> {
        on_either!(self, account => keys(account, after.as_deref(), limit))
    }

    pub(in crate::serve) async fn ledger(
        &self,
        account: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<RecordedEntry>, StoreError> {
        on_either!(self, account => ledger(account, after.as_deref(), limit))
    }
}
