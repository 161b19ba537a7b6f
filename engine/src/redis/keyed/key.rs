//! A key, in the form that is the same in every process.

use sha2::{Digest, Sha256};
use std::hash::{Hash, Hasher};

/// 128 bits of the key's SHA-256, so that nobody can choose a key to share another's counts.
#[derive(Clone, Copy)]
pub(super) struct SharedKey(pub(super) u128);

impl SharedKey {
    pub(super) fn of<K: Hash + ?Sized>(key: &K) -> SharedKey {
        let mut hasher = Portable(Sha256::new());
        key.hash(&mut hasher);
        SharedKey(hasher.bits())
    }
}

/// Takes integers in one order of bytes, and lengths in one width, on every machine.
struct Portable(Sha256);

impl Portable {
    fn bits(&self) -> u128 {
        let digest = self.0.clone().finalize();
        (digest.iter().take(16)).fold(0, |bits, &byte| bits << 8 | u128::from(byte))
    }
}

macro_rules! write_integers {
    ($($method:ident: $integer:ty as $written:ty),*) => {$(
        fn $method(&mut self, value: $integer) {
            self.write(&(value as $written).to_le_bytes());
        }
    )*};
}

impl Hasher for Portable {
    write_integers!(
        write_u16: u16 as u16, write_u32: u32 as u32, write_u64: u64 as u64,
        write_u128: u128 as u128, write_usize: usize as u64, write_isize: isize as i64
    );

    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.bits() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored data depends on these. `printf 'alice\xff' | sha256sum` gives the first.
    #[test]
    fn keys_keep_their_names() {
        assert_eq!(SharedKey::of("alice").0, 0x72113adcd646508ce8ff232d7435f008);
        assert_eq!(
            SharedKey::of(&7_usize).0,
            0xaae89fc0f03e2959ae4d701a80cc3915
        );
    }
}
