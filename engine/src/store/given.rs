//! The terms that a key service or a gateway last gave, as the text that both stores keep.
//!
//! It is words such as `spend=1250000000 plan=pro rpm=600@END day=15 limit:daily=5000@END`, in which
//! spend is in hundred-millionths, and `@END` is optional and in milliseconds since 1970.

use super::{AccountTerms, Timed, end_from_millis, end_to_millis};
use crate::{Money, value::name::check_spelling};
use std::{fmt::Display, str::FromStr};

fn write_timed(name: impl Display, timed: &Timed<impl Display>) -> String {
    match timed.until.map(end_to_millis) {
        Some(end) => format!("{name}={}@{end}", timed.value),
        None => format!("{name}={}", timed.value),
    }
}

fn read_timed<T: FromStr>(text: &str) -> Option<Timed<T>> {
    let (value, until) = match text.split_once('@') {
        Some((value, end)) => (value, Some(end_from_millis(end.parse().ok()?))),
        None => (text, None),
    };
    let value = value.parse().ok()?;
    Some(Timed { value, until })
}

impl AccountTerms {
    /// It leaves out a plan or a limit whose name no policy could have.
    pub(crate) fn to_text(&self) -> String {
        let is_name = |name: &&String| check_spelling(name).is_ok();
        let words = [
            self.spend.map(|spend| format!("spend={}", spend.units())),
            (self.plan.as_ref().filter(is_name)).map(|plan| format!("plan={plan}")),
            self.rpm.map(|rpm| write_timed("rpm", &rpm)),
            self.billing_day.map(|day| format!("day={day}")),
        ];
        let limits = self.limits.iter().filter(|(name, _)| is_name(name));
        let limits = limits.map(|(name, limit)| write_timed(format_args!("limit:{name}"), limit));
        Vec::from_iter(words.into_iter().flatten().chain(limits)).join(" ")
    }

    /// It passes over words that it cannot read, such as a later release's.
    pub(crate) fn from_text(text: &str) -> AccountTerms {
        let mut terms = AccountTerms::default();
        for (name, value) in text.split(' ').filter_map(|word| word.split_once('=')) {
            match (name, name.strip_prefix("limit:")) {
                ("spend", _) => terms.spend = value.parse().ok().and_then(Money::from_units),
                ("plan", _) => terms.plan = Some(value.into()),
                ("rpm", _) => terms.rpm = read_timed(value),
                ("day", _) => terms.billing_day = value.parse().ok(),
                (_, Some(name)) => {
                    (terms.limits).extend(read_timed(value).map(|it| (name.into(), it)))
                }
                _ => {}
            }
        }
        terms
    }
}
