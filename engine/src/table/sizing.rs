//! How large a table may grow.

use crate::Error;

const HIGHEST_CEILING: usize = 1_000_000_000;

/// How many keys a table is for, and when it takes their memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizing {
    pub(crate) ceiling: usize,
    pub(crate) is_up_front: bool,
}

impl Sizing {
    pub(crate) const fn as_needed(ceiling: usize) -> Sizing {
        let is_up_front = false;
        Sizing {
            ceiling,
            is_up_front,
        }
    }

    /// `of` says what the keys are, in the plural.
    pub(crate) fn check(self, of: &str) -> Result<Sizing, Error> {
        match self.ceiling {
            1..=HIGHEST_CEILING => Ok(self),
            ceiling => Err(Error::invalid(format!(
                "the ceiling of {ceiling} {of} is not from 1 to {HIGHEST_CEILING}"
            ))),
        }
    }
}
