//! The bytes that go to and from the scripts, as Lua's `struct` packs them: little-endian.

/// Ticks are sent in six bytes.
const TICK_BYTES: usize = 6;

#[derive(Default)]
pub(super) struct Writer(pub(super) Vec<u8>);

impl Writer {
    pub(super) fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    pub(super) fn number(&mut self, number: u32) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    pub(super) fn tick(&mut self, tick: u64) -> &mut Self {
        self.0.extend(&tick.to_le_bytes()[..TICK_BYTES]);
        self
    }

    pub(super) fn float(&mut self, number: f64) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    /// Its length, and then the text.
    pub(super) fn text(&mut self, text: &str) -> &mut Self {
        self.number(text.len() as u32).0.extend(text.as_bytes());
        self
    }

    /// A number as text, or `otherwise`.
    pub(super) fn digits(&mut self, number: Option<u64>, otherwise: &str) -> &mut Self {
        match number {
            Some(number) => self.text(itoa::Buffer::new().format(number)),
            None => self.text(otherwise),
        }
    }
}

/// The part of a reply that is not read yet.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn flag(&mut self) -> Option<bool> {
        self.unsigned(1).map(|byte| byte != 0)
    }

    pub(super) fn number(&mut self) -> Option<u32> {
        self.unsigned(4).map(|number| number as u32)
    }

    pub(super) fn tick(&mut self) -> Option<u64> {
        self.unsigned(TICK_BYTES)
    }

    pub(super) fn unsigned(&mut self, bytes: usize) -> Option<u64> {
        let mut number = [0; 8];
        number[..bytes].copy_from_slice(self.0.split_off(..bytes)?);
        Some(u64::from_le_bytes(number))
    }

    /// Bytes that follow their length.
    pub(super) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length)
    }

    pub(super) fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }
}
