//! Stored accounts: the ledger, the override, the plan and the windows.

use super::{
    RedisStore, Shared,
    counting::{
        answer::StepAnswer,
        question::{Question, Subject},
        rules::StorePolicy,
        window::WindowCharge,
    },
    link::unreadable,
    names,
    script::{Call, RECORD},
    steps::WriteOp,
};
use crate::{
    AccountStatus, AccountWindow, Money,
    decide::Known,
    store::{
        AccountTerms, EntryKind, LedgerEntry, StoreError, check_account, check_billing_day,
        check_override, check_own_limit, check_plan,
    },
};
use futures_util::future::try_join_all;
use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

pub(super) fn money(units: &str) -> Result<Money, StoreError> {
    let amount = units.parse().ok().and_then(Money::from_units);
    amount.ok_or_else(unreadable)
}

impl Shared {
    /// Reads an account and some of its windows, whether or not it has been written.
    pub(super) async fn look_at(
        &self,
        rules: &Arc<StorePolicy>,
        known: &Known,
        windows: &[WindowCharge<'_>],
    ) -> Result<StepAnswer, StoreError> {
        let question = Question {
            charges: false,
            subject: Some(Subject::Named(known)),
            windows,
            ..Question::new(rules)
        };
        let step = self.ask_within_ceiling(question).await?.last_step;
        let step = step.ok_or_else(unreadable)?;
        self.standby.iter().for_each(|it| it.remember(&step));
        Ok(step)
    }

    /// The same for a stored account.
    async fn look(
        &self,
        rules: &Arc<StorePolicy>,
        account: &str,
        windows: &[WindowCharge<'_>],
    ) -> Result<StepAnswer, StoreError> {
        let step = self.look_at(rules, &Known::named(account), windows).await?;
        (step.stored.spend.map(|_| step)).ok_or_else(|| StoreError::no_account(account))
    }
}

impl RedisStore {
    /// An account's spend, tier, plan and window, charging nothing.
    ///
    /// # Errors
    /// If the account was never written, or Redis fails.
    pub async fn status(&self, account: &str) -> Result<AccountStatus, StoreError> {
        let rules = self.0.rules.load_full();
        let step = self
            .0
            .look(&rules, account, &[rules.account.charge(1)])
            .await?;
        step.status().ok_or_else(unreadable)
    }

    /// An account's window for each limited action, and for each named limit that is by the
    /// account alone.
    ///
    /// # Errors
    /// If the account was never written, or Redis fails.
    pub async fn windows(&self, account: &str) -> Result<Vec<AccountWindow>, StoreError> {
        let rules = self.0.rules.load_full();
        let step = self
            .0
            .look(&rules, account, &rules.windows_of_account())
            .await?;
        Ok(rules.named_windows(&step))
    }

    /// Empties those [windows](Self::windows), and the account's own.
    ///
    /// # Errors
    /// If the account was never written, or Redis fails.
    pub async fn clear_windows(&self, account: &str) -> Result<(), StoreError> {
        let (store, rules) = (&*self.0, self.0.rules.load_full());
        let windows = rules.windows_of_account();
        store.look(&rules, account, &windows).await?;
        let keys: Vec<_> = windows
            .iter()
            .map(|it| it.key(&store.names, account))
            .collect();
        let calls: Vec<_> = keys.iter().map(|key| Call::plain("DEL", key)).collect();
        let deletions = calls
            .iter()
            .map(|call| store.link.call::<()>(call, store.deadline));
        try_join_all(deletions.collect::<Vec<_>>()).await?;
        let standby = store.standby.as_ref();
        if let Some(copy) = standby.and_then(|it| it.limiter.find_account(account)) {
            copy.clear()?;
        }
        store.change(Some(account), [], store.deadline).await
    }

    /// Stores an account with no terms, unless it is stored already.
    ///
    /// # Errors
    /// If the name is malformed, or Redis fails.
    pub async fn add_account(&self, account: &str) -> Result<AccountStatus, StoreError> {
        self.write(account, []).await
    }

    /// Puts an account on a plan of this node's policy, or with `None` on none.
    ///
    /// # Errors
    /// If the name is malformed, the policy lacks the plan, or Redis fails.
    pub async fn set_plan(
        &self,
        account: &str,
        plan: Option<&str>,
    ) -> Result<AccountStatus, StoreError> {
        check_plan(&self.policy(), plan)?;
        self.write(account, [self.0.set_plan(account, plan)]).await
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
        self.0.change(Some(account), [], self.0.deadline).await?;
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
        self.set_override_until(account, requests_per_minute, None)
            .await
    }

    /// As [`set_override`](Self::set_override), for one that is gone at `until` by Redis's clock.
    ///
    /// # Errors
    /// The same.
    pub async fn set_override_until(
        &self,
        account: &str,
        requests_per_minute: Option<u32>,
        until: Option<SystemTime>,
    ) -> Result<AccountStatus, StoreError> {
        let custom = check_override(requests_per_minute)?;
        self.write(account, self.0.set_override(account, custom, until))
            .await
    }

    /// Gives an account its own value for a named limit, which comes before its plan's and is gone
    /// at `until`. `None` clears it.
    ///
    /// # Errors
    /// If a name is malformed, this node's policy has no such limit by the account, the value is too
    /// high, or Redis fails.
    pub async fn set_limit(
        &self,
        account: &str,
        name: &str,
        value: Option<u64>,
        until: Option<SystemTime>,
    ) -> Result<AccountStatus, StoreError> {
        check_own_limit(&self.policy(), name, value)?;
        self.write(account, [self.0.set_limit(account, name, value, until)])
            .await
    }

    /// Sets the day of the month on which an account's billing period begins, or with `None` unsets
    /// it. A period that has been charged runs on to the first new billing day at or after its end.
    ///
    /// # Errors
    /// If the name is malformed, the day is not from 1 to 31, or Redis fails.
    pub async fn set_billing_day(
        &self,
        account: &str,
        day: Option<u8>,
    ) -> Result<AccountStatus, StoreError> {
        let day = check_billing_day(day)?;
        self.write(account, [self.0.set_billing_day(account, day)])
            .await
    }

    /// What has been written of an account, less what has ended. Of one that was never written,
    /// that is nothing.
    ///
    /// # Errors
    /// If Redis fails.
    pub async fn terms(&self, account: &str) -> Result<AccountTerms, StoreError> {
        let (rules, known) = (self.rules(), Known::named(account));
        let step = self.0.look_at(&rules, &known, &[]).await?;
        let now = SystemTime::UNIX_EPOCH + Duration::from_nanos(step.time);
        Ok(step.stored.to_terms().at(now))
    }

    /// Takes these steps on an account's record, which is made if there is none.
    async fn write<const N: usize>(
        &self,
        account: &str,
        steps: [WriteOp; N],
    ) -> Result<AccountStatus, StoreError> {
        check_account(account)?;
        let store = &*self.0;
        let steps = Vec::from_iter([store.create(account)].into_iter().chain(steps));
        store.change(Some(account), [steps], store.deadline).await?;
        self.status(account).await
    }
}
