//! The files that the commands read.

mod source;

pub use source::{load_policy, open, source_name};
