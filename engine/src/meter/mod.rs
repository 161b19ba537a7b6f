//! What counts for one key under one rule. A meter can be looked at, charged and given back to,
//! and knows nothing of keys or policies.

pub(crate) mod rolling;
