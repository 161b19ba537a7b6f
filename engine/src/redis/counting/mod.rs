//! Counts in Redis: what the scripts are told, and what they answer.

pub(super) mod adjust;
pub(super) mod answer;
pub(super) mod batch;
mod drops;
pub(super) mod plans;
pub(super) mod question;
pub(super) mod rules;
mod slots;
pub(super) mod window;
mod wire;
