//! A replay's result for a person: a summary for the terminal, and a page with charts.

mod charts;
mod comparison;
mod limits;
mod page;
mod parts;
mod peaks;
mod sizing;
mod summary;
mod words;

pub use page::page;
pub use summary::write_summary;
