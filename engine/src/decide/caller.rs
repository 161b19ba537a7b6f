//! Whose request it is.

#[cfg(feature = "redis")]
use crate::store::KeyId;
use crate::{Account, AccountRef, Decision, MAX_LIMIT, Money, OwnLimit};
use smol_str::SmolStr;
use std::time::SystemTime;

/// Whose request this is.
///
/// A lookup may also return an [`Account`], an `Option` (`None` is an unknown key), or a
/// `Result` (an error is dropped and means [unavailable](Self::unavailable), so log it first).
///
/// ```
/// use ringlimit::Caller;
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
    #[cfg(feature = "redis")]
    Key(KeyId),
    Anonymous,
    Unknown,
    Unavailable,
}

/// Whom step 3 charges.
#[derive(Clone)]
pub(crate) enum Payer {
    Known(Known),
    /// The store looks the key up in the same step.
    #[cfg(feature = "redis")]
    Key(KeyId),
}

/// An account's name, without a copy where there is a handle.
#[derive(Clone, Debug)]
pub(crate) enum AccountName {
    Handle(Account),
    Text(SmolStr),
}

impl AccountName {
    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        match self {
            AccountName::Handle(account) => account.name(),
            AccountName::Text(name) => name,
        }
    }
}

/// An account, with what the host brought about it. What it did not bring stays as it is.
#[derive(Clone, Debug)]
pub(crate) struct Known {
    pub(crate) name: AccountName,
    pub(crate) spend: Option<Money>,
    pub(crate) custom: Option<Option<u32>>,
    pub(crate) plan: Option<Option<SmolStr>>,
    /// From 1 to 31.
    pub(crate) billing_day: Option<u8>,
    pub(crate) rare: Option<Box<RareTerms>>,
}

/// What few hosts bring. It lives apart, so that a caller without it stays small.
#[derive(Clone, Debug, Default)]
pub(crate) struct RareTerms {
    /// That of [`Known::custom`].
    pub(crate) custom_end: Option<SystemTime>,
    pub(crate) limits: Option<Vec<OwnLimit>>,
}

impl Caller {
    /// The account of this name. It is made if there is none.
    pub fn named(account: impl Into<String>) -> Caller {
        Caller::known(AccountName::Text(account.into().into()))
    }

    /// The request needs no account. It meets the IP layer and the named limits that are not by
    /// the account. Limited actions are counted for each account, so they do not hold for it.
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

    /// Gives the account's lifetime spend. A [`Limiter`](crate::Limiter) keeps it for later requests. With Redis
    /// it holds for this request only, and one without it goes by what Redis holds.
    pub fn with_spend(mut self, total: Money) -> Caller {
        if let Answer::Known(known) = &mut self.0 {
            known.spend = Some(total);
        }
        self
    }

    /// Gives the account's override, or `None` for its tier's limit. It holds as long as
    /// [spend](Self::with_spend) does. A limit above [`MAX_LIMIT`] counts as that.
    pub fn with_override(self, requests_per_minute: Option<u32>) -> Caller {
        self.with_override_until(requests_per_minute, None)
    }

    /// As [`with_override`](Self::with_override), for one that is gone at `until`.
    pub fn with_override_until(
        mut self,
        requests_per_minute: Option<u32>,
        until: Option<SystemTime>,
    ) -> Caller {
        if let Answer::Known(known) = &mut self.0 {
            known.custom = Some(requests_per_minute.map(|limit| limit.min(MAX_LIMIT)));
            if until.is_some() || known.rare.is_some() {
                known.rare.get_or_insert_default().custom_end = until;
            }
        }
        self
    }

    /// Gives all of the account's own values for named limits. They hold as long as
    /// [spend](Self::with_spend) does. One for a limit that the policy lacks, or that is not by the
    /// account, has no effect.
    pub fn with_limits(mut self, limits: impl IntoIterator<Item = OwnLimit>) -> Caller {
        if let Answer::Known(known) = &mut self.0 {
            known.rare.get_or_insert_default().limits = Some(limits.into_iter().collect());
        }
        self
    }

    /// Gives the account's [billing day](Account::set_billing_day). It holds as long as
    /// [spend](Self::with_spend) does. 0 counts as 1, and a day above 31 as that.
    pub fn with_billing_day(mut self, day: u8) -> Caller {
        if let Answer::Known(known) = &mut self.0 {
            known.billing_day = Some(day.clamp(1, 31));
        }
        self
    }

    /// Gives the account's plan, or `None` for none. It holds as long as
    /// [spend](Self::with_spend) does. A plan that the policy lacks counts as none.
    pub fn with_plan(mut self, plan: Option<&str>) -> Caller {
        if let Answer::Known(known) = &mut self.0 {
            known.plan = Some(plan.map(SmolStr::new));
        }
        self
    }

    /// Whoever has this key in a [`RedisStore`](crate::redis::RedisStore), which looks it up
    /// as it decides. To a [`Limiter`](crate::Limiter) it is unknown.
    #[cfg(feature = "redis")]
    pub fn stored_key(key: impl AsRef<[u8]>) -> Caller {
        Caller(Answer::Key(KeyId::of(key)))
    }

    #[cfg(all(feature = "redis", feature = "tower"))]
    pub(crate) fn key_id(&self) -> Option<KeyId> {
        match self.0 {
            Answer::Key(id) => Some(id),
            _ => None,
        }
    }

    /// Whether an account is named, or the refusal if the request cannot go on.
    #[inline]
    pub(crate) fn has_account(&self) -> Result<bool, Decision> {
        match &self.0 {
            Answer::Unknown => Err(Decision::UNAUTHORIZED),
            Answer::Unavailable => Err(Decision::UNAVAILABLE),
            Answer::Known(Known {
                name: AccountName::Handle(account),
                ..
            }) if account.read().is_removed => Err(Decision::UNAUTHORIZED),
            answer => Ok(matches!(answer, Answer::Known(_))),
        }
    }

    /// `None` for an anonymous request.
    #[inline]
    pub(crate) fn into_payer(self) -> Result<Option<Payer>, Decision> {
        self.has_account()?;
        Ok(match self.0 {
            Answer::Known(known) => Some(Payer::Known(known)),
            #[cfg(feature = "redis")]
            Answer::Key(id) => Some(Payer::Key(id)),
            _ => None,
        })
    }

    /// As `into_payer`, for the limiter whose accounts `named` finds by their names.
    #[inline(always)]
    pub(crate) fn into_local(
        self,
        named: impl FnOnce(&str) -> Account,
    ) -> Result<Option<Account>, Decision> {
        match self.0 {
            Answer::Known(known) => Ok(Some(known.into_local(named))),
            Answer::Anonymous => Ok(None),
            Answer::Unavailable => Err(Decision::UNAVAILABLE),
            _ => Err(Decision::UNAUTHORIZED),
        }
    }

    #[inline(always)]
    fn known(name: AccountName) -> Caller {
        Caller(Answer::Known(Known::new(name)))
    }
}

impl Known {
    #[cfg(feature = "redis")]
    pub(crate) fn named(name: &str) -> Known {
        Known::new(AccountName::Text(name.into()))
    }

    #[inline]
    pub(crate) fn new(name: AccountName) -> Known {
        Known {
            name,
            spend: None,
            custom: None,
            plan: None,
            billing_day: None,
            rare: None,
        }
    }

    /// The account in this process, brought up to date. `named` gives the account of a name.
    #[inline(always)]
    pub(crate) fn into_local(self, named: impl FnOnce(&str) -> Account) -> Account {
        let account = match self.name {
            AccountName::Handle(account) => account,
            AccountName::Text(name) => named(&name),
        };
        if let Some(total) = self.spend {
            account.set_spend(total);
        }
        if let Some(custom) = self.custom {
            // Neither this nor the billing day can fail, since both have been bounded.
            let _ =
                account.set_override_until(custom, self.rare.as_ref().and_then(|it| it.custom_end));
        }
        if let Some(day) = self.billing_day {
            let _ = account.set_billing_day(day);
        }
        if let Some(limits) = self.rare.and_then(|it| it.limits) {
            account.bring_limits(&limits);
        }
        if let Some(plan) = self.plan {
            account.bring_plan(plan.as_deref());
        }
        account
    }

    /// For a shared store: a handle brings the terms that it holds.
    #[cfg(feature = "redis")]
    pub(crate) fn completed(mut self) -> Known {
        if let AccountName::Handle(account) = &self.name
            && let crate::account::Reading {
                terms,
                own,
                is_removed: false,
            } = account.read()
        {
            if let Some(own) = own {
                let rare = self.rare.get_or_insert_default();
                rare.limits.get_or_insert_with(|| own.limits.clone());
            }
            self.billing_day.get_or_insert(account.billing_day());
            self.spend.get_or_insert(terms.spend);
            self.custom.get_or_insert(terms.custom);
            self.plan
                .get_or_insert(terms.plan.map(|name| SmolStr::new_static(name.as_str())));
        }
        self
    }
}

impl From<AccountRef> for Caller {
    #[inline]
    fn from(account: AccountRef) -> Caller {
        Caller::from(&*account)
    }
}

impl From<Account> for Caller {
    #[inline]
    fn from(account: Account) -> Caller {
        Caller::known(AccountName::Handle(account))
    }
}

impl From<&Account> for Caller {
    #[inline]
    fn from(account: &Account) -> Caller {
        account.clone().into()
    }
}

impl<T: Into<Caller>> From<Option<T>> for Caller {
    #[inline]
    fn from(found: Option<T>) -> Caller {
        found.map_or_else(Caller::unknown, Into::into)
    }
}

impl<T: Into<Caller>, E> From<Result<T, E>> for Caller {
    #[inline]
    fn from(lookup: Result<T, E>) -> Caller {
        lookup.map_or_else(|_| Caller::unavailable(), Into::into)
    }
}
