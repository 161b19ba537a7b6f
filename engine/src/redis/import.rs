//! Loads an import: as one script, or in steps.

use super::{
    RedisStore, Shared,
    link::PATIENT,
    steps::{IN_FLIGHT, WriteOp},
};
use crate::store::{Import, Imported, ImportedAccount, KeyId, StoreError};
use std::time::Duration;

/// How long a single server may take over a whole import.
const ONE_SCRIPT: Duration = Duration::from_secs(600);

impl RedisStore {
    /// Loads an import. Every key is checked before anything is written.
    ///
    /// On a single server it is all or nothing, as one script. The server answers no one else
    /// meanwhile, which takes about 40 ms for 1,000 rows. A cluster has no transaction across
    /// slots, so there this is [`import_in_steps`](Self::import_in_steps).
    ///
    /// # Errors
    /// If one of its keys is another account's, or Redis fails.
    pub async fn import(&self, import: &Import) -> Result<Imported, StoreError> {
        let store = &*self.0;
        if store.link.is_cluster() {
            return self.import_in_steps(import).await;
        }
        let keys = store.keys_to_add(import).await?;
        let [claims, joins] = store.key_steps(&keys);
        let accounts = store.account_steps(&import.accounts);
        store
            .change(None, [claims, accounts, joins], ONE_SCRIPT)
            .await?;
        Ok(import.done(import.keys.len() - keys.len()))
    }

    /// Loads an import a few hundred rows at a time, so that a fleet goes on deciding meanwhile.
    /// Every key is checked before anything is written.
    ///
    /// If Redis fails, or someone changes one of the keys just then, a part is loaded. Loading the
    /// same import again completes it.
    ///
    /// # Errors
    /// If one of its keys is another account's, or Redis fails.
    pub async fn import_in_steps(&self, import: &Import) -> Result<Imported, StoreError> {
        let store = &*self.0;
        let keys = store.keys_to_add(import).await?;
        // Accounts first, so that no key works before its account has its limit.
        for accounts in import.accounts.chunks(IN_FLIGHT) {
            store
                .apply([store.account_steps(accounts)], PATIENT)
                .await?;
        }
        for keys in keys.chunks(IN_FLIGHT) {
            store.apply(store.key_steps(keys), PATIENT).await?;
            store.drop_revoked(keys, PATIENT).await?;
        }
        store.change(None, [], PATIENT).await?;
        Ok(import.done(import.keys.len() - keys.len()))
    }
}

impl Shared {
    /// The import's keys with their accounts, but for those that have been revoked.
    async fn keys_to_add<'a>(
        &self,
        import: &'a Import,
    ) -> Result<Vec<(KeyId, &'a str)>, StoreError> {
        let all: Vec<(KeyId, &str)> = (import.keys.iter())
            .map(|(&id, key)| (id, &*import.accounts[key.account].name))
            .collect();
        let mut kept = Vec::with_capacity(all.len());
        for keys in all.chunks(IN_FLIGHT) {
            for (&(id, account), entry) in keys.iter().zip(self.entries(keys, PATIENT).await?) {
                if !entry.is_revoked() {
                    let checked = entry.check_free_for(account);
                    checked.map_err(|error| error.in_row(import.keys[&id].row))?;
                    kept.push((id, account));
                }
            }
        }
        Ok(kept)
    }

    fn account_steps(&self, accounts: &[ImportedAccount]) -> Vec<WriteOp> {
        let mut steps = Vec::new();
        for account in accounts {
            let name = &*account.name;
            match account.spend {
                Some(spend) => steps.extend(self.import_spend(name, spend)),
                None => steps.push(self.create(name)),
            }
            if account.custom.is_some() {
                steps.extend(self.set_override(name, account.custom, account.custom_until));
            }
            for (limit, own) in &account.limits {
                steps.push(self.set_limit(name, limit, Some(own.value), own.until));
            }
            if account.billing_day.is_some() {
                steps.push(self.set_billing_day(name, account.billing_day));
            }
            if account.plan.is_some() {
                steps.push(self.set_plan(name, account.plan.as_deref()));
            }
        }
        steps
    }

    fn key_steps(&self, keys: &[(KeyId, &str)]) -> [Vec<WriteOp>; 2] {
        let claims = keys
            .iter()
            .map(|&(id, account)| self.claim_for(account, id));
        let joins = keys.iter().map(|&(id, account)| self.join(account, id));
        [claims.collect(), joins.collect()]
    }
}
