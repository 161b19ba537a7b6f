//! The bodies of a request and its answer, on their way through, each with a limit on its pauses.

use super::{hop, pool::Connection};
use crate::serve::connection::{Lease, Receiving, Stall, Underway};
use axum::{BoxError, body::Bytes};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

/// The upstream's body, on its way to the client.
pub(super) struct Download {
    body: Incoming,
    stall: Stall,
    /// Free for another request once the body has ended.
    connection: Option<Connection>,
    _lease: Option<Lease>,
}

impl Download {
    pub(super) fn new(
        body: Incoming,
        connection: Connection,
        lease: Option<Lease>,
        timeout: Duration,
    ) -> Download {
        let mut download = Download {
            body,
            stall: Stall::new(timeout),
            connection: Some(connection),
            _lease: lease,
        };
        if download.body.is_end_stream() {
            download.end();
        }
        download
    }

    fn end(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.release();
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        let mut frame = ready!(self.stall.watch(cx, frame))?.transpose()?;
        if let Some(trailers) = frame.as_mut().and_then(Frame::trailers_mut) {
            trailers.remove(crate::serve::headers::TICKET);
        }
        if frame.as_ref().is_none_or(Frame::is_trailers) || self.body.is_end_stream() {
            self.end();
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Who is to blame if a request goes no further.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Upstream,
    Client,
}

/// The client's body, on its way to the upstream. The default is an empty one.
#[derive(Default)]
pub(super) struct Upload {
    body: ringlimit::http::Body<Receiving>,
    turn: Option<watch::Sender<Turn>>,
    /// On the connection to the upstream.
    pub(super) underway: Option<Underway>,
}

/// `None` where the client has nothing more to send.
pub(super) struct Progress(Option<watch::Receiver<Turn>>);

impl Upload {
    pub(super) fn new(body: ringlimit::http::Body<Receiving>) -> (Upload, Progress) {
        let channel = (!body.has_arrived()).then(|| watch::channel(Turn::Upstream));
        let (turn, progress) = channel.unzip();
        let underway = None;
        (
            Upload {
                body,
                turn,
                underway,
            },
            Progress(progress),
        )
    }
}

impl Progress {
    pub(super) fn turn(&self) -> Turn {
        self.0
            .as_ref()
            .map_or(Turn::Upstream, |turn| *turn.borrow())
    }

    /// Returns once the upload has not moved for this long, be it finished or not.
    pub(super) async fn stalled(&mut self, limit: Duration) {
        while let Some(turn) = &mut self.0 {
            match timeout(limit, turn.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => break,
                Err(_) => return,
            }
        }
        sleep(limit).await;
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        if self.underway.as_ref().is_some_and(Underway::must_pause) {
            return Poll::Pending;
        }
        let mut frame = Pin::new(&mut self.body).poll_frame(cx);
        let turn = match &mut frame {
            Poll::Pending | Poll::Ready(Some(Err(_))) => Turn::Client,
            Poll::Ready(None) => Turn::Upstream,
            Poll::Ready(Some(Ok(frame))) => {
                frame.trailers_mut().map(hop::remove_forgeries);
                Turn::Upstream
            }
        };
        // Waiting on is no progress.
        let moved = |last: &mut Turn| std::mem::replace(last, turn) != turn || frame.is_ready();
        if let Some(turn) = &self.turn {
            turn.send_if_modified(moved);
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
