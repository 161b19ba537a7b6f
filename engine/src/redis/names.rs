//! The names of the Redis keys. They are part of the stored format.

use crate::store::{KeyId, StoreError};
use std::net::IpAddr;

/// The version of the stored format, which every name carries.
pub(super) const VERSION: &str = "1";

pub(super) struct Names {
    prefix: String,
    /// What every account's name follows. The brace opens the part that picks the cluster slot,
    /// and the word keeps that part from being empty, whatever braces the name has.
    pub(super) before_account: String,
}

impl Names {
    pub(super) fn new(prefix: String) -> Result<Names, StoreError> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":-_.".contains(&byte);
        if !(1..=128).contains(&prefix.len()) || !prefix.bytes().all(allowed) {
            return Err(StoreError::invalid(
                "a prefix has 1 to 128 ASCII letters, digits, colons, hyphens, underscores and dots",
            ));
        }
        Ok(Names {
            before_account: format!("{prefix}:v{VERSION}:{{account:"),
            prefix,
        })
    }

    /// Set by whatever moves the data to a later version.
    pub(super) fn format(&self) -> String {
        format!("{}:format", self.prefix)
    }

    pub(super) fn everything(&self) -> String {
        format!("{}:v{VERSION}:*", self.prefix)
    }

    pub(super) fn address(&self, client: IpAddr) -> String {
        format!("{}:v{VERSION}:ip:{client}", self.prefix)
    }

    pub(super) fn entry(&self, key: KeyId) -> String {
        format!("{}:v{VERSION}:key:{key}", self.prefix)
    }

    /// No suffix has a closing brace, so no two accounts ever share a name.
    pub(super) fn of_account(&self, name: &str, suffix: &str) -> String {
        [&self.before_account, name, "}", suffix].concat()
    }
}

pub(super) const RECORD: &str = "";
pub(super) const WINDOW: &str = ":window";
pub(super) const LEDGER: &str = ":ledger";

pub(super) fn action_suffix(action: &str) -> String {
    format!(":action:{}", action.replace('%', "%25").replace('}', "%7D"))
}
