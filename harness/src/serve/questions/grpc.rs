//! gRPC's framing, for methods that take one message. The connection, with its limits on memory,
//! is the server's own.

use super::Questions;
use crate::serve::{answer::Failure, connection::Receiving};
use axum::{
    body::{Body, Bytes},
    response::Response,
};
use futures_util::{Stream, StreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::StreamBody;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use prost::Message;
use std::{convert::Infallible, future::ready};

use super::body::Whole;

/// Envoy takes a head of 60 KiB, and may put a part of it in several descriptors.
const MAX_MESSAGE: usize = 256 << 10;
/// Whether the message is compressed, and its length.
const PREFIX_BYTES: usize = 5;
const USUAL_REPLY: usize = 768;
const STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// A call that has failed.
pub(super) struct Status {
    code: u16,
    message: String,
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Status {
        let code = match failure.status {
            StatusCode::BAD_REQUEST => 3,       // INVALID_ARGUMENT
            StatusCode::REQUEST_TIMEOUT => 4,   // DEADLINE_EXCEEDED
            StatusCode::NOT_FOUND => 5,         // NOT_FOUND
            StatusCode::CONFLICT => 6,          // ALREADY_EXISTS
            StatusCode::FORBIDDEN => 7,         // PERMISSION_DENIED
            StatusCode::PAYLOAD_TOO_LARGE => 8, // RESOURCE_EXHAUSTED
            StatusCode::NOT_IMPLEMENTED => 12,  // UNIMPLEMENTED
            _ => 14,                            // UNAVAILABLE
        };
        let message = failure.message;
        Status { code, message }
    }
}

impl Questions {
    pub(super) fn unimplemented(&self, message: impl ToString) -> Status {
        let failure = Failure::new(StatusCode::NOT_IMPLEMENTED, message);
        self.askers.mistake(failure).into()
    }

    /// The message, and the body whose lease covers it.
    pub(super) async fn read_message<M: Message + Default>(
        &self,
        body: Receiving,
    ) -> Result<(M, Whole), Status> {
        let body = self.read(body, PREFIX_BYTES + MAX_MESSAGE).await?;
        let decoded = match body.bytes.split_first_chunk::<PREFIX_BYTES>() {
            Some(([0, length @ ..], rest))
                if u32::from_be_bytes(*length) as usize == rest.len() =>
            {
                M::decode(body.bytes.slice(PREFIX_BYTES..)).map_err(anyhow::Error::from)
            }
            Some(([1, ..], _)) => return Err(self.unimplemented("send no compressed messages")),
            _ => Err(anyhow::anyhow!("the body is not one gRPC message")),
        };
        Ok((decoded.map_err(|error| self.malformed(error))?, body))
    }
}

/// `message` is [`framed`].
pub(super) fn reply(message: Bytes) -> Response {
    reply_with_each(stream::once(ready(message)))
}

pub(super) fn framed(message: &impl Message) -> Bytes {
    framed_with(message, |_| {})
}

/// `append` may add encoded fields to the message.
pub(super) fn framed_with(message: &impl Message, append: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut bytes = Vec::with_capacity(USUAL_REPLY);
    bytes.extend([0; PREFIX_BYTES]);
    message.encode_raw(&mut bytes);
    append(&mut bytes);
    let length = (bytes.len() - PREFIX_BYTES) as u32;
    bytes[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
    bytes.into()
}

/// Each item is a [`framed`] message.
pub(super) fn reply_with_each(messages: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let trailers = HeaderMap::from_iter([(STATUS, HeaderValue::from_static("0"))]);
    let frames = (messages.map(Frame::data)).chain(stream::iter([Frame::trailers(trailers)]));
    respond(Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>))))
}

pub(super) fn fail(status: Status) -> Response {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let message = utf8_percent_encode(&status.message, ESCAPED).to_string();
    let mut response = respond(Body::empty());
    let headers = response.headers_mut();
    headers.insert(STATUS, status.code.into());
    headers.insert("grpc-message", message.try_into().expect("visible ASCII"));
    response
}

fn respond(body: Body) -> Response {
    let mut response = Response::new(body);
    let content_type = HeaderValue::from_static("application/grpc");
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}
