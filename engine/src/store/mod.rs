//! What the SQLite and Redis stores share: accounts' terms, ledger entries, keys, imports and errors.
//!
//! Account names and entry ids have 1 to 1,024 bytes, and keys 1 to 4,096. None may hold a
//! control character. All are compared exactly.

mod error;
mod given;
mod import;
mod key;
mod ledger;
mod overview;
mod page;
mod terms;

pub use error::{StoreError, StoreErrorKind};
pub use import::{Import, Imported};
pub use key::{KeyId, generate_key};
pub use ledger::{EntryKind, LedgerEntry, RecordedEntry};
pub use overview::Overview;
pub use page::Page;
pub(crate) use page::PageRequest;
pub use terms::{AccountTerms, Timed};
pub(crate) use terms::{check_billing_day, check_own_limit, end_from_millis, end_to_millis};
#[cfg(feature = "redis")]
pub(crate) use {import::ImportedAccount, key::random_hex};

const MAX_NAME_BYTES: usize = 1024;
const MAX_KEY_BYTES: usize = 4096;

/// The message never repeats the text, which may be a key.
fn check_text(what: &str, text: &str, max_bytes: usize) -> Result<(), StoreError> {
    let fault = if text.is_empty() || text.len() > max_bytes {
        format!("must have 1 to {max_bytes} bytes, not {}", text.len())
    } else if text.contains(char::is_control) {
        "must not hold a control character".to_owned()
    } else {
        return Ok(());
    };
    Err(StoreError::invalid(format!("{what} {fault}")))
}

pub(crate) fn check_account(name: &str) -> Result<(), StoreError> {
    check_text("an account's name", name, MAX_NAME_BYTES)
}

pub(crate) fn check_override(limit: Option<u32>) -> Result<Option<u32>, StoreError> {
    Ok(limit.map(crate::policy::check_limit).transpose()?)
}

pub(crate) fn check_plan(policy: &crate::Policy, plan: Option<&str>) -> Result<(), StoreError> {
    Ok(plan.map_or(Ok(()), |name| policy.check_plan(name))?)
}
