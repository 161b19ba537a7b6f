//! What can become of a request, and why.

/// A kind of window that a request passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Layer {
    /// The client's address.
    Ip,
    /// The account, shared by all its keys.
    Account,
    /// One limited action of the account.
    Action,
    /// One of the policy's named limits.
    /// [`Decision::denied_by_name`](crate::Decision::denied_by_name) tells which.
    Limit,
}

impl Layer {
    /// The name in a refusal: `ip`, `api_requests_per_minute` or `action`. A named limit
    /// has its own name there, and `limit` here.
    pub const fn as_str(self) -> &'static str {
        match self {
            Layer::Ip => "ip",
            Layer::Account => "api_requests_per_minute",
            Layer::Action => "action",
            Layer::Limit => "limit",
        }
    }
}

/// Where an account's limit comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// The tier that its spend has earned.
    Tier,
    /// An override.
    Custom,
    /// The account's plan.
    Plan,
}

impl Source {
    /// The name in a header: `tier`, `custom` or `plan`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Source::Tier => "tier",
            Source::Custom => "custom",
            Source::Plan => "plan",
        }
    }
}

/// What is to become of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It goes to the handler.
    Admitted,
    /// Its key is unknown: a 401.
    Unauthorized,
    /// This layer refused it: a 429.
    Denied(Layer),
    /// Its key cannot be checked now: a 503. Only [`Caller::unavailable`](crate::Caller::unavailable)
    /// leads here.
    Unavailable,
    /// Back ends could read its path as two different routes: a 400.
    AmbiguousPath,
    /// The policy blocks its address: a 403. Nothing was charged.
    Blocked,
}
