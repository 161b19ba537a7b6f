//! What the layer tells the handler.

use super::Refusal;
use crate::{Account, Decision};
use std::net::IpAddr;

/// An account's name, without a copy where there is a handle.
#[derive(Clone, Debug)]
pub(super) enum Name {
    Handle(Account),
    Text(String),
}

impl Name {
    #[inline]
    pub(super) fn as_str(&self) -> &str {
        match self {
            Name::Handle(account) => account.name(),
            Name::Text(name) => name,
        }
    }
}

/// Who made a request. It is among the extensions of every request that the layer passes on.
///
/// ```
/// # #[cfg(feature = "axum")] {
/// use axum::Extension;
/// use ringlimit::http::Admission;
///
/// async fn hello(Extension(admission): Extension<Admission>) -> String {
///     format!("hello, {}", admission.account().unwrap_or("stranger"))
/// }
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Admission {
    pub(super) address: IpAddr,
    pub(super) account: Option<Name>,
    pub(super) outcome: Result<Decision, Refusal>,
}

impl Admission {
    /// The client's address, as found behind any trusted proxies.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// The account's name. `None` for an anonymous request and, in shadow mode, an unknown key.
    #[inline]
    pub fn account(&self) -> Option<&str> {
        self.account.as_ref().map(Name::as_str)
    }

    /// In shadow mode, the refusal that the request would have met.
    #[inline]
    pub fn shadowed(&self) -> Option<&Refusal> {
        self.outcome.as_ref().err()
    }
}
