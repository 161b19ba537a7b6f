//! Connections, and the memory that they may take. Nothing here knows of limits or accounts.

mod activity;
mod capacity;
mod converse;
mod frames;
mod http2;
mod listen;
mod memory;
mod socket;
mod stall;
mod streams;
mod watch;
mod workers;

pub(super) use activity::{Activity, Client, Receiving, Underway};
pub(super) use capacity::Capacity;
pub(super) use converse::App;
pub(super) use listen::{Listener, raise_file_limit};
pub(super) use memory::{Lease, Memory, weight};
pub(super) use socket::Socket;
pub(super) use stall::Stall;
pub(super) use workers::Workers;

/// The largest head of a request or an answer, on either protocol.
pub(super) const MAX_HEAD_BYTES: usize = 64 << 10;
/// The most header lines in one.
pub(super) const MAX_HEADERS: usize = 256;
/// What HTTP/2 counts for a head of that size: 32 bytes more a line, and five pseudo-headers.
pub(super) const MAX_HEADER_LIST: u32 = (MAX_HEAD_BYTES + 32 * (MAX_HEADERS + 5)) as u32;
/// What the other side of an HTTP/2 stream may send before it is read, and what waits to be sent.
pub(super) const STREAM_WINDOW: u32 = 65_535;
pub(super) const STREAM_SEND_BUFFER: usize = 16 << 10;
