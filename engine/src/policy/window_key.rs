//! The bytes that tell one window of a named limit from another. Stored data depends on them.

use super::{By, Resolved};
use crate::value::address::Address;

/// Ends a text. UTF-8 never holds it.
const END: &[u8] = &[0xff];

impl Resolved<'_> {
    /// For a limit that applies.
    #[inline]
    pub(crate) fn write_key(&self, limit: usize, account: &str, mut out: impl FnMut(&[u8])) {
        let policy = self.policy();
        let ignores_case = policy.rules.keys[limit].ignores_case;
        for (at, part) in policy.limits()[limit].keys().iter().enumerate() {
            match part {
                By::Address => {
                    let address = self.request.address.as_ref().map(Address::new);
                    let client = address.map_or(0, |it| it.client_bits(policy.ipv6_prefix));
                    out(&client.to_be_bytes());
                }
                By::Account => write_text(account, false, &mut out),
                By::Attribute(name) => {
                    let ignores_case = ignores_case >> at & 1 == 1;
                    self.with_attribute(name, |value| write_text(value, ignores_case, &mut out));
                }
            }
        }
    }
}

#[inline]
fn write_text(text: &str, ignores_case: bool, out: &mut impl FnMut(&[u8])) {
    let has_capitals = || {
        text.bytes()
            .fold(false, |any, it| any | it.is_ascii_uppercase())
    };
    if ignores_case && has_capitals() {
        let mut lower = [0; 64];
        for piece in text.as_bytes().chunks(lower.len()) {
            let lower = &mut lower[..piece.len()];
            lower.copy_from_slice(piece);
            lower.make_ascii_lowercase();
            out(lower);
        }
    } else {
        out(text.as_bytes());
    }
    out(END);
}
