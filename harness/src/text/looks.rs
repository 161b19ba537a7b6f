//! Text that is not what it looks like, as pasting and exporting leave it.

use std::borrow::Cow;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

fn is_invisible(letter: char) -> bool {
    matches!(
        letter,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}'
    )
}

fn straightened(letter: char) -> char {
    match letter {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        _ => letter,
    }
}

/// One spelling for all texts that look alike.
pub fn as_seen(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.trim_ascii().into();
    }
    let seen = text.chars().filter(|&letter| !is_invisible(letter));
    let seen = String::from_iter(seen.map(straightened).nfkc());
    seen.trim().to_owned().into()
}

/// Names what makes a text differ from [`as_seen`], as in `a no-break space (U+00A0)`.
pub fn oddity_in(text: &str) -> Option<String> {
    let seen = as_seen(text);
    let is_odd = |&letter: &char| !letter.is_ascii() && !seen.contains(letter);
    let Some(letter) = text.chars().find(is_odd) else {
        return (seen != text).then(|| "a space at one end".into());
    };
    let noun = match letter {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
        _ if letter.is_whitespace() => "an unusual space",
        _ if is_invisible(letter) => "an invisible character",
        _ if is_combining_mark(letter) => "an accent apart from its letter",
        _ if straightened(letter) != letter => "a curly quote",
        _ => "a variant of a plain letter",
    };
    Some(format!("{noun} (U+{:04X})", u32::from(letter)))
}
