//! What counts for one key under one rule. A meter can be looked at, charged and given back to,
//! and knows nothing of keys or policies.

pub(crate) mod bucket;
pub(crate) mod calendar;
pub(crate) mod in_flight;
mod metering;
mod preview;
mod request;
pub(crate) mod rolling;
mod word;

pub(crate) use metering::{Meter, Metering};
pub(crate) use request::{MeterRequest, Stub};
pub(crate) use word::{Ask, Size, WordMeter, WordRequest};
