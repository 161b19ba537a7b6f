//! An account's status in JSON, for its own client and for the server's admin routes.

use crate::{AccountStatus, AccountWindow, Money, Source};
use serde_json::{Value, json};

/// An account as `account_status` shows it, for a host's own admin routes.
pub fn status_json(account: &str, status: AccountStatus) -> Value {
    let usage = status.source().map(|_| status.usage());
    let object = StatusObject {
        account: Some(account),
        tier: status.standing.tier(),
        limit: usage.map(|usage| usage.limit()),
        source: status.source(),
        spend: status.spend(),
        remaining: usage.map(|usage| usage.remaining()),
        plan: status.plan(),
    };
    object.to_json()
}

impl AccountWindow {
    /// As `account_status` lists it under `windows`: its `name`, `limit`, `used` and `reset`.
    pub fn to_json(&self) -> Value {
        let usage = self.usage();
        json!({
            "name": self.name(),
            "limit": usage.limit(),
            "used": usage.used(),
            "reset": usage.reset(),
        })
    }
}

pub(super) struct StatusObject<'a> {
    pub(super) account: Option<&'a str>,
    pub(super) tier: Option<u32>,
    pub(super) limit: Option<u64>,
    pub(super) source: Option<Source>,
    pub(super) spend: Money,
    pub(super) remaining: Option<u64>,
    pub(super) plan: Option<&'a str>,
}

impl StatusObject<'_> {
    /// It has `plan` only if there is one.
    pub(super) fn to_json(&self) -> Value {
        let mut object = json!({
            "account": self.account,
            "tier": self.tier,
            "requests_per_minute": self.limit,
            "source": self.source.map(Source::as_str),
            "lifetime_spend": self.spend.to_string(),
            "remaining": self.remaining,
        });
        if let Some(plan) = self.plan {
            object["plan"] = plan.into();
        }
        object
    }
}
