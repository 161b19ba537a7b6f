//! Routes, which turn a method and a path into an action, a cost, attributes and amounts.

mod edges;
mod list;
#[cfg_attr(not(feature = "tower"), allow(dead_code))]
mod metering;
mod method;
mod path;
mod pattern;
mod plain;
mod refunds;
mod tree;

pub(crate) use list::Routed;
pub(super) use {list::Routes, path::with_decoded};

use super::{
    actions,
    fault::{Fault, check_label, ensure, is_token},
};
pub(crate) use metering::Metering;
#[cfg(feature = "tower")]
pub(crate) use metering::UsageSource;
use pattern::Pattern;
pub(crate) use pattern::Place;
pub(crate) use refunds::Refunds;
#[cfg(feature = "toml")]
pub(super) use refunds::not_a_status;
use std::{collections::BTreeMap, fmt, sync::Arc};

const MAX_METHODS: usize = 64;
const MAX_AMOUNTS: usize = 128;

/// What requests for one path are. The first route that matches holds, and what it sets replaces
/// what the request brought. [`PolicyBuilder::build`](crate::PolicyBuilder::build) checks it.
///
/// ```
/// use ringlimit::{Policy, Route};
///
/// let policy = Policy::builder()
///     .route(Route::new("/orders/{id}").methods(["DELETE"]).action("cancel"))
///     .route(Route::new("/v1/chat/*").cost(2).amount("tokens", 4000))
///     .build()?;
/// # Ok::<(), ringlimit::Error>(())
/// ```
///
/// # How a path is read
///
/// It is percent-decoded once and split at `/`. What follows a `;` in a segment is dropped, dot
/// segments are resolved, empty ones are dropped, and ASCII case does not count.
///
/// Back ends differ, so if no route matches that, the path is split first and decoded after,
/// with dot segments left as they are. Over HTTP, a path whose two readings match two different
/// routes is a 400.
///
/// If one of the two is a catch-all, the other holds. A catch-all is `/*`, or a route such as
/// `/v1/*` above the other that sets nothing. Only a path that uses `..` to leave its route for a
/// `/*` with an action, a cost or an amount stays a 400, since either choice could skip a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Route {
    path: String,
    pattern: Result<Pattern, Fault>,
    methods: Option<Vec<String>>,
    action: Option<String>,
    pub(super) cost: Option<u64>,
    pub(super) amounts: BTreeMap<String, u64>,
    metering: Option<Arc<Metering>>,
    pub(crate) refunds: Refunds,
    public: bool,
}

impl Route {
    /// A route for any method. In the path, `{name}` matches one segment and makes it an
    /// attribute, and a last `*` matches the rest, or nothing. Text may follow a name, as in
    /// `{model}:generate`: the segment must then end in it, and the attribute is what stands before.
    pub fn new(path: &str) -> Route {
        Route {
            path: path.into(),
            pattern: Pattern::parse(path),
            methods: None,
            action: None,
            cost: None,
            amounts: BTreeMap::new(),
            metering: None,
            refunds: Refunds::default(),
            public: false,
        }
    }

    /// Only these methods, in any letter case. `GET` covers `HEAD`.
    pub fn methods(self, methods: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let names = methods.into_iter();
        let methods = Some(
            names
                .map(|name| name.as_ref().to_ascii_uppercase())
                .collect(),
        );
        Self { methods, ..self }
    }

    /// Sets the request's action.
    pub fn action(self, action: &str) -> Self {
        let action = Some(actions::fold(action));
        Self { action, ..self }
    }

    /// Sets the request's cost, from 1.
    pub fn cost(self, cost: u64) -> Self {
        let cost = Some(cost);
        Self { cost, ..self }
    }

    /// Sets one of the request's amounts, from 1.
    pub fn amount(mut self, name: &str, amount: u64) -> Self {
        self.amounts.insert(name.into(), amount);
        self
    }

    /// Reserves the number at this source, such as `"param:max_tokens"`, where it is larger than
    /// the route's [`amount`](Self::amount). Of several sources, the largest holds. So does a larger
    /// amount that the host's code gives the request.
    pub fn amount_from(mut self, name: &str, source: &str) -> Self {
        Arc::make_mut(self.metering.get_or_insert_default()).add_from(name, source);
        self
    }

    /// Has the layer settle one of the route's amounts from a JSON answer or from server-sent
    /// events, as they pass. The source is `"openai"`, `"anthropic"`, or a path such as
    /// `"meta.units"`.
    ///
    /// ```
    /// let chat = ringlimit::Route::new("/v1/chat/completions")
    ///     .amount("tokens", 4000)
    ///     .amount_from("tokens", "param:max_tokens")
    ///     .usage("tokens", "openai");
    /// # ringlimit::Policy::builder().route(chat).build().unwrap();
    /// ```
    pub fn usage(mut self, name: &str, source: &str) -> Self {
        Arc::make_mut(self.metering.get_or_insert_default()).set_usage(name, source);
        self
    }

    /// Whether it has an [`amount_from`](Self::amount_from) or a [`usage`](Self::usage).
    pub fn is_metered(&self) -> bool {
        self.metering.is_some()
    }

    /// The statuses on which the layer gives back the request's amounts, unless the answer settles
    /// some itself: 500, 502 and 503 unless set. A panic counts as a 500.
    ///
    /// ```
    /// let route = ringlimit::Route::new("/chat").amount("tokens", 4000).refund_on(400..600);
    /// assert!(route.refunds_on(404) && !route.refunds_on(200));
    /// ```
    pub fn refund_on(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        let refunds = Refunds::on(statuses);
        Self { refunds, ..self }
    }

    /// Whether [`refund_on`](Self::refund_on) includes this status.
    pub fn refunds_on(&self, status: u16) -> bool {
        self.refunds.include(status)
    }

    /// The request needs no key, and has no account whatever is sent. Its limits still apply.
    ///
    /// This holds only for a path that also matches as it was sent, letter for letter but for one
    /// trailing slash. It must have no dot segment, `%2f` or `%25`, and no `\`, `;` or control
    /// character, plain or encoded. Any other spelling meets the route's limits and needs a key.
    pub fn public(self, public: bool) -> Self {
        Self { public, ..self }
    }

    /// The path, as it was given.
    pub fn pattern(&self) -> &str {
        &self.path
    }

    /// The methods, in upper case. Empty for any.
    pub fn method_names(&self) -> &[String] {
        self.methods.as_deref().unwrap_or_default()
    }

    /// The action that it sets, trimmed and in lower case.
    #[inline]
    pub fn action_name(&self) -> Option<&str> {
        self.action.as_deref()
    }

    /// Whether it is [`public`](Self::public).
    pub fn is_public(&self) -> bool {
        self.public
    }

    #[inline]
    pub(super) fn amount_of(&self, name: &str) -> Option<u64> {
        self.amounts.get(name).copied()
    }

    #[inline]
    pub(crate) fn metering(&self) -> Option<&Arc<Metering>> {
        self.metering.as_ref()
    }

    /// Whether a request's own amount of this name holds where it is larger.
    pub(super) fn can_raise(&self, name: &str) -> bool {
        (self.metering.iter().flat_map(|it| &it.from)).any(|(known, _)| known == name)
    }

    /// The name of each attribute that it sets, with its place in the path.
    #[inline]
    pub(super) fn attributes(&self) -> impl Iterator<Item = (Place, &str)> {
        self.pattern.iter().flat_map(Pattern::attributes)
    }

    pub(crate) fn sets_attribute(&self, name: &str) -> bool {
        self.attributes().any(|(_, known)| known == name)
    }

    #[inline]
    fn is_public_for(&self, path: &str) -> bool {
        self.public && (self.pattern.as_ref()).is_ok_and(|pattern| pattern.matches_as_sent(path))
    }

    /// Whether it sets anything that a limit could count.
    fn charges(&self) -> bool {
        let sets_attributes = self.attributes().next().is_some();
        self.action.is_some() || self.cost.is_some() || !self.amounts.is_empty() || sets_attributes
    }

    /// Whether it is there only for what the other leaves: it is `/*`, or it ends in `*` above the
    /// other and charges nothing.
    fn is_catch_all_for(&self, other: &Route) -> bool {
        let (Ok(own), Ok(other)) = (&self.pattern, &other.pattern) else {
            return false;
        };
        own.takes_rest
            && other.parts.starts_with(&own.parts)
            && (own.parts.is_empty() || !self.charges())
    }

    fn check(&self) -> Result<&Pattern, Fault> {
        let pattern = self.pattern.as_ref().map_err(Fault::clone)?;
        if let Some(methods) = &self.methods {
            ensure(
                (1..=MAX_METHODS).contains(&methods.len()),
                "methods",
                || format!("name 1 to {MAX_METHODS} methods, or leave it out for any"),
            )?;
            if let Some(wrong) = methods.iter().find(|name| !is_token(name) || *name == "*") {
                let right = r#"list them as in ["GET", "POST"], or leave it out for any"#;
                let cause = format!("{wrong:?} is no method; {right}");
                return Err(Fault::new("methods", cause));
            }
        }
        if let Some(action) = &self.action {
            actions::check_name(action).map_err(|error| Fault::new("action", error))?;
        }
        if let Some(cost) = self.cost {
            check_count("cost", cost.into())?;
        }
        ensure(self.amounts.len() <= MAX_AMOUNTS, "amounts", || {
            format!("a route has at most {MAX_AMOUNTS} amounts")
        })?;
        for (name, &amount) in &self.amounts {
            let checked = check_label("amounts", name).and(check_count("amounts", amount.into()));
            checked.map_err(|fault| fault.of_entry(name))?;
        }
        (self.metering.iter()).try_for_each(|it| it.check(&self.amounts))?;
        self.refunds.check()?;
        Ok(pattern)
    }
}

/// Checks a cost or an amount. The highest is the highest that a policy file can hold.
pub(super) fn check_count(field: &'static str, count: i128) -> Result<u64, Fault> {
    ensure((1..=i64::MAX.into()).contains(&count), field, || {
        format!("{count} is not a whole number from 1 to {}", i64::MAX)
    })?;
    Ok(count as u64)
}

/// As in `DELETE /orders/{id}`.
impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.methods {
            Some(methods) => write!(f, "{} {}", methods.join(","), self.path),
            None => f.write_str(&self.path),
        }
    }
}
