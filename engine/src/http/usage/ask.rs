//! Changes a request so that its answer tells its usage.

use crate::{
    http::{
        Body,
        params::{for_each_member, is_json},
    },
    policy::Metering,
};
use http::{
    HeaderValue,
    header::{ACCEPT_ENCODING, CONTENT_LENGTH},
    request::Parts,
};
use std::ops::Range;

/// Whether [`ask`] needs this request's body in memory. The others tell without being asked.
pub(in crate::http) fn may_change_body(metering: &Metering, head: &Parts) -> bool {
    metering.reads_openai()
        && is_json(&head.headers)
        && !["embeddings", "responses"].contains(&endpoint(head))
}

/// Tells whether it has asked for an event that the client did not.
pub(in crate::http) fn ask<B>(metering: &Metering, head: &mut Parts, body: &mut Body<B>) -> bool {
    (head.headers).insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let whole = body.whole().filter(|_| may_change_body(metering, head));
    let Some(request) = whole.and_then(|bytes| str::from_utf8(bytes).ok()) else {
        return false;
    };
    let Some((place, text)) = edit(request, endpoint(head) == "completions") else {
        return false;
    };
    if let Some(length) = head.headers.get_mut(CONTENT_LENGTH) {
        *length = (request.len() - place.len() + text.len()).into();
    }
    body.splice(place, text);
    true
}

fn endpoint(head: &Parts) -> &str {
    let mut segments = head.uri.path().rsplit('/');
    segments.find(|it| !it.is_empty()).unwrap_or_default()
}

/// What to replace, and with what, so that a chat or a completion that streams has
/// `stream_options.include_usage`. Every other byte stays. Of two members the last counts.
fn edit(request: &str, is_completion: bool) -> Option<(Range<usize>, &'static str)> {
    let place_of = |part: &str| {
        let start = part.as_ptr().addr() - request.as_ptr().addr();
        start..start + part.len()
    };
    let after_brace = |object: &str| place_of(object).start + 1..place_of(object).start + 1;

    let object = request.trim_start_matches('\u{feff}').trim_ascii();
    let (mut streams, mut takes_options, mut options) = (false, is_completion, None);
    let read = for_each_member(object, |name, value| match name {
        "stream" => streams = !matches!(value, "false" | "null" | "0" | "\"false\""),
        "messages" => takes_options = true,
        "stream_options" => options = Some(value),
        _ => {}
    });
    read.ok().filter(|()| streams && takes_options)?;
    let options = match options {
        None => {
            return Some((
                after_brace(object),
                r#""stream_options":{"include_usage":true},"#,
            ));
        }
        Some(null @ "null") => return Some((place_of(null), r#"{"include_usage":true}"#)),
        Some(options) => options,
    };
    let (mut asked, mut is_empty) = (None, true);
    let read = for_each_member(options, |name, value| {
        is_empty = false;
        asked = (name == "include_usage").then_some(value).or(asked);
    });
    read.ok()?;
    match asked {
        Some("true") => None,
        Some(other) => Some((place_of(other), "true")),
        None if is_empty => Some((after_brace(options), r#""include_usage":true"#)),
        None => Some((after_brace(options), r#""include_usage":true,"#)),
    }
}
