//! API keys, of which a store keeps only the hash.

use super::{MAX_KEY_BYTES, StoreError, check_text};
use sha2::{Digest, Sha256};
use std::{fmt, str::FromStr};

/// A new key: `rl_` and 192 random bits in hexadecimal.
///
/// # Errors
/// If the operating system gives no random bytes.
pub fn generate_key() -> Result<String, StoreError> {
    Ok(format!("rl_{}", random_hex::<24>()?))
}

pub(crate) fn random_hex<const BYTES: usize>() -> Result<String, StoreError> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|error| StoreError::unavailable(format!("no random bytes: {error}")))?;
    Ok(hex::encode(bytes))
}

/// What a store keeps of a key: its SHA-256, written as 64 hexadecimal digits.
///
/// A key that can be guessed can be recognised from its id, so keep the ids of weak keys private.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyId(pub(crate) [u8; 32]);

impl KeyId {
    /// The id of this key in every store.
    pub fn of(key: impl AsRef<[u8]>) -> KeyId {
        KeyId(Sha256::digest(key).into())
    }

    /// The id of a key that is about to be stored.
    pub(crate) fn of_new(key: &str) -> Result<KeyId, StoreError> {
        check_text("a key", key, MAX_KEY_BYTES).map(|()| KeyId::of(key))
    }
}

impl FromStr for KeyId {
    type Err = StoreError;

    /// Text that is no id names no key, so its error is `NotFound`.
    fn from_str(text: &str) -> Result<KeyId, StoreError> {
        let mut hash = [0; 32];
        hex::decode_to_slice(text, &mut hash).map_err(|_| StoreError::no_key())?;
        Ok(KeyId(hash))
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyId({self})")
    }
}
