//! Cuts a query or a form into names and values.

use std::borrow::Cow;

/// The bytes that end a name or a value, or need decoding.
const IS_MARK: [bool; 256] = {
    let (mut marks, mut byte) = ([false; 256], 0);
    while byte < marks.len() {
        marks[byte] = matches!(byte as u8, b'&' | b';' | b'=' | b'%' | b'+');
        byte += 1;
    }
    marks
};

pub(super) struct Pair<'a> {
    pub(super) name: Cow<'a, str>,
    /// Up to a `;`.
    pub(super) value: Cow<'a, str>,
    /// The form from this pair on, if it began at an `&` and ends at a `;`.
    longer: Option<&'a [u8]>,
}

impl<'a> Pair<'a> {
    /// The value up to the next `&`, since a key may itself hold a `;`.
    #[inline]
    pub(super) fn whole_value(&self) -> Cow<'a, str> {
        let whole = (self.longer).and_then(|form| form_urlencoded::parse(form).next());
        whole.map_or_else(|| self.value.clone(), |(_, value)| value)
    }
}

/// Gives `visit` each pair. Some back ends also end one at `;`.
///
/// Most pairs have nothing to decode. One pass finds that out, and where to cut them. They are
/// then borrowed from `text`, which is the form if that is UTF-8, and else empty.
#[inline(always)]
pub(super) fn for_each_pair<'a>(form: &'a [u8], text: &'a str, mut visit: impl FnMut(&Pair<'a>)) {
    let (mut start, mut follows_ampersand) = (0, true);
    while start < form.len() {
        let (mut end, mut equals, mut is_plain) = (start, None, true);
        while let Some(byte) = form.get(end) {
            match byte {
                _ if !IS_MARK[usize::from(*byte)] => {}
                b'&' | b';' => break,
                b'=' => equals = equals.or(Some(end)),
                _ => is_plain = false,
            }
            end += 1;
        }
        let is_cut = form.get(end) == Some(&b';');
        let longer = (follows_ampersand && is_cut).then(|| &form[start..]);
        let pair = |name, value| Pair {
            name,
            value,
            longer,
        };
        if is_plain
            && let Some(at) = equals
            && let Some((name, value)) = text.get(start..at).zip(text.get(at + 1..end))
        {
            visit(&pair(name.into(), value.into()));
        } else if let Some((name, value)) = form_urlencoded::parse(&form[start..end]).next() {
            visit(&pair(name, value));
        }
        (start, follows_ampersand) = (end + 1, !is_cut);
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn pairs_are_what_the_library_makes_of_each_piece(
            form in prop::collection::vec(prop::sample::select(b"&;=%+a4C3\xc3\xa9 ".to_vec()), 0..24)
        ) {
            let parse = |text| form_urlencoded::parse(text).next();
            let mut expected = Vec::new();
            for whole in form.split(|&byte| byte == b'&') {
                for (index, piece) in whole.split(|&byte| byte == b';').enumerate() {
                    let longest = parse(if index == 0 { whole } else { piece });
                    expected.extend(parse(piece).zip(longest.map(|(_, value)| value)));
                }
            }
            let mut found = Vec::new();
            for_each_pair(&form, str::from_utf8(&form).unwrap_or_default(), |pair| {
                found.push(((pair.name.clone(), pair.value.clone()), pair.whole_value()));
            });
            prop_assert_eq!(found, expected);
        }
    }
}
