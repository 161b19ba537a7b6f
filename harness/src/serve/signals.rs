//! What the operator asks of a running server.

use std::io;
#[cfg(unix)]
use tokio::signal::unix::{self, SignalKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signal {
    Reload,
    Stop,
}

#[cfg(unix)]
pub(super) struct Signals {
    hangup: unix::Signal,
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

#[cfg(unix)]
impl Signals {
    pub(super) fn new() -> io::Result<Signals> {
        // It would kill the process at a limit on file size. Caught, it only fails the write. The
        // handler stays after its stream is dropped.
        let too_large = rustix::process::Signal::XFSZ.as_raw();
        drop(unix::signal(SignalKind::from_raw(too_large))?);
        Ok(Signals {
            hangup: unix::signal(SignalKind::hangup())?,
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
        })
    }

    pub(super) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.hangup.recv() => Signal::Reload,
            _ = self.interrupt.recv() => Signal::Stop,
            _ = self.terminate.recv() => Signal::Stop,
        }
    }
}

#[cfg(windows)]
pub(super) struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub(super) fn new() -> io::Result<Signals> {
        tokio::signal::windows::ctrl_c().map(Signals)
    }

    pub(super) async fn next(&mut self) -> Signal {
        self.0.recv().await;
        Signal::Stop
    }
}

impl Signals {
    /// Waits for a stop, and passes over the rest.
    pub(super) async fn stop(&mut self) {
        while self.next().await == Signal::Reload {}
    }
}
