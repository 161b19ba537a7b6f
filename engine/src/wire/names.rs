//! Which spellings of a parameter's name some back end takes for the same.

const SEPARATORS: [char; 3] = ['[', ']', '.'];

/// PHP ends a name at a NUL, and many frameworks read `action[]` or `action[0]` as `action`.
#[inline(always)]
pub(super) fn bare(name: &str) -> &str {
    let end = name.bytes().position(|byte| byte == 0);
    let name = name[..end.unwrap_or(name.len())].trim_ascii();
    match name
        .strip_suffix(']')
        .and_then(|name| name.rsplit_once('['))
    {
        Some((name, index)) if index.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => name,
    }
}

/// `user` and `email`, of `user[email]` or `user.email`.
pub(crate) fn parts(name: &str) -> impl Iterator<Item = &str> {
    (name.split(SEPARATORS).map(str::trim_ascii)).filter(|part| !part.is_empty())
}

/// Both are [`bare`].
pub(super) fn are_same(name: &str, known: &str) -> bool {
    name.eq_ignore_ascii_case(known) || parts_after(known, name) == Some(0)
}

/// As `user[email]` is inside `user`.
#[cfg(feature = "tower")]
pub(super) fn is_inside(known: &str, name: &str) -> bool {
    parts_after(bare(known), name) > Some(0)
}

/// How many more parts a nested name has than `start`, if it begins with those.
fn parts_after(nested: &str, start: &str) -> Option<usize> {
    let is_nested = nested.bytes().any(|byte| matches!(byte, b'[' | b'.'));
    let mut rest = is_nested.then(|| parts(nested))?;
    let is_next = |part: &str| rest.next().is_some_and(|it| it.eq_ignore_ascii_case(part));
    parts(start).all(is_next).then(|| rest.count())
}
