//! Reads parameters and forwarding headers from plain bytes, for the layer and for logs alike.

pub(crate) mod forwarded;
pub(crate) mod names;
mod pairs;
pub(crate) mod params;
pub(crate) mod syntax;
