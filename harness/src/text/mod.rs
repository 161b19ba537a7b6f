//! Users' text and numbers, made fit to print.

mod looks;

pub use looks::{as_seen, oddity_in};

use std::io::{self, Write};

/// Says on standard error what the user should know, though the command goes on.
pub fn warn(message: &str) {
    // Nobody may be reading, and that is no reason to stop.
    let _ = writeln!(io::stderr(), "warning: {}", printable(message));
}

/// Escapes whatever could steer a terminal or reorder a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        let reorders = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if letter.is_control() || reorders {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// A name from the input, printable and at most `letters` long. Both its ends stay.
pub fn shortened(name: &str, letters: usize) -> String {
    let name: Vec<char> = printable(name).chars().collect();
    if name.len() <= letters {
        return name.into_iter().collect();
    }
    let (head, tail) = (
        &name[..letters / 2],
        &name[name.len() - (letters - 1) / 2..],
    );
    head.iter().chain(&['…']).chain(tail).collect()
}

/// Enough of a key to recognise it by, and nothing of a short one.
pub fn masked(key: &str) -> String {
    let letters = key.chars().count();
    let hidden = if letters < 16 { letters } else { letters - 4 };
    format!(
        "****{}",
        printable(&String::from_iter(key.chars().skip(hidden)))
    )
}

/// Whether a parameter, a column or an attribute of this name is likely to hold keys.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let secrets = [
        "key",
        "token",
        "secret",
        "authorization",
        "password",
        "cookie",
        "session",
    ];
    secrets.iter().any(|word| name.contains(word))
}

/// A value for an error message. One that may be a key in the wrong column is masked.
pub fn quoted(value: &str) -> String {
    let in_token = |byte: u8| byte.is_ascii_alphanumeric() || b"-_=+/".contains(&byte);
    let may_be_key = value.len() >= 16
        && value.bytes().all(in_token)
        && value.bytes().any(|byte| byte.is_ascii_alphabetic())
        && value.bytes().any(|byte| byte.is_ascii_digit());
    if may_be_key {
        format!("\"{}\"", masked(value))
    } else {
        format!("\"{}\"", shortened(value, 48))
    }
}

/// A number with its thousands set apart.
pub fn grouped(number: impl Into<u128>) -> String {
    match number.into() {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", grouped(large / 1000), large % 1000),
    }
}

/// `120 to 2,400`, or one number if they are equal.
pub fn range<N: Into<u128> + PartialEq>(low: N, high: N) -> String {
    if low == high {
        grouped(low)
    } else {
        format!("{} to {}", grouped(low), grouped(high))
    }
}

/// A count with its noun, such as `1 client` or `2,000 clients`.
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(count))
}

/// A share, which is never rounded to none or to all.
pub fn percent(part: u64, whole: u64) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    match part {
        0 => "0%".into(),
        _ if part == whole => "100%".into(),
        _ if share < 0.1 => "<0.1%".into(),
        _ if share > 99.9 => ">99.9%".into(),
        _ => format!("{share:.1}%"),
    }
}
