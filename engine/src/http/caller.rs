//! The question to the host's resolver, and its answer.

use super::{Refusal, admission::Name};
use crate::{Account, Limiter, MAX_LIMIT, Money, Source};
use http::request::Parts;
use std::{fmt, net::IpAddr};

/// A request that the IP layer has admitted, as the host's resolver and hooks see it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(super) head: &'a Parts,
    pub(super) address: IpAddr,
    pub(super) key: Option<&'a str>,
    pub(super) action: Option<&'a str>,
}

impl<'a> Call<'a> {
    /// The API key, if the request has one.
    pub fn key(&self) -> Option<&'a str> {
        self.key
    }

    /// The action, from the `action` parameter or the host's hook, without outer white space.
    /// Compare it without ASCII case.
    pub fn action(&self) -> Option<&'a str> {
        self.action
    }

    /// The client's address, as found behind any trusted proxies.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// The request's method, URI, headers and extensions.
    pub fn head(&self) -> &'a Parts {
        self.head
    }
}

/// Shows neither the key nor the query and headers that may hold it.
impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("address", &self.address)
            .field("action", &self.action)
            .finish_non_exhaustive()
    }
}

/// A resolver's answer: whose request this is.
///
/// A resolver may also return an [`Account`], an `Option` (`None` is an unknown key), or a
/// `Result` (an error is dropped and means [unavailable](Self::unavailable), so log it first).
///
/// ```
/// use ringlimit::http::Caller;
///
/// let from_billing = Caller::named("acme").with_spend("12.50".parse()?).with_override(None);
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Caller(Answer);

#[derive(Clone, Debug)]
enum Answer {
    Known(Known),
    Anonymous,
    Unknown,
    Unavailable,
}

/// An account, with what the host brought about it. What it did not bring stays as it is.
#[derive(Clone, Debug)]
pub(super) struct Known {
    pub(super) name: Name,
    pub(super) spend: Option<Money>,
    pub(super) custom: Option<Option<u32>>,
}

impl Caller {
    /// The account of this name. It is made if there is none.
    pub fn named(account: impl Into<String>) -> Caller {
        Caller::known(Name::Text(account.into()))
    }

    /// The request needs no account, and meets the IP layer only.
    pub fn anonymous() -> Caller {
        Caller(Answer::Anonymous)
    }

    /// The key is missing, unknown or revoked: a 401.
    pub fn unknown() -> Caller {
        Caller(Answer::Unknown)
    }

    /// The key cannot be checked now: a 503 with `Retry-After`.
    pub fn unavailable() -> Caller {
        Caller(Answer::Unavailable)
    }

    /// Gives the account's lifetime spend. A [`Limiter`] keeps it for later requests. With Redis
    /// it holds for this request only, and one without it goes by what Redis holds.
    pub fn with_spend(mut self, total: Money) -> Caller {
        if let Answer::Known(known) = &mut self.0 {
            known.spend = Some(total);
        }
        self
    }

    /// Gives the account's override, or `None` for its tier's limit. It holds as long as
    /// [spend](Self::with_spend) does. A limit above [`MAX_LIMIT`] counts as that.
    pub fn with_override(mut self, requests_per_minute: Option<u32>) -> Caller {
        if let Answer::Known(known) = &mut self.0 {
            known.custom = Some(requests_per_minute.map(|limit| limit.min(MAX_LIMIT)));
        }
        self
    }

    /// `None` for an anonymous request.
    #[inline]
    pub(super) fn into_known(self) -> Result<Option<Known>, Refusal> {
        match self.0 {
            Answer::Known(known) => Ok(Some(known)),
            Answer::Anonymous => Ok(None),
            Answer::Unknown => Err(Refusal::UNAUTHORIZED),
            Answer::Unavailable => Err(Refusal::UNAVAILABLE),
        }
    }

    #[inline]
    fn known(name: Name) -> Caller {
        Caller(Answer::Known(Known {
            name,
            spend: None,
            custom: None,
        }))
    }
}

impl Known {
    /// The account in this process, brought up to date.
    #[inline(always)]
    pub(super) fn into_local(self, limiter: &Limiter) -> Account {
        let account = match self.name {
            Name::Handle(account) => account,
            Name::Text(name) => limiter.account(&name),
        };
        if let Some(total) = self.spend {
            account.set_spend(total);
        }
        if let Some(custom) = self.custom {
            // It cannot fail: `with_override` has bounded it.
            let _ = account.set_override(custom);
        }
        account
    }

    /// For a shared store: a handle brings the spend and override that it holds.
    pub(super) fn completed(mut self) -> Known {
        if let Name::Handle(account) = &self.name {
            let status = account.status();
            let custom = (status.source() == Source::Custom).then(|| status.usage().limit());
            self.spend.get_or_insert(status.spend());
            self.custom.get_or_insert(custom);
        }
        self
    }
}

impl From<Account> for Caller {
    #[inline]
    fn from(account: Account) -> Caller {
        Caller::known(Name::Handle(account))
    }
}

impl<T: Into<Caller>> From<Option<T>> for Caller {
    fn from(found: Option<T>) -> Caller {
        found.map_or_else(Caller::unknown, Into::into)
    }
}

impl<T: Into<Caller>, E> From<Result<T, E>> for Caller {
    fn from(lookup: Result<T, E>) -> Caller {
        lookup.map_or_else(|_| Caller::unavailable(), Into::into)
    }
}
