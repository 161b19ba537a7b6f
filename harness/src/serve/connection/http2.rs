//! A client's connection that speaks HTTP/2.

use super::{
    Activity, App, Capacity, MAX_HEADER_LIST, STREAM_SEND_BUFFER, STREAM_WINDOW, Socket,
    activity::Sending,
    converse::{Conversation, Next},
    streams::{Answer, Streams, Verdict},
    watch::Watch,
    weight,
};
use crate::serve::answer::Failure;
use axum::{
    body::{Body, Bytes},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use http::Request;
use hyper::{body::Incoming, rt::Executor, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{convert::Infallible, future::poll_fn, iter, sync::Arc, task::Poll};
use tokio::{net::TcpStream, sync::mpsc, time::Instant};

/// Hands each stream's work to its connection's task. Tasks of their own would keep all of the
/// connection's memory for a while after it has closed, with no lease.
#[derive(Clone)]
struct InConnection(mpsc::UnboundedSender<BoxFuture<'static, ()>>);

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for InConnection {
    fn execute(&self, work: F) {
        // It fails only once the connection has closed.
        let _ = self.0.send(Box::pin(work));
    }
}

impl<A: App> Conversation<A> {
    pub(super) async fn speak_http2(&self, mut stream: TcpStream, unread: Bytes) -> Next {
        let Capacity {
            memory, timeout, ..
        } = *self.capacity;
        let Some(_lease) = memory.wait_for(weight::HTTP2).await else {
            self.capacity.count_shed("--max-memory");
            return Next::End;
        };
        let activity = Activity::new(false);
        let streams = Streams::new(self.capacity, activity.clone());
        let socket = Socket::to_client(&mut stream, unread, activity.clone(), memory, timeout);
        let ((begin, mut begun), mut running) =
            (mpsc::unbounded_channel(), FuturesUnordered::new());
        let mut connection = Box::pin(
            http2::Builder::new(InConnection(begin))
                .timer(TokioTimer::new())
                .keep_alive_interval(timeout)
                .keep_alive_timeout(timeout)
                .max_header_list_size(MAX_HEADER_LIST)
                .initial_stream_window_size(STREAM_WINDOW)
                .max_send_buf_size(STREAM_SEND_BUFFER)
                .serve_connection(
                    TokioIo::new(socket),
                    service_fn(|request| self.answer_stream(&activity, &streams, request)),
                ),
        );
        let mut watch = Watch::new(self.capacity, &activity);
        let mut deadline = Instant::now() + timeout;
        loop {
            let has_ended = poll_fn(|cx| {
                if connection.as_mut().poll(cx).is_ready() || streams.is_overrun() {
                    return Poll::Ready(true);
                }
                streams.release_written();
                // Here, an answer that is unwritten waits for the client alone.
                if watch.ticks.poll_tick(cx).is_ready() {
                    return Poll::Ready(false);
                }
                running.extend(iter::from_fn(|| begun.try_recv().ok()));
                while let Poll::Ready(Some(())) = running.poll_next_unpin(cx) {}
                Poll::Pending
            });
            match has_ended.await {
                true if streams.is_overrun() => return Next::End,
                true => break,
                false if watch.must_close() => return Next::End,
                false => {}
            }
            if activity.was_used.set(false) {
                deadline = Instant::now() + timeout;
            }
            if Instant::now() >= deadline || self.is_stopping() {
                connection.as_mut().graceful_shutdown();
            }
        }
        drop(connection);
        Next::Drain(stream)
    }

    fn answer_stream(
        &self,
        activity: &Arc<Activity>,
        streams: &Streams,
        request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<Answer<Sending<Body>>>, Infallible>> + Send + use<A>
    {
        let (mut held, verdict) = streams.open(&request);
        let (mut head, body) = request.into_parts();
        let (body, unanswered) = activity.begin(body);
        head.extensions.insert(self.peer);
        // A refused request is dropped here, since its lease does not cover it.
        let request = match verdict {
            Verdict::Serve => Ok((Request::from_parts(head, body), None)),
            Verdict::Wait(kib) => Ok((Request::from_parts(head, body), Some(kib))),
            Verdict::Refuse(failure) => Err(failure),
        };
        let (app, capacity, streams) = (self.app, self.capacity, streams.clone());
        async move {
            let served = async {
                let (request, lacking) = request?;
                if let Some(kib) = lacking {
                    held.lease = Some(Box::pin(capacity.wait_for(kib)).await?);
                }
                Ok::<_, Failure>(app.answer(request).await)
            };
            let response = served.await.unwrap_or_else(Failure::into_response);
            Ok(response.map(|body| streams.answer(held, unanswered.answer(body, None))))
        }
    }
}
