//! Keeps keys out of the log, where a path or an attribute holds one.

use http::{
    HeaderName,
    header::{AUTHORIZATION, COOKIE},
    request::Parts,
};
use ringlimit::{Params, store::KeyId};
use std::borrow::Cow;

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
/// A shorter secret is part of too many innocent words.
const SHORTEST_PART: usize = 8;
/// A body can make a value a megabyte long.
const LONGEST_VALUE: usize = 256;

/// Everything in one request that may be a key, whether or not the decision came to read it.
pub(super) struct Secrets<'a>(Vec<Cow<'a, str>>);

/// Where a request may hold a key, beside the usual headers.
pub(super) struct KeyPlaces {
    pub(super) header: Option<HeaderName>,
    pub(super) in_query: bool,
}

impl<'a> Secrets<'a> {
    pub(super) fn of(head: &'a Parts, key: Option<&'a str>, places: &KeyPlaces) -> Secrets<'a> {
        let mut secrets = Vec::from_iter(key.map(Cow::from));
        let usual = [AUTHORIZATION, API_KEY, COOKIE];
        let names = usual.iter().chain(&places.header);
        for line in names.flat_map(|name| head.headers.get_all(name)) {
            if let Some((_, token)) = line.to_str().ok().and_then(|line| line.split_once(' ')) {
                secrets.push(token.trim_ascii().into());
            }
            secrets.push(String::from_utf8_lossy(line.as_bytes()));
        }
        let query = head.uri.query().filter(|_| places.in_query);
        secrets.extend(query.and_then(|query| Params::value_in(query, "key")));
        Secrets(secrets)
    }

    /// An action or an attribute, or a hash that a replay counts the same way.
    pub(super) fn hide_in_value(&self, value: String) -> String {
        let is_secret = self.0.iter().any(|secret| secret.trim_ascii() == value);
        if is_secret || value.len() > LONGEST_VALUE || self.are_part_of(&value) {
            return hash(&value);
        }
        value
    }

    pub(super) fn hide_in_path<'p>(&self, path: &'p str) -> Cow<'p, str> {
        let hide = |path: Cow<'p, str>, secret: &str| match path.contains(secret) {
            true => path.replace(secret, &hash(secret)).into(),
            false => path,
        };
        self.long_ones().fold(path.into(), hide)
    }

    fn are_part_of(&self, text: &str) -> bool {
        self.long_ones().any(|secret| text.contains(secret))
    }

    fn long_ones(&self) -> impl Iterator<Item = &str> {
        let all = self.0.iter().map(|secret| &**secret);
        all.filter(|secret| secret.len() >= SHORTEST_PART)
    }
}

/// Two texts that differ only in letter case have hashes that do too. So a replay counts the
/// hashes as it would the texts, under a limit that ignores case and under one that does not.
fn hash(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let hash = KeyId::of(&lower).to_string();
    if lower == text {
        return hash;
    }
    let pattern = KeyId::of(text).to_string();
    let spell = |(digit, pattern): (char, u8)| match pattern < b'8' {
        true => digit.to_ascii_uppercase(),
        false => digit,
    };
    hash.chars().zip(pattern.bytes()).map(spell).collect()
}
