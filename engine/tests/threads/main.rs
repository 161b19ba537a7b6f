//! What the limiter promises many threads: real ones, more than there are cores, some of them
//! stopped in the middle of a decision.

#![cfg(not(ringlimit_loom))]

mod kinds;
mod ledger;
mod park;
mod parked;
mod races;
mod settling;
mod stress;
mod table;
mod traffic;
#[cfg(feature = "wait")]
mod waiters;
