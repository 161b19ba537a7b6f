//! The names of the Redis keys. They are part of the stored format.
//!
//! `PREFIX:format` is absent, 1 or 2, which all mean this layout. Every other name follows
//! `PREFIX:v1:`. Amounts are whole hundred-millionths, and packed numbers are little-endian.
//!
//! | Name | Holds |
//! |---|---|
//! | `key:SHA256` | `+` and the account's name, or `-` and its name once revoked |
//! | `{account:NAME}` | a hash: `spend`, `rpm`, `plan`, `own` as in `counting/record.rs`, `imported_spend`, and an empty field for each valid key |
//! | `{account:NAME}:ledger` | a hash, as in `ledger.lua`, with fields `id:ID` or `import:SEQUENCE` |
//! | `{account:NAME}:given` | what a key service last gave, as in `store/given.rs` |
//! | `ip:ADDRESS`, `{account:NAME}:window`, `{account:NAME}:action:ACTION` | a window, as in `rolling.lua`, with ticks of 4 bytes |
//! | `limit:NAME:IDENTITY`, after `{account:NAME}:` if it is by the account, and before `:HASH` if it is by more | by its kind: a window with ticks of 6 bytes, or as in `bucket.lua`, `calendar.lua` or `in_flight.lua` |
//! | `{keyed:LIMITER:HASH}:SERIES`, and `:queue`, `:lease`, `:pause` and `:own` | a keyed limiter's window by its kind, and as in `keyed.lua` |
//! | `changes` | a hash: `count`, and the accounts of the last 1,024 changes |
//! | `node:ID:{TAG}` | the number of a node's last batch |
//! | `tickets:BOOK` | a secret and a bit for each ticket, as in `tickets.rs` |
//! | `settings` | the running nodes' `strict` and `ipv6_prefix` |
//! | `limits` | the identities of the limits in the last policy that a node loaded, a line each |
//! | `accounts`, `probe:{TAG}` | an index for listing, and the health check's write |
//! | `probe:{TAG}:NUMBER` | a trial of the free memory, deleted at once |
//!
//! All expire but keys, accounts, ledgers, `:own` and `changes`.

use super::cluster::tag_of;
use crate::store::{KeyId, StoreError};
use std::net::IpAddr;

/// The version of the names. A format that only adds to the data keeps it.
const VERSION: &str = "1";

#[derive(Clone)]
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

    pub(super) fn settings(&self) -> String {
        format!("{}:v{VERSION}:settings", self.prefix)
    }

    #[cfg(feature = "tower")]
    pub(super) fn tickets(&self, book: u64) -> String {
        format!("{}:v{VERSION}:tickets:{book:016x}", self.prefix)
    }

    pub(super) fn limits(&self) -> String {
        format!("{}:v{VERSION}:limits", self.prefix)
    }

    pub(super) fn account_index(&self) -> String {
        format!("{}:v{VERSION}:accounts", self.prefix)
    }

    pub(super) fn probe(&self, slot: Option<u16>) -> String {
        format!(
            "{}:v{VERSION}:probe:{{{}}}",
            self.prefix,
            slot.map_or(0, tag_of)
        )
    }

    pub(super) fn account_of_record<'a>(&self, key: &'a str) -> Option<&'a str> {
        key.strip_prefix(&self.before_account)?.strip_suffix('}')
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

    /// The latest changes to accounts, for the nodes that keep copies of them.
    pub(super) fn changes(&self) -> String {
        format!("{}:v{VERSION}:changes", self.prefix)
    }

    /// Holds the number of the last batch that a node has sent to this slot.
    pub(super) fn marker(&self, node: u64, slot: Option<u16>) -> String {
        let tag = slot.map_or(0, tag_of);
        format!("{}:v{VERSION}:node:{node:016x}:{{{tag}}}", self.prefix)
    }

    /// A window of a named limit that is not by the account.
    pub(super) fn of_anybody(&self, suffix: &str) -> String {
        format!("{}:v{VERSION}{suffix}", self.prefix)
    }

    /// All that belongs to one key of a keyed limiter is in one slot.
    pub(super) fn keyed(&self, limiter: &str, key: u128, suffix: &str) -> String {
        format!(
            "{}:v{VERSION}:{{keyed:{limiter}:{key:032x}}}:{suffix}",
            self.prefix
        )
    }

    /// The channel on which a keyed limiter's waiters are woken.
    pub(super) fn keyed_channel(&self, limiter: &str) -> String {
        format!("{}:v{VERSION}:keyed:{limiter}", self.prefix)
    }

    /// No suffix has a closing brace, so no two accounts ever share a name.
    pub(super) fn of_account(&self, name: &str, suffix: &str) -> String {
        [&self.before_account, name, "}", suffix].concat()
    }
}

pub(super) const RECORD: &str = "";
pub(super) const WINDOW: &str = ":window";
pub(super) const GIVEN: &str = ":given";
pub(super) const LEDGER: &str = ":ledger";

/// `identity` tells apart limits of one name that count differently.
pub(super) fn limit_suffix(name: &str, identity: u64) -> String {
    format!(":limit:{name}:{identity:016x}")
}

pub(super) fn action_suffix(action: &str) -> String {
    format!(":action:{}", action.replace('%', "%25").replace('}', "%7D"))
}
