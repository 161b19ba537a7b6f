//! The text of nginx's `log_format`, and how it cuts a line into the values of its variables.

use super::line::quotes;
use crate::replay::input::client::address;
use memchr::memmem::Finder;
use std::str::FromStr;

const MAX_VARIABLES: usize = 200;
const SCHEMES: [&str; 2] = ["Bearer ", "Basic "];

/// Fixed text and variables in turn.
#[derive(Clone, Debug)]
pub struct Layout {
    start: String,
    variables: Vec<Variable>,
}

#[derive(Clone, Debug)]
struct Variable {
    name: String,
    shape: Shape,
    /// The fixed text up to the next variable.
    until: Finder<'static>,
}

/// What a value looks like. It tells where a value with spaces or colons in it ends, and shows up
/// a line in another layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Address,
    /// A scheme, a space and a token.
    Credentials,
    /// `a, b`, and for an upstream's variables `a : b` too.
    List,
    LocalTime,
    IsoTime,
    Number,
    RequestLine,
    Word,
    Text,
}

impl Shape {
    fn of(name: &str) -> Shape {
        match name {
            "remote_addr" => Shape::Address,
            "http_authorization" => Shape::Credentials,
            "http_x_forwarded_for" | "proxy_add_x_forwarded_for" => Shape::List,
            "time_local" => Shape::LocalTime,
            "time_iso8601" => Shape::IsoTime,
            "msec" | "status" | "remote_port" | "request_time" | "request_length"
            | "bytes_sent" | "body_bytes_sent" => Shape::Number,
            "request" => Shape::RequestLine,
            "s3_key" => Shape::Word,
            _ if name.starts_with("upstream_") => Shape::List,
            _ => Shape::Text,
        }
    }

    fn fits(self, value: &str) -> bool {
        match self {
            Shape::Address => matches!(value, "-" | "unix" | "unix:") || address(value).is_some(),
            Shape::Number => value
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b"+-.".contains(&byte)),
            Shape::Word => !value.contains(' '),
            _ => true,
        }
    }

    /// How much of the text belongs to the value even if `until` is found in it.
    fn least_length(self, text: &str, until: &[u8]) -> usize {
        let bytes = text.as_bytes();
        match self {
            _ if until.starts_with(b"\"") => 0,
            Shape::Address if until.starts_with(b":") => {
                let end = bytes
                    .iter()
                    .position(|it| matches!(it, b' ' | b'\t' | b'"'));
                let word = &bytes[..end.unwrap_or(bytes.len())];
                word.iter().rposition(|&it| it == b':').unwrap_or(0)
            }
            Shape::Credentials => {
                let scheme = text.split_inclusive(' ').next().unwrap_or_default();
                let is_known = |known: &&str| known.eq_ignore_ascii_case(scheme);
                SCHEMES.into_iter().find(is_known).map_or(0, str::len)
            }
            Shape::List => list_length(bytes, until),
            Shape::LocalTime if matches!(bytes.get(20..22), Some(b" +" | b" -")) => 26,
            Shape::LocalTime => 20,
            Shape::IsoTime => 19,
            Shape::RequestLine if !text.starts_with('-') => {
                text.find(" HTTP/").map_or(0, |at| at + 6)
            }
            _ => 0,
        }
    }
}

/// Up to a list's last item, or to the comma before that if the layout puts another value there.
fn list_length(text: &[u8], until: &[u8]) -> usize {
    let (mut at, mut length) = (0, 0);
    while let Some(rest) = text.get(at..) {
        at += match rest {
            [b',', b' ', ..] => {
                length = if until.starts_with(b", ") { at } else { at + 2 };
                2
            }
            [b' ', b':', b' ', ..] => {
                length = at + 3;
                3
            }
            [b',', ..] if until.starts_with(b",") => break,
            [] | [b' ' | b'\t' | b'"' | b'|', ..] => break,
            _ => 1,
        };
    }
    length
}

impl Layout {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|variable| variable.name.as_str())
    }

    /// Gives the values of the first `count` variables, and then of as many as fit, up to `most`.
    /// The line may end within the last of either, and what follows that one is not looked at.
    pub(super) fn split<'a>(
        &self,
        line: &'a str,
        count: usize,
        most: usize,
    ) -> Option<Vec<&'a str>> {
        let mut rest = line.strip_prefix(&self.start)?;
        let mut values = Vec::with_capacity(most);
        for (at, variable) in self.variables[..most].iter().enumerate() {
            let cut = || {
                let (end, after) = match variable.end_in(rest) {
                    Some(end) => (end, end + variable.until.needle().len()),
                    None if at + 1 >= count => (variable.last_end_in(rest), rest.len()),
                    None => return None,
                };
                let value = rest.get(..end).filter(|value| variable.shape.fits(value))?;
                Some((value, rest.get(after..)?))
            };
            let Some((value, after)) = cut().filter(|_| at < count || !rest.is_empty()) else {
                break;
            };
            values.push(value);
            rest = after;
        }
        (values.len() >= count).then_some(values)
    }

    /// The same layout, for lines that have been through [`without_padding`].
    pub(super) fn without_padding(&self) -> Layout {
        let variable = |variable: &Variable| {
            let until = String::from_utf8_lossy(variable.until.needle());
            Variable::new(variable.name.clone(), &without_padding(&until))
        };
        Layout {
            start: without_padding(&self.start),
            variables: self.variables.iter().map(variable).collect(),
        }
    }
}

/// Makes each run of spaces one space, and drops those inside brackets, beside bars and tabs, and
/// after `=`.
pub(super) fn without_padding(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for letter in text.chars() {
        if matches!(letter, ']' | '|' | '\t') && plain.ends_with(' ') {
            plain.pop();
        }
        if letter != ' ' || !plain.ends_with([' ', '[', '|', '\t', '=']) {
            plain.push(letter);
        }
    }
    plain
}

impl Variable {
    fn new(name: String, until: &str) -> Variable {
        Variable {
            shape: Shape::of(&name),
            name,
            until: Finder::new(until).into_owned(),
        }
    }

    fn end_in(&self, text: &str) -> Option<usize> {
        let until = self.until.needle();
        let from = self.shape.least_length(text, until);
        match until {
            [] => None,
            [b'"', ..] => quotes(text).find(|&at| text.as_bytes()[at..].starts_with(until)),
            // Most values are short, and a search costs more to start than to finish.
            &[byte] => Some(
                from + text
                    .as_bytes()
                    .get(from..)?
                    .iter()
                    .position(|&it| it == byte)?,
            ),
            _ => Some(from + self.until.find(text.as_bytes().get(from..)?)?),
        }
    }

    /// Where it ends if the layout's next text does not follow.
    fn last_end_in(&self, text: &str) -> usize {
        let from = self.shape.least_length(text, b" ");
        let word_end = || Some(from + text.get(from..)?.find([' ', '\t'])?);
        let end = match (self.shape, self.until.needle()) {
            (_, [b'"', ..]) => quotes(text).next(),
            (Shape::Text, _) => None,
            _ => word_end(),
        };
        end.unwrap_or(text.len())
    }
}

impl FromStr for Layout {
    type Err = String;

    fn from_str(text: &str) -> Result<Layout, String> {
        let text = without_directive(text)
            .replace("\\t", "\t")
            .replace("\\\"", "\"");
        // Together these are the target, and a host before it is passed over as in a URL.
        let text = ["$uri$is_args$args", "$uri$is_args$query_string"]
            .iter()
            .fold(text, |text, parts| text.replace(parts, "$request_uri"));
        let mut pieces = text.trim_ascii().split('$');
        let start = pieces.next().unwrap_or_default().into();
        let mut variables: Vec<Variable> = Vec::new();
        for piece in pieces {
            let in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
            let braced = piece
                .strip_prefix('{')
                .and_then(|piece| piece.split_once('}'));
            let (name, until) = braced.unwrap_or_else(|| {
                piece.split_at(piece.find(|it| !in_name(it)).unwrap_or(piece.len()))
            });
            if name.is_empty() {
                return Err("a $ must be followed by a variable's name".into());
            }
            let mut name = name.to_ascii_lowercase();
            if let Some(joined) = variables.pop_if(|earlier| earlier.until.needle().is_empty()) {
                let is_plain = |name: &str| matches!(Shape::of(name), Shape::Text | Shape::Number);
                if !is_plain(&joined.name)
                    || !is_plain(&name)
                    || joined.name.starts_with("request_")
                {
                    return Err(format!("nothing sets ${} apart from ${name}", joined.name));
                }
                if name != "request_uri" {
                    name = format!("{}${name}", joined.name);
                }
            }
            variables.push(Variable::new(name, until));
        }
        match variables.len() {
            0 => Err(
                "it has no variable such as $remote_addr; in a shell, put it in single quotes"
                    .into(),
            ),
            1..=MAX_VARIABLES => Ok(Layout { start, variables }),
            _ => Err(format!("it has more than {MAX_VARIABLES} variables")),
        }
    }
}

/// The text of a whole directive, which nginx.conf gives as several strings in single quotes.
fn without_directive(text: &str) -> String {
    let text = text.trim_ascii();
    let is_quoted = text.starts_with('\'') && text.trim_end_matches(';').ends_with('\'');
    match is_quoted || text.starts_with("log_format") {
        true => text.split('\'').skip(1).step_by(2).collect(),
        false => text.into(),
    }
}
