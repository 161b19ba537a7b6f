//! The changes to an account's lifetime spend.

use super::{MAX_NAME_BYTES, StoreError, check_text};
use crate::Money;
use std::str::FromStr;

/// What a [`LedgerEntry`] does to the total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EntryKind {
    /// Adds what a full or partial delivery retained.
    Delivery,
    /// Takes the amount off. It may not be above the total.
    Refund,
    /// Sets the total.
    Total,
}

impl EntryKind {
    /// The name that is stored and parsed: `delivery`, `refund` or `total`.
    pub const fn as_str(self) -> &'static str {
        match self {
            EntryKind::Delivery => "delivery",
            EntryKind::Refund => "refund",
            EntryKind::Total => "total",
        }
    }
}

impl FromStr for EntryKind {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<EntryKind, StoreError> {
        [EntryKind::Delivery, EntryKind::Refund, EntryKind::Total]
            .into_iter()
            .find(|kind| kind.as_str() == text)
            .ok_or_else(|| StoreError::invalid("an entry's kind is delivery, refund or total"))
    }
}

/// One change to an account's lifetime spend.
///
/// Its id belongs to the account. Recording the same entry again changes nothing, and the same
/// id with another kind or amount is a conflict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LedgerEntry {
    pub(crate) id: String,
    pub(crate) kind: EntryKind,
    pub(crate) amount: Money,
}

impl LedgerEntry {
    /// An entry under an id of the caller's, such as that of a billing event.
    ///
    /// # Errors
    /// If the id is empty, too long or holds a control character.
    pub fn new(id: &str, kind: EntryKind, amount: Money) -> Result<LedgerEntry, StoreError> {
        check_text("an entry's id", id, MAX_NAME_BYTES)?;
        let id = id.to_owned();
        Ok(LedgerEntry { id, kind, amount })
    }

    /// The total after this entry.
    pub(crate) fn apply(&self, total: Money) -> Result<Money, StoreError> {
        Ok(match self.kind {
            EntryKind::Delivery => total.plus(self.amount)?,
            EntryKind::Refund => total.minus(self.amount)?,
            EntryKind::Total => self.amount,
        })
    }

    /// Whether this repeats the entry that is stored under its id.
    pub(crate) fn check_repeats(&self, kind: &str, amount: Money) -> Result<(), StoreError> {
        if (kind, amount) == (self.kind.as_str(), self.amount) {
            return Ok(());
        }
        Err(StoreError::conflict(format!(
            "the entry {:?} is already recorded as a {kind} of {amount}",
            self.id
        )))
    }
}

/// An entry as it stands in an account's ledger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordedEntry {
    /// Rises with each entry of an account.
    pub(crate) sequence: i64,
    pub(crate) id: Option<String>,
    pub(crate) kind: EntryKind,
    pub(crate) amount: Money,
    pub(crate) total: Money,
    pub(crate) recorded_at: u64,
}

impl RecordedEntry {
    /// The caller's id. `None` for a total that an import set.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// What it did to the total.
    pub fn kind(&self) -> EntryKind {
        self.kind
    }

    /// Its amount.
    pub fn amount(&self) -> Money {
        self.amount
    }

    /// The account's lifetime spend after it.
    pub fn total(&self) -> Money {
        self.total
    }

    /// When it was recorded, in seconds since 1970 on the store's clock.
    pub fn recorded_at(&self) -> u64 {
        self.recorded_at
    }

    pub(crate) fn position(&self) -> Vec<u8> {
        self.sequence.to_be_bytes().into()
    }
}
