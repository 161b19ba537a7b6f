//! A request, whatever carried it.

use smol_str::SmolStr;
use std::net::IpAddr;

/// What is known of a request, apart from whose it is. It borrows everything.
///
/// ```
/// use ringlimit::Request;
/// # let peer: std::net::IpAddr = [203, 0, 113, 7].into();
///
/// let attributes = [("user", "alice")];
/// let login = Request::new().address(peer).action("login").attributes(&attributes);
/// let chat = Request::new().method("POST").path("/v1/chat").amounts(&[("tokens", 4000)]);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Request<'a> {
    pub(crate) address: Option<IpAddr>,
    pub(crate) action: Option<&'a str>,
    pub(crate) cost: u64,
    pub(crate) method: &'a str,
    pub(crate) path: Option<&'a str>,
    pub(crate) attributes: Attributes<'a>,
    pub(crate) amounts: &'a [(&'a str, u64)],
}

/// Pairs of name and value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Attributes<'a> {
    Given(&'a [(&'a str, &'a str)]),
    /// As they were decoded from an HTTP request.
    #[cfg_attr(not(feature = "tower"), allow(dead_code))]
    Read(&'a [(SmolStr, SmolStr)]),
}

impl<'a> Attributes<'a> {
    /// The first value of this name.
    #[inline]
    pub(crate) fn get(self, name: &str) -> Option<&'a str> {
        match self {
            Attributes::Given(all) => all.iter().find(|it| it.0 == name).map(|it| it.1),
            Attributes::Read(all) => all.iter().find(|it| it.0 == name).map(|it| &*it.1),
        }
    }

    #[inline]
    pub(crate) fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let (given, read) = match self {
            Attributes::Given(given) => (given, [].as_slice()),
            Attributes::Read(read) => ([].as_slice(), read),
        };
        let read = read.iter().map(|(name, value)| (&**name, &**value));
        given.iter().copied().chain(read)
    }
}

impl<'a> Request<'a> {
    /// A request of cost 1 with nothing else.
    #[inline]
    pub const fn new() -> Self {
        Request {
            address: None,
            action: None,
            cost: 1,
            method: "GET",
            path: None,
            attributes: Attributes::Given(&[]),
            amounts: &[],
        }
    }

    /// The client's address. Without one, the IP layer and limits by address do not apply.
    #[inline]
    pub fn address(self, address: impl Into<Option<IpAddr>>) -> Self {
        let address = address.into();
        Self { address, ..self }
    }

    /// The action. Outer ASCII white space and ASCII case do not count.
    #[inline]
    pub fn action(self, action: impl Into<Option<&'a str>>) -> Self {
        let action = action.into();
        Self { action, ..self }
    }

    /// What the request costs the account, the action and each limit that counts no amount.
    /// 0 counts as 1.
    #[inline]
    pub fn cost(self, cost: u64) -> Self {
        Self { cost, ..self }
    }

    /// The method, for the policy's routes: `GET` unless set.
    #[inline]
    pub fn method(self, method: &'a str) -> Self {
        Self { method, ..self }
    }

    /// The path as it was sent, for the policy's routes. A query after it is ignored.
    #[inline]
    pub fn path(self, path: impl Into<Option<&'a str>>) -> Self {
        let path = path.into();
        Self { path, ..self }
    }

    /// Text by name, for limits that are `by` it. Values are trimmed, and an empty one is absent.
    /// See [`Limit::ignore_case`](crate::Limit::ignore_case). Of two with one name, the first holds.
    #[inline]
    pub fn attributes(self, attributes: &'a [(&'a str, &'a str)]) -> Self {
        let attributes = Attributes::Given(attributes);
        Self { attributes, ..self }
    }

    /// Whole numbers by name, for limits that count them. 0 counts as 1, so that the true amount
    /// can still be settled. Of two with one name, the first holds.
    #[inline]
    pub fn amounts(self, amounts: &'a [(&'a str, u64)]) -> Self {
        Self { amounts, ..self }
    }
}

impl<'a> Request<'a> {
    /// A copy for a call that is seldom made. The original can then stay in registers.
    #[inline(always)]
    pub(crate) fn by_fields(&self) -> Request<'a> {
        let request = Request::new()
            .address(self.address)
            .action(self.action)
            .cost(self.cost);
        Request {
            attributes: self.attributes,
            ..request
                .method(self.method)
                .path(self.path)
                .amounts(self.amounts)
        }
    }
}

impl Default for Request<'_> {
    fn default() -> Self {
        Request::new()
    }
}
