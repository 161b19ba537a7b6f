//! Stored accounts: the ledger, the override and the status.

use super::{
    HostAccount, RedisStore,
    link::unreadable,
    names,
    script::{Call, RECORD},
    windows::{Charge, Subject},
};
use crate::{
    AccountStatus, Money,
    store::{EntryKind, LedgerEntry, StoreError, check_account, check_override},
};

pub(super) fn money(units: &str) -> Result<Money, StoreError> {
    let amount = units.parse().ok().and_then(Money::from_units);
    amount.ok_or_else(unreadable)
}

impl RedisStore {
    /// An account's spend, tier and window, charging nothing.
    ///
    /// # Errors
    /// If the account was never written, or Redis fails.
    pub async fn status(&self, account: &str) -> Result<AccountStatus, StoreError> {
        let subject = Subject::Named(HostAccount::new(account));
        let answer = self.0.charge_account(subject, Charge::NOTHING).await?;
        let answer = answer.filter(|answer| answer.is_known);
        let answer = answer.ok_or_else(|| StoreError::no_account(account))?;
        if let Some(standby) = &self.0.standby {
            standby.follow_account(&answer.charged, Charge::NOTHING);
        }
        Ok(answer.charged.status)
    }

    /// Appends an entry to an account's ledger, unless it is there already.
    ///
    /// # Errors
    /// If the name is malformed, the id is another entry's, the total would fall below zero or
    /// pass [`Money::MAX`], or Redis fails.
    pub async fn record(
        &self,
        account: &str,
        entry: &LedgerEntry,
    ) -> Result<AccountStatus, StoreError> {
        check_account(account)?;
        let (amount, max) = (entry.amount.units(), Money::MAX.units());
        let allowed_totals = match entry.kind {
            EntryKind::Delivery => (0, max - amount),
            EntryKind::Refund => (amount, max),
            EntryKind::Total => (0, max),
        };
        let [record, ledger] =
            [names::RECORD, names::LEDGER].map(|suffix| self.0.names.of_account(account, suffix));
        let mut call = Call::script(&RECORD, &[&record, &ledger]);
        let field = format!("id:{}", entry.id);
        call.command
            .arg((field, entry.kind.as_str(), amount, allowed_totals));
        let _turn = self.0.writes.acquire().await;
        let (outcome, detail): (String, String) = self.0.link.call(&call, self.0.deadline).await?;
        match (&*outcome, &detail.split(' ').collect::<Vec<_>>()[..]) {
            ("recorded", _) => {}
            ("known", [kind, amount, ..]) => entry.check_repeats(kind, money(amount)?)?,
            ("refused", [total]) => return entry.apply(money(total)?).and(Err(unreadable())),
            _ => return Err(unreadable()),
        }
        self.status(account).await
    }

    /// Replaces the tier's limit, or with `None` goes back to it.
    ///
    /// # Errors
    /// If the name is malformed, the limit is too high, or Redis fails.
    pub async fn set_override(
        &self,
        account: &str,
        requests_per_minute: Option<u32>,
    ) -> Result<AccountStatus, StoreError> {
        check_account(account)?;
        let (store, custom) = (&*self.0, check_override(requests_per_minute)?);
        let steps = vec![store.create(account), store.set_override(account, custom)];
        store.apply([steps], store.deadline).await?;
        self.status(account).await
    }
}
