//! Stored accounts: the ledger, the override, the plan and the windows.

use super::{
    RedisStore, Shared,
    counting::{
        answer::StepAnswer,
        question::{Question, Subject},
        rules::{StorePolicy, WindowCharge},
    },
    link::unreadable,
    names,
    script::{Call, RECORD},
};
use crate::{
    AccountStatus, AccountWindow, Layer, Money,
    decide::Known,
    store::{EntryKind, LedgerEntry, StoreError, check_account, check_override, check_plan},
};
use futures_util::future::try_join_all;
use std::sync::Arc;

pub(super) fn money(units: &str) -> Result<Money, StoreError> {
    let amount = units.parse().ok().and_then(Money::from_units);
    amount.ok_or_else(unreadable)
}

impl Shared {
    /// Reads a stored account and some of its windows, of which the last is its own.
    async fn look(
        &self,
        rules: &Arc<StorePolicy>,
        account: &str,
        windows: &[WindowCharge<'_>],
    ) -> Result<StepAnswer, StoreError> {
        let known = Known::named(account);
        let subject = Some(Subject::Named(&known));
        let question = Question {
            charges: false,
            subject,
            windows,
            ..Question::new(rules)
        };
        let step = self.ask_within_ceiling(question).await?.last_step;
        let step = step.filter(|step| step.record.spend.is_some());
        let step = step.ok_or_else(|| StoreError::no_account(account))?;
        if let Some(standby) = &self.standby {
            let _ = standby.account(&step);
        }
        Ok(step)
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
        let actions = rules
            .policy
            .actions()
            .map(|(name, _)| (name, Layer::Action));
        let limits = rules
            .policy
            .limits()
            .iter()
            .filter(|limit| limit.is_by_account_alone());
        let names = actions.chain(limits.map(|limit| (limit.name(), Layer::Limit)));
        let windows = names.zip(&step.windows);
        Ok(windows
            .map(|((name, layer), it)| AccountWindow::new(name, layer, it.answer.usage))
            .collect())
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

    /// Puts an account on a plan of this node's policy, or with `None` on none.
    ///
    /// # Errors
    /// If the name is malformed, the policy lacks the plan, or Redis fails.
    pub async fn set_plan(
        &self,
        account: &str,
        plan: Option<&str>,
    ) -> Result<AccountStatus, StoreError> {
        check_account(account)?;
        check_plan(&self.policy(), plan)?;
        let store = &*self.0;
        let steps = vec![store.create(account), store.set_plan(account, plan)];
        store.change(Some(account), [steps], store.deadline).await?;
        self.status(account).await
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
        check_account(account)?;
        let (store, custom) = (&*self.0, check_override(requests_per_minute)?);
        let steps = vec![store.create(account), store.set_override(account, custom)];
        store.change(Some(account), [steps], store.deadline).await?;
        self.status(account).await
    }
}
