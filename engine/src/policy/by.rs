//! The parts of a named limit's key.

use std::fmt;

/// What a [`Limit`](crate::Limit) tells requests apart by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum By {
    /// The client's address, grouped as in the IP layer.
    Address,
    /// The account.
    Account,
    /// The attribute of this name.
    Attribute(String),
}

impl By {
    /// The spelling in a policy file.
    pub fn as_str(&self) -> &str {
        match self {
            By::Address => "address",
            By::Account => "account",
            By::Attribute(name) => name,
        }
    }

    pub(super) fn named(name: &str) -> By {
        match name {
            "address" => By::Address,
            "account" => By::Account,
            _ => By::Attribute(name.to_owned()),
        }
    }
}

impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
