//! Accepting connections.

use super::{App, Capacity, Workers, converse::Conversation};
use anyhow::{Context, Result};
use std::{io, net::SocketAddr, time::Duration};
use tokio::{
    net::{TcpListener, TcpSocket, lookup_host},
    sync::watch,
    time::sleep,
};

/// The kernel lowers it to its own maximum.
const BACKLOG: u32 = 65_535;

pub(in crate::serve) struct Listener(std::net::TcpListener);

impl Listener {
    /// A bare port, or `:port`, is on loopback.
    pub(in crate::serve) async fn bind(flag: &str, address: &str) -> Result<Listener> {
        let failed = || format!("{flag}: cannot listen on {address}");
        let candidates = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => vec![SocketAddr::from(([127, 0, 0, 1], port))],
            Err(_) => lookup_host(address).await.with_context(failed)?.collect(),
        };
        let unresolved = Err(io::ErrorKind::AddrNotAvailable.into());
        let bound =
            (candidates.into_iter()).fold(unresolved, |bound, at| bound.or_else(|_| listen(at)));
        bound.map(Listener).with_context(failed)
    }

    pub(in crate::serve) fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Each connection holds a clone of `stopping`, so its sender can wait for the last.
    pub(in crate::serve) fn serve(
        self,
        app: impl App,
        capacity: &'static Capacity,
        workers: &Workers,
        mut stopping: watch::Receiver<()>,
    ) -> io::Result<()> {
        // It serves until the process ends, and so no request touches a shared count.
        let app = &*Box::leak(Box::new(app));
        let _first = workers.first().enter();
        let (listener, workers) = (TcpListener::from_std(self.0)?, workers.clone());
        tokio::spawn(async move {
            for worker in workers.in_turn() {
                let (stream, peer) = tokio::select! {
                    accepted = accept(&listener, capacity) => accepted,
                    _ = stopping.changed() => return,
                };
                let conversation = Conversation {
                    peer,
                    app,
                    capacity,
                    stopping: stopping.clone(),
                };
                worker.spawn(async move {
                    let seat = capacity.seat().await;
                    conversation.hold(stream, seat.is_some()).await;
                });
            }
        });
        Ok(())
    }
}

fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }?;
    // On Windows it would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)?.into_std()
}

async fn accept(listener: &TcpListener, capacity: &Capacity) -> (std::net::TcpStream, SocketAddr) {
    loop {
        let accepted = listener.accept().await;
        match accepted.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok(accepted) => return accepted,
            Err(error) => {
                // Mostly the process is out of files, until some connection ends.
                (capacity.warnings).warn(|| format!("cannot accept a connection: {error}"));
                capacity.crowded.notify_one();
                sleep(Duration::from_millis(10)).await;
            }
        }
    }
}

/// Raises the limit on open files as far as the system lets it, and returns it.
#[cfg(unix)]
pub(in crate::serve) fn raise_file_limit() -> Option<u64> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // macOS has no hard limit, and refuses a soft one that is endless.
    let current = maximum.or(Some(24_576));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    getrlimit(Resource::Nofile).current
}

#[cfg(not(unix))]
pub(in crate::serve) fn raise_file_limit() -> Option<u64> {
    None
}
