//! Counts in Redis: what the scripts are told, and what they answer.

pub(super) mod adjust;
pub(super) mod answer;
pub(super) mod assume;
pub(super) mod batch;
pub(super) mod calendar;
mod drops;
pub(super) mod question;
pub(super) mod reading;
pub(super) mod record;
mod refused;
pub(super) mod reply;
mod rolling;
pub(super) mod rules;
pub(super) mod shape;
mod slots;
pub(super) mod terms;
pub(super) mod window;
pub(super) mod wire;
