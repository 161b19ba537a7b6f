//! The bytes that go to and from the scripts, as Lua's `struct` packs them: little-endian.

use crate::value::usage::SECOND;

/// Ticks are sent in six bytes.
const TICK_BYTES: usize = 6;

#[derive(Default)]
pub(crate) struct Writer(pub(crate) Vec<u8>);

impl Writer {
    pub(crate) fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    pub(crate) fn number(&mut self, number: u32) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    pub(crate) fn tick(&mut self, tick: u64) -> &mut Self {
        self.0.extend(&tick.to_le_bytes()[..TICK_BYTES]);
        self
    }

    pub(crate) fn float(&mut self, number: f64) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    /// Up to 19 digits, as `halves.lua` keeps them.
    pub(crate) fn halves(&mut self, number: u64) -> &mut Self {
        self.float((number / SECOND) as f64)
            .float((number % SECOND) as f64)
    }

    /// Eight bytes that no script reads as a number.
    pub(crate) fn word(&mut self, word: u64) -> &mut Self {
        self.0.extend(word.to_le_bytes());
        self
    }

    /// Its length, and then the text.
    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        self.number(text.len() as u32).0.extend(text.as_bytes());
        self
    }

    /// The length of what `write` writes, and then that.
    pub(crate) fn sized(&mut self, write: impl FnOnce(&mut Writer)) -> &mut Self {
        let start = self.number(0).0.len();
        write(self);
        let length = (self.0.len() - start) as u32;
        self.0[start - 4..start].copy_from_slice(&length.to_le_bytes());
        self
    }

    /// A number as text, or `otherwise`.
    pub(crate) fn digits(&mut self, number: Option<u64>, otherwise: &str) -> &mut Self {
        match number {
            Some(number) => self.text(itoa::Buffer::new().format(number)),
            None => self.text(otherwise),
        }
    }
}

/// The part of a reply that is not read yet.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn flag(&mut self) -> Option<bool> {
        self.unsigned(1).map(|byte| byte != 0)
    }

    pub(crate) fn number(&mut self) -> Option<u32> {
        self.unsigned(4).map(|number| number as u32)
    }

    pub(crate) fn tick(&mut self) -> Option<u64> {
        self.unsigned(TICK_BYTES)
    }

    pub(crate) fn word(&mut self) -> Option<u64> {
        self.unsigned(8)
    }

    /// A whole number that came as a float.
    pub(crate) fn whole(&mut self) -> Option<u64> {
        self.word().map(|bits| f64::from_bits(bits) as u64)
    }

    pub(crate) fn unsigned(&mut self, bytes: usize) -> Option<u64> {
        let mut number = [0; 8];
        number[..bytes].copy_from_slice(self.0.split_off(..bytes)?);
        Some(u64::from_le_bytes(number))
    }

    /// Bytes that follow their length.
    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length)
    }

    pub(crate) fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }
}
