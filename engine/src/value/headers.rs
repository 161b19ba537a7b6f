//! A decision as HTTP headers.

use super::{caption::Caption, name::Name, style::Styles, usage::Wait};
use crate::{Decision, HeaderStyle, Layer, Usage};
use std::fmt;

/// Every header that a decision can carry in the default style, for `Access-Control-Expose-Headers`.
///
/// [`Policy::header_names`](crate::Policy::header_names) has those of other styles and of named limits, and
/// `http::header_names` gives them all as the `http` crate's type.
pub const HEADER_NAMES: &[&str] = &NAMES;

pub(crate) const NAMES: [&str; 8] = [
    "X-RateLimit-Limit",
    "X-RateLimit-Remaining",
    "X-RateLimit-Reset",
    "X-RateLimit-Tier",
    "X-RateLimit-Source",
    "X-RateLimit-DeniedBy",
    RETRY_AFTER,
    "X-RateLimit-Plan",
];
const RETRY_AFTER: &str = "Retry-After";
const IETF_NAMES: [&str; 2] = ["RateLimit-Policy", "RateLimit"];
const SDK_NAMES: [&str; 2] = ["retry-after-ms", "x-should-retry"];

/// Past this wait, some SDKs retry far too soon and others sleep for hours.
const LONGEST_WORTH_A_RETRY: Wait = Wait::of_seconds(60);

impl Styles {
    /// But for those of named limits.
    pub(crate) fn header_names(self) -> impl Iterator<Item = &'static str> {
        let names = self.iter().flat_map(|style| match style {
            HeaderStyle::XRateLimit => &NAMES[..],
            HeaderStyle::Ietf => &IETF_NAMES,
            HeaderStyle::Sdk => &SDK_NAMES,
        });
        let retry_after = (!self.has(HeaderStyle::XRateLimit)).then_some(RETRY_AFTER);
        names.copied().chain(retry_after)
    }
}

/// The value of a header. It prints as it goes on the wire.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HeaderValue {
    /// A count, a tier or a number of seconds.
    Number(u64),
    /// The name of a source, a layer, a limit or a plan.
    Text(&'static str),
    /// A list in the style of the IETF.
    List(String),
}

impl fmt::Display for HeaderValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HeaderValue::Number(number) => number.fmt(f),
            HeaderValue::Text(text) => text.fmt(f),
            HeaderValue::List(list) => list.fmt(f),
        }
    }
}

/// One window in the lists of the IETF.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub(crate) caption: Caption,
    /// What it counts, unless that is requests.
    pub(crate) unit: Option<Name>,
    pub(crate) usage: Usage,
}

impl Member {
    /// In the order of [`IETF_NAMES`]. No name needs escaping.
    fn items(self) -> [String; 2] {
        let Member { caption, usage, .. } = self;
        let name = match (caption.name(), caption.layer()) {
            (Some(name), _) => name.as_str(),
            (None, Layer::Account) => "account",
            (None, layer) => layer.as_str(),
        };
        let (quota, remaining) = (usage.limit(), usage.remaining());
        let Some(window) = caption.seconds() else {
            return [
                format!("\"{name}\";q={quota};qu=\"concurrent-requests\""),
                format!("\"{name}\";r={remaining}"),
            ];
        };
        let unit = self.unit.map(|it| format!(";ringlimit-unit={it:?}"));
        [
            format!(
                "\"{name}\";q={quota};w={window}{}",
                unit.unwrap_or_default()
            ),
            format!("\"{name}\";r={remaining};t={}", usage.reset()),
        ]
    }
}

fn if_sent<Name>((name, value): (Name, Option<HeaderValue>)) -> Option<(Name, HeaderValue)> {
    Some((name, value?))
}

impl Decision {
    /// The names and values of the headers to send. Only the IETF's style allocates.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, HeaderValue)> + use<> {
        self.plain_headers()
            .chain(self.other_headers(self.member()))
    }

    pub(crate) fn plain_headers(
        &self,
    ) -> impl Iterator<Item = (&'static str, HeaderValue)> + use<> {
        NAMES
            .into_iter()
            .zip(self.header_values())
            .filter_map(if_sent)
    }

    /// In the order of [`NAMES`].
    #[inline]
    pub(crate) fn header_values(&self) -> [Option<HeaderValue>; 8] {
        use HeaderValue::{Number, Text};
        let shown = Some(self).filter(|it| it.styles().has(HeaderStyle::XRateLimit));
        [
            shown.and_then(Decision::limit).map(Number),
            shown.and_then(Decision::remaining).map(Number),
            shown.and_then(Decision::reset).map(Number),
            shown.and_then(Decision::tier).map(|it| Number(it.into())),
            shown.and_then(Decision::source).map(|it| Text(it.as_str())),
            shown.and_then(Decision::denied_by_name).map(Text),
            self.retry_after().map(Number),
            shown.and_then(Decision::plan).map(Text),
        ]
    }

    /// The window that is reported.
    pub(crate) fn member(&self) -> Option<Member> {
        Some(Member {
            caption: self.caption(),
            unit: None,
            usage: self.usage()?,
        })
    }

    /// Those of the styles other than `x-ratelimit`.
    pub(crate) fn other_headers<M: IntoIterator<Item = Member>>(
        &self,
        members: M,
    ) -> impl Iterator<Item = (&'static str, HeaderValue)> + use<M> {
        let members = (members.into_iter()).filter(|_| self.styles().has(HeaderStyle::Ietf));
        let items = Vec::from_iter(members.map(Member::items));
        let list = |at: usize| {
            let list = Vec::from_iter(items.iter().map(|it| &*it[at])).join(", ");
            (
                IETF_NAMES[at],
                (!list.is_empty()).then_some(HeaderValue::List(list)),
            )
        };
        let tells_sdks = self.styles().has(HeaderStyle::Sdk) && self.denied_by().is_some();
        let wait = if tells_sdks { self.wait() } else { Wait::NONE };
        let millis = wait.finite().map(|_| wait.0.div_ceil(1_000_000));
        let give_up = (wait > LONGEST_WORTH_A_RETRY).then_some("false");
        let all = [
            list(0),
            list(1),
            (SDK_NAMES[0], millis.map(HeaderValue::Number)),
            (SDK_NAMES[1], give_up.map(HeaderValue::Text)),
        ];
        all.into_iter().filter_map(if_sent)
    }
}
