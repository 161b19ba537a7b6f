//! An account's terms as the operations of a trace.

use ringlimit::store::AccountTerms;
use serde_json::{Value, json};
use std::time::SystemTime;

/// One thing that can be set for an account.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::serve) enum Term<'a> {
    Spend,
    Plan,
    Override,
    Limit(&'a str),
    BillingDay,
}

impl Term<'_> {
    /// Those that are set.
    pub(in crate::serve) fn all_in(terms: &AccountTerms) -> impl Iterator<Item = Term<'_>> {
        let single = [
            terms.spend.map(|_| Term::Spend),
            terms.plan.as_ref().map(|_| Term::Plan),
            terms.rpm.map(|_| Term::Override),
            terms.billing_day.map(|_| Term::BillingDay),
        ];
        let limits = terms.limits.keys().map(|name| Term::Limit(name));
        single.into_iter().flatten().chain(limits)
    }

    /// The operation that makes it what it is in `terms`, without its time and its account.
    pub(super) fn operation(self, terms: &AccountTerms) -> Value {
        let (mut operation, until) = match self {
            Term::Spend => {
                let amount = terms.spend.unwrap_or_default().to_string();
                (json!({"op": "total", "amount": amount}), None)
            }
            Term::Plan => (json!({"op": "plan", "plan": terms.plan}), None),
            Term::Override => {
                let (rpm, until) = terms.rpm.map(|it| (it.value, it.until)).unzip();
                (json!({"op": "override", "rpm": rpm}), until)
            }
            Term::Limit(name) => {
                let (value, until) = terms
                    .limits
                    .get(name)
                    .map(|it| (it.value, it.until))
                    .unzip();
                (
                    json!({"op": "override", "limit": name, "value": value}),
                    until,
                )
            }
            Term::BillingDay => {
                let day = terms.billing_day.unwrap_or(1);
                (json!({"op": "billing_day", "day": day}), None)
            }
        };
        if let Some(end) = until.flatten() {
            let since_1970 = end
                .duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default();
            operation["until"] = (since_1970.as_millis() as f64 / 1e3).into();
        }
        operation
    }
}
