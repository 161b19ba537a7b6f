//! The order of a decision's steps, for every way in which a request comes and is counted.

mod applied;
mod backend;
mod caller;
mod in_process;
mod order;
mod report;
mod reservation;

pub(crate) use backend::{Backend, Charge};
pub use caller::Caller;
pub(crate) use caller::{AccountName, Known, Payer};
pub(crate) use order::{Given, Incoming, decide, without_waiting};
pub use report::Report;
pub(crate) use reservation::RemoteReservation;
pub use reservation::{Reservation, Settling};
