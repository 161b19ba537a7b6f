//! A client that sends bytes as they are written, and the servers that it is sent to.

mod client;
mod host;
mod http2;
mod server;

pub use client::{Connection, Reply, Request, get, post};
pub use host::{Host, echo, known_keys, still_limiter};
pub use http2::Http2;
pub use server::{Server, TOKEN, command};

use std::{
    net::SocketAddr,
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

/// Far longer than anything should take, on any machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Each lane sends its request this often on its own connection. Counts the 200s and the 429s.
pub fn race(lanes: &[(SocketAddr, Request)], each: usize) -> (usize, usize) {
    let start = Barrier::new(lanes.len());
    let statuses: Vec<u16> = thread::scope(|scope| {
        let run = |(server, request): &(SocketAddr, Request)| {
            let mut connection = Connection::open(*server);
            start.wait();
            Vec::from_iter((0..each).map(|_| connection.ask(request).status))
        };
        let lanes = Vec::from_iter(lanes.iter().map(|lane| scope.spawn(move || run(lane))));
        let done = lanes.into_iter().map(|lane| lane.join().unwrap());
        done.flatten().collect()
    });
    let count = |wanted| statuses.iter().filter(|&&status| status == wanted).count();
    (count(200), count(429))
}
