//! Which bodies are searched for parameters.

use crate::{
    http::Refusal,
    wire::syntax::{parameter, split_from_right, strip_prefix_ignoring_case},
};
use http::{
    HeaderMap,
    header::{CONTENT_ENCODING, CONTENT_TYPE, TRANSFER_ENCODING},
};

/// The beginnings of the names of charsets in which ASCII letters are their own bytes.
const ASCII_CHARSETS: [&str; 15] = [
    "utf-8",
    "utf8",
    "us-ascii",
    "ascii",
    "iso-8859",
    "iso8859",
    "latin",
    "windows-",
    "cp125",
    "koi8",
    "shift_jis",
    "euc-",
    "gbk",
    "gb2312",
    "big5",
];

/// These put a length before each JSON message, so the body as a whole is no JSON.
const FRAMED: [&str; 4] = [
    "application/grpc+json",
    "application/grpc-web+json",
    "application/grpc-web-text+json",
    "application/connect+json",
];

pub(in crate::http) enum Format {
    Form,
    Json,
    Multipart { boundary: Vec<u8> },
}

#[derive(Clone, Copy)]
enum Media {
    Form,
    Json,
    Multipart,
}

impl Media {
    fn of(content_type: &[u8]) -> Option<Media> {
        let mut words = content_type
            .trim_ascii()
            .split(|byte| b"; \t".contains(byte));
        let name = words.next()?;
        let is = |text: &str| name.eq_ignore_ascii_case(text.as_bytes());
        let suffix = name.last_chunk::<5>();
        if is("application/x-www-form-urlencoded") {
            Some(Media::Form)
        } else if is("multipart/form-data") {
            Some(Media::Multipart)
        } else if FRAMED.iter().any(|framed| is(framed)) {
            None
        } else {
            let is_json = |end: &[u8; 5]| {
                end.eq_ignore_ascii_case(b"/json") || end.eq_ignore_ascii_case(b"+json")
            };
            suffix.is_some_and(is_json).then_some(Media::Json)
        }
    }
}

/// The first type that is searched, over all lines and their lists.
fn media(headers: &HeaderMap) -> Option<Media> {
    let lines = headers.get_all(CONTENT_TYPE).into_iter();
    lines
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
        .find_map(Media::of)
}

pub(in crate::http) fn may_search(headers: &HeaderMap) -> bool {
    media(headers).is_some()
}

pub(in crate::http) fn is_json(headers: &HeaderMap) -> bool {
    matches!(media(headers), Some(Media::Json))
}

impl Format {
    /// `None` for a body that streams through.
    pub(in crate::http) fn of(headers: &HeaderMap) -> Result<Option<Format>, Refusal> {
        let (Some(media), Some(first)) = (media(headers), headers.get(CONTENT_TYPE)) else {
            return Ok(None);
        };
        let content_type = first.as_bytes();
        let is_list = split_from_right(content_type, b',').count() > 1;
        if is_list
            || headers
                .get_all(CONTENT_TYPE)
                .iter()
                .any(|line| line != first)
        {
            return Err(Refusal::TWO_TYPES);
        }
        if is_encoded(headers) {
            return Err(Refusal::ENCODED_BODY);
        }
        check_charset(content_type)?;
        Ok(Some(match media {
            Media::Form => Format::Form,
            Media::Json => Format::Json,
            Media::Multipart => Format::Multipart {
                boundary: boundary(content_type).ok_or(Refusal::BAD_MULTIPART)?,
            },
        }))
    }
}

pub(in crate::http) fn is_encoded(headers: &HeaderMap) -> bool {
    let lines = [CONTENT_ENCODING, TRANSFER_ENCODING].map(|name| headers.get_all(name));
    let is_plain = |coding: &[u8]| {
        let plain = ["", "identity", "chunked"].map(str::as_bytes);
        (plain.iter()).any(|plain| coding.trim_ascii().eq_ignore_ascii_case(plain))
    };
    !(lines.iter().flatten())
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
        .all(is_plain)
}

/// A back end that honours UTF-16 or EBCDIC would find names where none show here.
pub(super) fn check_charset(content_type: &[u8]) -> Result<(), Refusal> {
    let shows_ascii = |charset: &[u8]| {
        (ASCII_CHARSETS.iter()).any(|start| strip_prefix_ignoring_case(charset, start).is_some())
    };
    parameter(content_type, "charset")
        .all(|charset| shows_ascii(&charset))
        .then_some(())
        .ok_or(Refusal::FOREIGN_CHARSET)
}

/// Some back ends take the first `boundary=` that they see, even inside another parameter.
fn boundary(content_type: &[u8]) -> Option<Vec<u8>> {
    let lower = content_type.to_ascii_lowercase();
    let is_assignment = |&at: &usize| {
        let rest = lower[at + "boundary".len()..].trim_ascii_start();
        rest.starts_with(b"=") || rest.starts_with(b"*")
    };
    let mentions = memchr::memmem::find_iter(&lower, "boundary").filter(is_assignment);
    let boundary = parameter(content_type, "boundary").next()?;
    (mentions.count() == 1 && !boundary.is_empty()).then(|| boundary.into_owned())
}
