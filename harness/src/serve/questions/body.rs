//! A question's body, within the server's limits of size, time and memory.

use super::Questions;
use crate::serve::{
    answer::Failure,
    connection::{Lease, Receiving},
};
use axum::body::Bytes;
use http::StatusCode;
use http_body::Body as _;
use http_body_util::BodyExt;
use tokio::time::timeout;

/// A body up to this size is within its request's own lease.
const SMALL: usize = 2 << 10;
/// What a larger one can take for each of its bytes, once it has been parsed.
const GROWTH: usize = 8;

#[derive(Default)]
pub(super) struct Whole {
    pub(super) bytes: Bytes,
    _leases: Vec<Lease>,
}

impl Questions {
    pub(super) async fn read(&self, body: Receiving, most: usize) -> Result<Whole, Failure> {
        let read = timeout(self.timeout, self.collect(body, most)).await;
        read.unwrap_or_else(|_| Err(Failure::slow_body()))
    }

    async fn collect(&self, mut body: Receiving, most: usize) -> Result<Whole, Failure> {
        let too_large = || {
            let message = format!("the body has more than {most} bytes");
            (self.askers).mistake(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message))
        };
        if body.size_hint().lower() > most as u64 {
            return Err(too_large());
        }
        let (mut bytes, mut leases, mut covered) = (Bytes::new(), Vec::new(), SMALL);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Failure::bad_request("the body was cut short"))?;
            let part = frame.into_data().unwrap_or_default();
            let length = bytes.len() + part.len();
            if length > most {
                return Err(too_large());
            }
            if length > covered {
                let more = length.next_power_of_two() - covered;
                let lease = self.capacity.memory.take(((more * GROWTH) >> 10) as u32);
                leases.push(lease.ok_or_else(|| self.capacity.overloaded())?);
                covered += more;
            }
            // Most bodies come in one part, which needs no copy.
            bytes = match bytes.is_empty() {
                true => part,
                false => {
                    let mut joined = Vec::from(bytes);
                    joined.extend_from_slice(&part);
                    joined.into()
                }
            };
            if body.is_end_stream() {
                break;
            }
        }
        Ok(Whole {
            bytes,
            _leases: leases,
        })
    }
}
