//! Writes that touch several Redis keys: one script on a single server, and one for each slot
//! and stage on a cluster.

use super::{
    Shared,
    cluster::slot,
    counting::record::{TIMED_OVERRIDE, timed_text},
    local::KEPT_CHANGES,
    names::{LEDGER, RECORD},
    script::{Call, STEPS},
};
use crate::{
    Money,
    store::{KeyId, StoreError},
    value::usage::SECOND,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::time::{Duration, SystemTime};

/// How many calls of one write are in flight at once.
pub(super) const IN_FLIGHT: usize = 256;

/// One step of `steps.lua`.
pub(super) struct WriteOp {
    key: String,
    name: &'static str,
    values: [String; 2],
}

impl Shared {
    /// Changes a key's entry, if it still is what was read.
    pub(super) fn claim(&self, key: KeyId, read: String, new: String) -> WriteOp {
        WriteOp {
            key: self.names.entry(key),
            name: "claim",
            values: [read, new],
        }
    }

    fn step(&self, name: &'static str, account: &str, first: String, second: String) -> WriteOp {
        WriteOp {
            key: self.names.of_account(account, RECORD),
            name,
            values: [first, second],
        }
    }

    pub(super) fn create(&self, account: &str) -> WriteOp {
        self.step("create", account, String::new(), String::new())
    }

    pub(super) fn join(&self, account: &str, key: KeyId) -> WriteOp {
        self.step("set", account, key.to_string(), String::new())
    }

    pub(super) fn leave(&self, account: &str, key: KeyId) -> WriteOp {
        self.step("unset", account, key.to_string(), String::new())
    }

    pub(super) fn set_override(
        &self,
        account: &str,
        custom: Option<u32>,
        until: Option<SystemTime>,
    ) -> [WriteOp; 2] {
        let lasting = match custom.filter(|_| until.is_none()) {
            Some(limit) => self.step("set", account, "rpm".into(), limit.to_string()),
            None => self.step("unset", account, "rpm".into(), String::new()),
        };
        let timed = custom.filter(|_| until.is_some()).map(u64::from);
        [
            lasting,
            self.set_limit(account, TIMED_OVERRIDE, timed, until),
        ]
    }

    pub(super) fn set_limit(
        &self,
        account: &str,
        name: &str,
        value: Option<u64>,
        until: Option<SystemTime>,
    ) -> WriteOp {
        let text = value.map(|value| timed_text(value, until));
        self.step("own", account, name.into(), text.unwrap_or_default())
    }

    pub(super) fn set_billing_day(&self, account: &str, day: Option<u8>) -> WriteOp {
        let day = day.map(|day| day.to_string()).unwrap_or_default();
        let second = self.link.clock.estimate() / SECOND;
        self.step("day", account, day, second.to_string())
    }

    pub(super) fn set_plan(&self, account: &str, plan: Option<&str>) -> WriteOp {
        let name = if plan.is_some() { "set" } else { "unset" };
        self.step(
            name,
            account,
            "plan".into(),
            plan.unwrap_or_default().into(),
        )
    }

    /// Takes the stages, and then has every node drop its copy of the account, or with `None` of
    /// all accounts.
    pub(super) async fn change(
        &self,
        account: Option<&str>,
        stages: impl IntoIterator<Item = Vec<WriteOp>>,
        deadline: Duration,
    ) -> Result<(), StoreError> {
        // A node that has missed more changes than are kept drops everything.
        let count = account.map_or(KEPT_CHANGES + 1, |_| 1);
        let announce = WriteOp {
            key: self.names.changes(),
            name: "announce",
            values: [account.unwrap_or_default().into(), count.to_string()],
        };
        let stages: Vec<_> = stages.into_iter().chain([vec![announce]]).collect();
        let applied = self.apply(stages, deadline).await;
        if let Some(local) = self.local() {
            local.forget(account);
        }
        applied
    }

    pub(super) fn import_spend(&self, account: &str, spend: Money) -> [WriteOp; 2] {
        let step = |name| self.step(name, account, spend.units().to_string(), String::new());
        let key = self.names.of_account(account, LEDGER);
        [step("import"), WriteOp { key, ..step("log") }]
    }

    /// Takes the stages in order. On a single server they are all or nothing.
    pub(super) async fn apply(
        &self,
        stages: impl IntoIterator<Item = Vec<WriteOp>>,
        deadline: Duration,
    ) -> Result<(), StoreError> {
        if !self.link.is_cluster() {
            let steps: Vec<WriteOp> = stages.into_iter().flatten().collect();
            return self.run(&steps, deadline).await;
        }
        for mut steps in stages {
            // A stable sort, so each account's steps keep their order.
            steps.sort_by_cached_key(|step| slot(&step.key));
            let scripts: Vec<_> = steps
                .chunk_by(|one, next| slot(&one.key) == slot(&next.key))
                .map(|steps| self.run(steps, deadline))
                .collect();
            let scripts = stream::iter(scripts).buffer_unordered(IN_FLIGHT);
            scripts.try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn run(&self, steps: &[WriteOp], deadline: Duration) -> Result<(), StoreError> {
        if steps.is_empty() {
            return Ok(());
        }
        let keys: Vec<&str> = steps.iter().map(|step| step.key.as_str()).collect();
        let mut call = Call::script(&STEPS, &keys);
        for step in steps {
            call.command.arg(step.name).arg(&step.values);
        }
        match self.link.call(&call, deadline).await? {
            true => Ok(()),
            false => Err(StoreError::conflict(
                "another caller changed a key at the same time",
            )),
        }
    }
}
