//! The order of a decision's steps, and its report, for every way in which a request comes and is
//! counted.

mod applied;
mod backend;
mod caller;
mod draft;
mod incoming;
mod places;
mod pool;
mod report;
mod reservation;
mod steps;

pub(crate) use backend::{Backend, LastStep};
pub use caller::Caller;
#[cfg(feature = "redis")]
pub(crate) use caller::RareTerms;
pub(crate) use caller::{AccountName, Known, Payer};
pub(crate) use draft::{DecisionDraft, ReportDraft};
pub(crate) use incoming::{Given, Identified, Incoming};
pub use places::Places;
pub(crate) use places::{Passenger, RemotePlaces};
pub use report::Report;
pub(crate) use reservation::RemoteReservation;
pub use reservation::{Reservation, Settling};
pub(crate) use steps::{decide, decide_at_once, without_waiting};
