//! Plain values that every other module shares.

pub(crate) mod address;
pub(crate) mod caption;
pub(crate) mod choice;
pub(crate) mod decision;
pub(crate) mod error;
pub(crate) mod headers;
pub(crate) mod id;
pub(crate) mod kind;
pub(crate) mod money;
pub(crate) mod name;
pub(crate) mod outcome;
pub(crate) mod own_limit;
pub(crate) mod period;
pub(crate) mod quota;
pub(crate) mod request;
pub(crate) mod style;
pub(crate) mod terms;
pub(crate) mod usage;
pub(crate) mod zone;
