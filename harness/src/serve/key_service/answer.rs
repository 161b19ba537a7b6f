//! What a key service says of a key, in the spellings that its language may give it.

use crate::serve::answer::money;
use anyhow::{Context, Result, ensure};
use ringlimit::{MAX_LIMIT, Money};
use serde::Deserialize;
use serde_json::value::RawValue;

pub(in crate::serve) const MAX_ACCOUNT_BYTES: usize = 1024;

pub(in crate::serve) struct Answer {
    pub(in crate::serve) account: String,
    /// In lower case, as a policy's names are.
    pub(in crate::serve) plan: Option<String>,
    pub(in crate::serve) spend: Option<Money>,
    pub(in crate::serve) rpm: Option<u32>,
}

#[derive(Deserialize)]
struct Fields {
    account: Box<RawValue>,
    plan: Option<Box<RawValue>>,
    spend: Option<Box<RawValue>>,
    rpm: Option<Box<RawValue>>,
}

impl Answer {
    /// An account of which nothing else is said.
    pub(in crate::serve) fn named(account: &str) -> Result<Answer> {
        ensure!(
            (1..=MAX_ACCOUNT_BYTES).contains(&account.len()) && !account.contains(char::is_control),
            "its account must have 1 to {MAX_ACCOUNT_BYTES} bytes, and no control character"
        );
        let (account, plan, spend, rpm) = (account.into(), None, None, None);
        Ok(Answer {
            account,
            plan,
            spend,
            rpm,
        })
    }

    /// No error repeats the answer, which may hold the key.
    pub(in crate::serve) fn parse(body: &[u8]) -> Result<Answer> {
        let fields = serde_json::from_slice(body).ok();
        let fields = fields.filter(|_| body.trim_ascii_start().starts_with(b"{"));
        let wanted = r#"its answer is not like {"account": "acme", "plan": "pro", "spend": "12.5", "rpm": 600}"#;
        let fields: Fields = fields.context(wanted)?;
        let account = Answer::named(&text(&fields.account).context(wanted)?)?.account;
        let plan = |plan: &RawValue| Some(text(plan)?.trim_ascii().to_ascii_lowercase());
        let plan = (fields.plan.as_deref()).map(|it| plan(it).context("its plan is no name"));
        let spend = (fields.spend.as_deref()).map(|it| spend(it).context("its spend is no amount"));
        let rpm = fields.rpm.as_deref().map(|rpm| {
            let rpm = text(rpm).and_then(|rpm| rpm.parse().ok());
            (rpm.filter(|&rpm| rpm <= MAX_LIMIT))
                .with_context(|| format!("its rpm is no whole number up to {MAX_LIMIT}"))
        });
        Ok(Answer {
            account,
            plan: plan.transpose()?.filter(|plan| !plan.is_empty()),
            spend: spend.transpose()?,
            rpm: rpm.transpose()?,
        })
    }
}

/// A string, or a whole number digit for digit.
fn text(value: &RawValue) -> Option<String> {
    let number = value.get().strip_suffix(".0").unwrap_or(value.get());
    let digits = number.strip_prefix('-').unwrap_or(number);
    match digits.bytes().all(|byte| byte.is_ascii_digit()) {
        true => Some(number.into()),
        false => serde_json::from_str(value.get()).ok(),
    }
}

/// A sum of floats has more decimals than money does, or an exponent, so it is rounded.
fn spend(value: &RawValue) -> Option<Money> {
    money(value).ok().or_else(|| {
        let sum: f64 = value.get().trim_matches('"').parse().ok()?;
        let rounded = format!("{sum:.8}");
        rounded.replace("-0.00000000", "0").parse().ok()
    })
}
