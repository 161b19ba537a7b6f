//! The messages of `envoy.service.ratelimit.v3`, with the fields that ringlimit uses.
//!
//! Text is held as bytes. Envoy copies a client's header into a descriptor whether or not it is
//! UTF-8, and a call that could not be decoded would let that client's request pass.

use prost::{Message, bytes::Bytes};

pub const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";

/// The values of `Code`.
pub const OK: i32 = 1;
pub const OVER_LIMIT: i32 = 2;

#[derive(Clone, PartialEq, Message)]
pub struct RateLimitRequest {
    #[prost(bytes = "bytes", tag = 1)]
    pub domain: Bytes,
    #[prost(message, repeated, tag = 2)]
    pub descriptors: Vec<Descriptor>,
    #[prost(uint32, tag = 3)]
    pub hits_addend: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Descriptor {
    #[prost(message, repeated, tag = 1)]
    pub entries: Vec<Pair>,
    /// A limit that the caller brings. Only its presence is read.
    #[prost(message, optional, tag = 2)]
    pub limit: Option<()>,
    #[prost(message, optional, tag = 3)]
    pub hits_addend: Option<u64>,
    #[prost(bool, tag = 4)]
    pub is_negative_hits: bool,
}

/// A descriptor's entry, or a header.
#[derive(Clone, PartialEq, Message)]
pub struct Pair {
    #[prost(bytes = "bytes", tag = 1)]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct RateLimitResponse {
    #[prost(int32, tag = 1)]
    pub overall_code: i32,
    #[prost(message, repeated, tag = 2)]
    pub statuses: Vec<DescriptorStatus>,
    #[prost(message, repeated, tag = 3)]
    pub response_headers_to_add: Vec<Pair>,
    #[prost(message, repeated, tag = 4)]
    pub request_headers_to_add: Vec<Pair>,
    #[prost(bytes = "bytes", tag = 5)]
    pub raw_body: Bytes,
    #[prost(message, optional, tag = 6)]
    pub dynamic_metadata: Option<Struct>,
}

impl RateLimitResponse {
    /// Adds one of `response_headers_to_add` to an encoded response. A [`Pair`] would take two
    /// allocations for each header of each answer.
    pub fn append_header(encoded: &mut Vec<u8>, key: &[u8], value: &[u8]) {
        let field = |tag: u8, length: usize, out: &mut Vec<u8>| {
            const LENGTH_DELIMITED: u8 = 2;
            out.push(tag << 3 | LENGTH_DELIMITED);
            prost::encode_length_delimiter(length, out).expect("a vector grows");
        };
        let size = |text: &[u8]| 1 + prost::length_delimiter_len(text.len()) + text.len();
        field(3, size(key) + size(value), encoded);
        for (tag, text) in [(1, key), (2, value)] {
            field(tag, text.len(), encoded);
            encoded.extend_from_slice(text);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct DescriptorStatus {
    #[prost(int32, tag = 1)]
    pub code: i32,
    #[prost(message, optional, tag = 2)]
    pub current_limit: Option<RateLimit>,
    #[prost(uint32, tag = 3)]
    pub limit_remaining: u32,
    #[prost(message, optional, tag = 4)]
    pub duration_until_reset: Option<Seconds>,
}

/// It has no unit, since Envoy's units cannot say a period such as 15 minutes.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct RateLimit {
    #[prost(uint32, tag = 1)]
    pub requests_per_unit: u32,
}

/// A `google.protobuf.Duration`. Envoy cuts fractions off, so none is sent.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Seconds {
    #[prost(uint64, tag = 1)]
    pub seconds: u64,
}

/// A `google.protobuf.Struct` whose values are text.
#[derive(Clone, PartialEq, Message)]
pub struct Struct {
    #[prost(message, repeated, tag = 1)]
    pub fields: Vec<Field>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Field {
    #[prost(bytes = "bytes", tag = 1)]
    pub key: Bytes,
    #[prost(message, required, tag = 2)]
    pub value: Text,
}

#[derive(Clone, PartialEq, Message)]
pub struct Text {
    #[prost(bytes = "bytes", tag = 3)]
    pub string_value: Bytes,
}
