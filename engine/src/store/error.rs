//! Why a store did not do what was asked.

use crate::{Error, ErrorKind};
use std::fmt;

/// The error of a store. Its message never holds a key or a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
    row: Option<usize>,
    may_pass: bool,
}

/// Why a [`StoreError`] came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The input is malformed or out of range: a 400.
    Invalid,
    /// The input does not fit what is stored, such as a refund above the total: a 409.
    Conflict,
    /// There is no such account or key: a 404.
    NotFound,
    /// The store failed or did not answer: a 503. A write to Redis may still have been made.
    /// Every write is safe to repeat.
    Unavailable,
}

impl StoreError {
    fn new(kind: StoreErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            row: None,
            may_pass: false,
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StoreErrorKind::Invalid, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(StoreErrorKind::Conflict, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StoreErrorKind::Unavailable, message)
    }

    pub(crate) fn no_account(name: &str) -> Self {
        let message = format!("there is no account {name:?}");
        Self::new(StoreErrorKind::NotFound, message)
    }

    pub(crate) fn no_key() -> Self {
        Self::new(StoreErrorKind::NotFound, "there is no key with this id")
    }

    pub(crate) fn key_taken(owner: &str) -> Self {
        Self::conflict(format!("the key belongs to the account {owner:?}"))
    }

    pub(crate) fn key_revoked() -> Self {
        Self::conflict("this key has been revoked, and cannot be used again")
    }

    pub(crate) fn in_row(self, row: usize) -> Self {
        let row = Some(row);
        Self { row, ..self }
    }

    /// Marks a failure that needs no change of settings to end, such as a server that is down.
    #[cfg(feature = "redis")]
    pub(crate) fn passing(self, may_pass: bool) -> Self {
        Self { may_pass, ..self }
    }

    #[cfg(feature = "redis")]
    pub(crate) fn may_pass(&self) -> bool {
        self.may_pass
    }

    /// The kind of cause, for a program to act on.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    /// The row of an [`Import`](super::Import) that a store refused, counted from 0.
    pub fn row(&self) -> Option<usize> {
        self.row
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Conflict => Self::conflict(error.to_string()),
            _ => Self::invalid(error.to_string()),
        }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for StoreError {}
