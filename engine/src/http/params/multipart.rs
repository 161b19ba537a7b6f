//! The parameters of a `multipart/form-data` body.
//!
//! A strict parser would miss parts that lenient back ends read: those with bare line feeds,
//! with two names, or after the closing delimiter. So this reads them all.

use super::{Field, Params, format::check_charset};
use crate::{http::Refusal, wire::syntax::parameter};
use memchr::memmem;
use percent_encoding::percent_decode;

const MAX_PART_HEADERS: usize = 16;

pub(super) fn read(body: &[u8], boundary: &[u8], params: &mut Params<'_>) -> Result<(), Refusal> {
    let delimiter = [b"\n--", boundary].concat();
    // Only the first delimiter can lack a line feed before it.
    let first = memmem::find(body, &delimiter[1..]).ok_or(Refusal::BAD_MULTIPART)?;
    let parts = &body[first + delimiter.len() - 1..];
    let mut start = 0;
    for end in memmem::find_iter(parts, &delimiter) {
        let part = &parts[start..end];
        if !part.starts_with(b"--") {
            read_part(part.strip_suffix(b"\r").unwrap_or(part), params)?;
        }
        start = end + delimiter.len();
    }
    let is_closed = parts[start..].starts_with(b"--");
    is_closed.then_some(()).ok_or(Refusal::BAD_MULTIPART)
}

/// `part` begins with the rest of its delimiter's line.
fn read_part(part: &[u8], params: &mut Params<'_>) -> Result<(), Refusal> {
    let line_end = memchr::memchr(b'\n', part).filter(|&at| part[..at].trim_ascii().is_empty());
    let part = &part[line_end.ok_or(Refusal::BAD_MULTIPART)? + 1..];
    let mut headers = [httparse::EMPTY_HEADER; MAX_PART_HEADERS];
    let (content, headers) = match httparse::parse_headers(part, &mut headers) {
        Ok(httparse::Status::Complete((length, headers))) => (&part[length..], headers),
        // Headers with no empty line after them have no content to hide anything in.
        Ok(httparse::Status::Partial) => return Ok(()),
        Err(_) => return Err(Refusal::BAD_MULTIPART),
    };
    let values = |name: &'static str| {
        let named = headers.iter();
        named.filter_map(move |header| {
            header
                .name
                .eq_ignore_ascii_case(name)
                .then_some(header.value)
        })
    };
    let mut fields = Vec::new();
    for disposition in values("content-disposition") {
        add_fields(disposition, params, &mut fields);
    }
    for field in fields {
        values("content-type").try_for_each(check_charset)?;
        if !values("content-transfer-encoding").all(is_plain) {
            return Err(Refusal::ENCODED_BODY);
        }
        params.offer(field, &String::from_utf8_lossy(content))?;
    }
    Ok(())
}

/// Adds what a part with this `Content-Disposition` gives.
fn add_fields(disposition: &[u8], params: &Params<'_>, fields: &mut Vec<Field>) {
    // An uploaded file may well be called `key`.
    let is_file = parameter(disposition, "filename").any(|name| !name.is_empty());
    let mut add = |name: &[u8]| {
        let name = percent_decode(name).decode_utf8_lossy();
        for field in params.fields(name.trim_matches(['"', '\''])) {
            if !(fields.contains(&field) || is_file && field == Field::Key) {
                fields.push(field);
            }
        }
    };
    // A quote that is left open must not hide a name, so each piece is also read alone.
    for text in disposition.split(|&byte| byte == b';').chain([disposition]) {
        parameter(text, "name").for_each(|name| add(&name));
        // RFC 8187 spells a name as `charset'language'percent-encoded`.
        for extended in parameter(text, "name*") {
            extended
                .rsplit(|&byte| byte == b'\'')
                .take(1)
                .for_each(&mut add);
        }
    }
}

fn is_plain(encoding: &[u8]) -> bool {
    let plain = ["7bit", "8bit", "binary"].map(str::as_bytes);
    (plain.iter()).any(|plain| encoding.trim_ascii().eq_ignore_ascii_case(plain))
}
