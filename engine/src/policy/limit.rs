//! One named limit.

use super::{
    By, actions,
    fault::{Fault, check_label, ensure, repeated},
    period,
};
use crate::{
    Kind, Layer, Resets, TimeZone,
    value::{kind::FOUR_KINDS, name::Name, period::Period},
};
use std::time::Duration;

/// The keys that a table is for, unless it is told otherwise.
pub(crate) const DEFAULT_CEILING: usize = 1_000_000;
const HIGHEST_MAX_KEYS: usize = 1_000_000_000;
const MAX_KEY_PARTS: usize = 16;

/// A limit with a name, a period and a key of its own. It applies to each request that has
/// everything it names. [`PolicyBuilder::build`](crate::PolicyBuilder::build) checks it.
///
/// ```
/// use ringlimit::{Limit, Policy};
/// use std::time::Duration;
///
/// let login = Limit::new("login", 5, Duration::from_secs(15 * 60))
///     .by(["user", "address"])
///     .actions(["login"])
///     .required(true);
/// let policy = Policy::builder().limit(login).build()?;
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limit {
    name: Name,
    limit: u64,
    kind: Kind,
    by: Vec<By>,
    actions: Option<Vec<String>>,
    required: bool,
    pub(super) ignore_case: Option<bool>,
    max_keys: usize,
    counts: Option<String>,
    pub(super) headers: bool,
    shadow: bool,
    /// Why the name or a setting was refused.
    fault: Option<Box<Fault>>,
}

impl Limit {
    /// At most `limit`, up to a billion, in each rolling period, in one window for everybody.
    ///
    /// The name has 1 to 64 of `a-z`, `0-9`, `_` and `-`. The period is whole seconds up to 60,
    /// or whole minutes up to 31 days.
    pub fn new(name: &str, limit: u64, per: Duration) -> Limit {
        Limit::of_kind(name, limit, Kind::Rolling { per })
    }

    /// At most `limit`, up to 10<sup>13</sup>, in each period of the calendar. That begins in UTC
    /// unless a [`time_zone`](Self::time_zone) is given.
    pub fn calendar(name: &str, limit: u64, resets: Resets) -> Limit {
        let zone = TimeZone::UTC;
        Limit::of_kind(name, limit, Kind::Calendar { resets, zone })
    }

    /// At most `limit` requests at once. Each holds one [place](crate::Places), whatever its cost.
    pub fn in_flight(name: &str, limit: u64) -> Limit {
        Limit::of_kind(name, limit, Kind::InFlight { max_hold: None })
    }

    /// A limit of any kind.
    pub fn of_kind(name: &str, limit: u64, kind: Kind) -> Limit {
        let name = Name::declare(name).map_err(|error| Box::new(Fault::new("name", error)));
        Limit {
            name: *name.as_ref().unwrap_or(&Name::INVALID),
            limit,
            kind,
            by: Vec::new(),
            actions: None,
            required: false,
            ignore_case: None,
            max_keys: DEFAULT_CEILING,
            counts: None,
            headers: false,
            shadow: false,
            fault: name.err(),
        }
    }

    /// Makes it a bucket, which holds `size`, starts full, and refills steadily at the limit in
    /// each period. Both go from 1 to 10<sup>12</sup>, and the period is whole milliseconds up to
    /// 366 days.
    pub fn burst(self, size: u64) -> Self {
        self.with_kind("burst", |kind| kind.with_burst(size))
    }

    /// Where the dates of a [calendar](Self::calendar) quota begin.
    pub fn time_zone(self, zone: TimeZone) -> Self {
        self.with_kind("time_zone", |kind| kind.with_zone(zone))
    }

    /// When a decision service frees a place [in flight](Self::in_flight) whose ticket has not been
    /// settled.
    pub fn max_hold(self, time: Duration) -> Self {
        self.with_kind("max_hold", |kind| kind.with_max_hold(time))
    }

    fn with_kind(mut self, field: &'static str, change: impl FnOnce(Kind) -> Option<Kind>) -> Self {
        match change(self.kind) {
            Some(kind) => self.kind = kind,
            None => {
                _ = self
                    .fault
                    .get_or_insert(Fault::new(field, FOUR_KINDS).into())
            }
        }
        self
    }

    /// It refuses nothing and appears in no header. An admitted request is charged if that fits,
    /// and is otherwise noted in [`Report::would_deny`](crate::Report::would_deny).
    pub fn shadow(self, shadow: bool) -> Self {
        Self { shadow, ..self }
    }

    /// One window for each combination of these: `address`, `account`, or an attribute's name.
    pub fn by(self, parts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let by = parts.into_iter().map(|part| By::named(part.as_ref()));
        let by = by.collect();
        Self { by, ..self }
    }

    /// Only requests with one of these actions.
    pub fn actions(self, actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let names = actions.into_iter().map(|name| actions::fold(name.as_ref()));
        let actions = Some(names.collect());
        Self { actions, ..self }
    }

    /// A request that lacks one of the attributes counts under the empty value, so that leaving
    /// it out gains nothing.
    pub fn required(self, required: bool) -> Self {
        Self { required, ..self }
    }

    /// Whether ASCII case counts in its attributes' values. Unless this is set, it is ignored in
    /// those that the policy reads from a request, by a source or a route's `{name}`, since the
    /// client chooses their spelling. All others come from the host, and are compared exactly.
    pub fn ignore_case(self, ignore_case: bool) -> Self {
        let ignore_case = Some(ignore_case);
        Self {
            ignore_case,
            ..self
        }
    }

    /// How many keys have room for a window of their own in one process: a million unless set.
    /// Memory is taken as it is needed. Past it, new keys push out those that have used the least.
    ///
    /// A swap that keeps the limit's windows keeps their ceiling too, until the next start.
    pub fn max_keys(self, max_keys: usize) -> Self {
        Self { max_keys, ..self }
    }

    /// Counts the amount of this name in place of the request's cost.
    pub fn counts(self, amount: impl Into<String>) -> Self {
        let counts = Some(amount.into());
        Self { counts, ..self }
    }

    /// Also sends `X-RateLimit-Limit-NAME`, `X-RateLimit-Remaining-NAME` and
    /// `X-RateLimit-Reset-NAME` whenever the limit applied.
    pub fn headers(self, headers: bool) -> Self {
        Self { headers, ..self }
    }

    /// The name.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.name.as_str()
    }

    /// The most in one period, unless a plan says otherwise.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// How it counts.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// See [`Kind::period`].
    #[inline]
    pub fn period(&self) -> Duration {
        self.kind.period()
    }

    /// Whether it is a [`shadow`](Self::shadow).
    #[inline]
    pub fn is_shadow(&self) -> bool {
        self.shadow
    }

    /// What was given to [`by`](Self::by).
    #[inline]
    pub fn keys(&self) -> &[By] {
        &self.by
    }

    /// The actions that it is for, trimmed and in lower case. Empty if it is for any request.
    pub fn action_names(&self) -> &[String] {
        self.actions.as_deref().unwrap_or_default()
    }

    /// Whether it is [`required`](Self::required).
    #[inline]
    pub fn is_required(&self) -> bool {
        self.required
    }

    /// What was given to [`max_keys`](Self::max_keys).
    pub fn key_ceiling(&self) -> usize {
        self.max_keys
    }

    /// The amount that it counts. `None` for the request's cost.
    #[inline]
    pub fn amount(&self) -> Option<&str> {
        self.counts.as_deref()
    }

    /// Whether it has [`headers`](Self::headers) of its own. A shadow never has.
    #[inline]
    pub fn sends_headers(&self) -> bool {
        self.headers && !self.shadow
    }

    /// Whether the account is a part of its key, so that a plan can change it.
    #[inline]
    pub fn is_by_account(&self) -> bool {
        self.by.contains(&By::Account)
    }

    /// Whether it has one window for each account.
    #[inline]
    pub(crate) fn is_by_account_alone(&self) -> bool {
        matches!(self.by[..], [By::Account])
    }

    /// Whether it counts what the account layer counts.
    pub(super) fn is_like_the_account_layer(&self) -> bool {
        let counts_all_requests = self.actions.is_none() && self.counts.is_none();
        let is_per_minute = self.period() == Duration::from_secs(60);
        self.is_by_account_alone() && is_per_minute && counts_all_requests && !self.shadow
    }

    /// The steps in which a rolling window rolls.
    pub fn tick(&self) -> Duration {
        Duration::from_millis(100) * self.checked_period().tick_tenths()
    }

    #[inline]
    pub(crate) fn name_id(&self) -> Name {
        self.name
    }

    /// For a rolling window of a policy, which has been checked.
    pub(crate) fn checked_period(&self) -> Period {
        Period::new(self.period()).unwrap_or(Period::MINUTE)
    }

    /// The names of the attributes in its key.
    pub(crate) fn attributes(&self) -> impl Iterator<Item = &str> {
        self.by.iter().filter_map(|part| match part {
            By::Attribute(name) => Some(name.as_str()),
            _ => None,
        })
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        if let Some(fault) = &self.fault {
            return Err(Fault::clone(fault));
        }
        let built_in = [Layer::Ip, Layer::Account, Layer::Action].map(Layer::as_str);
        ensure(!built_in.contains(&self.name()), "name", || {
            format!("choose a name other than {}", built_in.join(", "))
        })?;
        period::check(self.kind)?;
        self.kind.check(self.limit)?;
        ensure(
            self.is_by_account() || !self.kind.is_by_billing_day(),
            "resets",
            || r#"only an account has a billing day, so "billing" needs "account" in `by`"#.into(),
        )?;
        ensure(
            self.counts.is_none() || !self.kind.is_in_flight(),
            "counts",
            || "a request in flight holds one place, whatever its amounts; leave this out".into(),
        )?;
        ensure(self.by.len() <= MAX_KEY_PARTS, "by", || {
            format!("name at most {MAX_KEY_PARTS} things")
        })?;
        if let Some(part) = repeated(&self.by) {
            return Err(Fault::new("by", format!("name {part} only once")));
        }
        self.attributes()
            .try_for_each(|name| check_label("by", name))?;
        let is_empty = self.actions.as_ref().is_some_and(Vec::is_empty);
        ensure(!is_empty, "actions", || {
            "the list is empty; name an action, or leave it out for every request".into()
        })?;
        for name in self.action_names() {
            actions::check_name(name).map_err(|error| Fault::new("actions", error))?;
        }
        check_max_keys(self.max_keys as i128)?;
        self.amount()
            .map_or(Ok(()), |name| check_label("counts", name))
    }
}

pub(super) fn check_max_keys(keys: i128) -> Result<usize, Fault> {
    let is_right = (1..=HIGHEST_MAX_KEYS as i128).contains(&keys);
    ensure(is_right, "max_keys", || {
        format!("{keys} is not a whole number from 1 to {HIGHEST_MAX_KEYS}")
    })?;
    Ok(keys as usize)
}
