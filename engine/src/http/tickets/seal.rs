//! A ticket as text: its fields and their MAC, in URL-safe base64.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use siphasher::sip128::SipHasher24;

/// Changes whenever the fields do, so that a node never misreads a newer node's ticket.
const VERSION: u8 = 1;
const MAC_BYTES: usize = 16;

/// A series of tickets that share a secret.
#[derive(Clone, Copy)]
pub(super) struct Book {
    pub(super) id: u64,
    pub(super) secret: [u8; 16],
}

/// What a ticket says. Nothing in it is believed before [`Sealed::open`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fields<'a> {
    /// Where its book keeps track of it: a lane of the table, or a bit in Redis.
    pub(super) slot: u32,
    /// Unix seconds.
    pub(super) issued: u64,
    pub(super) issuer: u64,
    pub(super) id: u64,
    pub(super) has_reservation: bool,
    /// In the form that any node can settle and free. Both are empty if the table has them.
    pub(super) reservation: &'a [u8],
    pub(super) places: &'a [u8],
}

impl Book {
    pub(super) fn random() -> Result<Book, getrandom::Error> {
        let (id, mut secret) = (getrandom::u64()?, [0; 16]);
        getrandom::fill(&mut secret)?;
        Ok(Book { id, secret })
    }

    pub(super) fn seal(&self, fields: &Fields<'_>) -> String {
        let mut bytes = Vec::with_capacity(64 + fields.reservation.len() + fields.places.len());
        bytes.extend([VERSION, fields.has_reservation.into()]);
        for word in [self.id, fields.issued, fields.issuer, fields.id] {
            bytes.extend(word.to_le_bytes());
        }
        bytes.extend(fields.slot.to_le_bytes());
        bytes.extend((fields.reservation.len() as u32).to_le_bytes());
        bytes.extend_from_slice(fields.reservation);
        bytes.extend_from_slice(fields.places);
        bytes.extend(self.mac(&bytes).to_le_bytes());
        BASE64.encode(bytes)
    }

    fn mac(&self, bytes: &[u8]) -> u128 {
        SipHasher24::new_with_key(&self.secret).hash(bytes).into()
    }
}

/// Text that has the form of a ticket.
pub(super) struct Sealed(Vec<u8>);

impl Sealed {
    pub(super) fn parse(text: &str) -> Option<Sealed> {
        BASE64.decode(text.trim_ascii()).ok().map(Sealed)
    }

    /// The book that it claims to be from.
    pub(super) fn book(&self) -> Option<u64> {
        self.read().map(|(book, _)| book)
    }

    /// `None` unless this book sealed it.
    pub(super) fn open(&self, book: &Book) -> Option<Fields<'_>> {
        let (bytes, mac) = self.0.split_last_chunk::<MAC_BYTES>()?;
        // Two whole numbers take the same time to compare wherever they differ.
        let is_authentic = u128::from_le_bytes(*mac) == book.mac(bytes);
        Some(self.read().filter(|_| is_authentic)?.1)
    }

    fn read(&self) -> Option<(u64, Fields<'_>)> {
        let (mut rest, _) = self.0.split_last_chunk::<MAC_BYTES>()?;
        let [VERSION, has_reservation] = take(&mut rest)? else {
            return None;
        };
        let mut word = || take(&mut rest).map(u64::from_le_bytes);
        let (book, issued, issuer, id) = (word()?, word()?, word()?, word()?);
        let slot = u32::from_le_bytes(take(&mut rest)?);
        let length = u32::from_le_bytes(take(&mut rest)?);
        let (reservation, places) = rest.split_at_checked(length as usize)?;
        let fields = Fields {
            slot,
            issued,
            issuer,
            id,
            has_reservation: has_reservation != 0,
            reservation,
            places,
        };
        Some((book, fields))
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIELDS: Fields<'_> = Fields {
        slot: 3,
        issued: 1_800_000_000,
        issuer: 7,
        id: 9,
        has_reservation: true,
        reservation: b"reserved",
        places: b"held",
    };

    #[test]
    fn a_ticket_opens_only_whole_and_with_its_own_secret() {
        let book = Book::random().unwrap();
        let sealed = Sealed::parse(&book.seal(&FIELDS)).unwrap();
        assert_eq!(sealed.book(), Some(book.id));
        assert_eq!(sealed.open(&book), Some(FIELDS));
        let secret = Book::random().unwrap().secret;
        assert_eq!(sealed.open(&Book { secret, ..book }), None);
        for bit in 0..sealed.0.len() * 8 {
            let mut changed = sealed.0.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Sealed(changed).open(&book), None);
            assert_eq!(Sealed(sealed.0[..bit / 8].into()).open(&book), None);
        }
    }
}
