//! All that support asks about one account.

use super::{AccountTerms, StoreError};
use crate::{AccountStatus, AccountWindow};

/// An account's limits as they are enforced, and their usage.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overview {
    /// Its spend, tier and requests a minute.
    pub status: AccountStatus,
    /// Its window for each limited action, and for each named limit that is by the account alone.
    pub windows: Vec<AccountWindow>,
    /// What has been written for it, and has not ended.
    pub stored: AccountTerms,
}

impl Overview {
    /// A store knows an account that has been written, has been given terms, or has usage.
    pub(crate) fn if_known(self, name: &str, given: &AccountTerms) -> Result<Overview, StoreError> {
        let mut usage =
            (self.windows.iter().map(AccountWindow::usage)).chain([self.status.usage()]);
        let is_known = self.stored.spend.is_some()
            || *given != AccountTerms::default()
            || usage.any(|usage| usage.used() > 0);
        match is_known {
            true => Ok(self),
            false => Err(StoreError::no_account(name)),
        }
    }
}
