//! An account's status in JSON, for its own client and for the server's admin routes.

use crate::{AccountStatus, Money, Source};
use serde_json::{Value, json};

/// What the object says.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct StatusObject<'a> {
    pub account: Option<&'a str>,
    pub tier: Option<u32>,
    pub limit: Option<u32>,
    pub source: Option<Source>,
    pub spend: Money,
    pub remaining: Option<u32>,
    pub plan: Option<&'a str>,
}

impl<'a> StatusObject<'a> {
    /// That of a stored account.
    pub fn of(account: &'a str, status: AccountStatus) -> StatusObject<'a> {
        let usage = status.source().map(|_| status.usage());
        StatusObject {
            account: Some(account),
            tier: status.standing.tier(),
            limit: usage.map(|usage| usage.limit()),
            source: status.source(),
            spend: status.spend(),
            remaining: usage.map(|usage| usage.remaining()),
            plan: status.plan(),
        }
    }

    /// It has `plan` only if there is one.
    pub fn to_json(&self) -> Value {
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
