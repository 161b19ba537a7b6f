//! Follows what an HTTP/2 client sends, since hyper tells nothing of a head until it is whole.

const PREFACE_BYTES: usize = 24;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 4;

pub(super) struct Frames {
    /// What is left of the present frame's payload.
    left: usize,
    /// The next frame's header, and how much of it has come.
    header: [u8; 9],
    filled: usize,
    /// A head has begun that takes several frames.
    pub(super) is_in_long_head: bool,
}

impl Frames {
    pub(super) fn new() -> Frames {
        Frames {
            left: PREFACE_BYTES,
            header: [0; 9],
            filled: 0,
            is_in_long_head: false,
        }
    }

    pub(super) fn pass(&mut self, mut bytes: &[u8]) {
        while let Some(rest @ [_, ..]) = bytes.get(self.left..) {
            let room = &mut self.header[self.filled..];
            let length = room.len().min(rest.len());
            room[..length].copy_from_slice(&rest[..length]);
            (bytes, self.left, self.filled) = (&rest[length..], 0, self.filled + length);
            if self.filled == self.header.len() {
                let [high, middle, low, kind, flags, ..] = self.header;
                self.left = u32::from_be_bytes([0, high, middle, low]) as usize;
                self.filled = 0;
                // A head's last frame may itself be unfinished, so only what follows ends it.
                self.is_in_long_head =
                    kind == CONTINUATION || kind == HEADERS && flags & END_HEADERS == 0;
            }
        }
        self.left -= bytes.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_head_is_seen_however_the_bytes_are_cut() {
        let mut bytes = vec![HEADERS; PREFACE_BYTES];
        bytes.extend([0, 0, 2, HEADERS, END_HEADERS, 0, 0, 0, 1, 9, 9]);
        bytes.extend([0, 0, 0, HEADERS, 0, 0, 0, 0, 3]);
        let start = bytes.len();
        bytes.extend([0, 0, 1, CONTINUATION, END_HEADERS, 0, 0, 0, 3, 9]);
        bytes.extend([0, 0, 0, 0, 0, 0, 0, 0, 3]);
        for size in 1..=bytes.len() {
            let (mut frames, mut passed) = (Frames::new(), 0);
            for part in bytes.chunks(size) {
                frames.pass(part);
                passed += part.len();
                let right = (start..bytes.len()).contains(&passed);
                assert_eq!(frames.is_in_long_head, right, "{passed} by {size}");
            }
        }
    }
}
