//! How headers speak of a rule.

use super::{name::Name, outcome::Layer};

const LAYER: u32 = 8;
const NAME: u32 = 16;
const SECONDS: u32 = 32;

/// From the top: the length of the rule's window in seconds (32 bits), the name of a named limit
/// (16), and its layer (8). The lowest byte is left for a [`Decision`](crate::Decision).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Caption(pub(super) u64);

impl Caption {
    pub(crate) const fn of_layer(layer: Layer) -> Caption {
        Caption(60 << SECONDS | (layer as u64) << LAYER)
    }

    /// `seconds` is 0 for requests in flight.
    pub(crate) fn of_limit(name: Name, seconds: u32) -> Caption {
        let name = u64::from(Name::to_bits(Some(name))) << NAME;
        Caption(u64::from(seconds) << SECONDS | name | (Layer::Limit as u64) << LAYER)
    }

    /// For a keyed limiter's quota, which has no name.
    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn of_quota(layer: Layer, seconds: u32) -> Caption {
        Caption(u64::from(seconds) << SECONDS | (layer as u64) << LAYER)
    }

    #[inline]
    pub(crate) fn layer(self) -> Layer {
        [Layer::Ip, Layer::Account, Layer::Action, Layer::Limit][(self.0 >> LAYER) as usize % 4]
    }

    /// That of a named limit.
    #[inline]
    pub(crate) fn name(self) -> Option<Name> {
        Name::from_bits((self.0 >> NAME) as u16)
    }

    /// `None` for requests in flight.
    pub(super) fn seconds(self) -> Option<u64> {
        Some(self.0 >> SECONDS).filter(|&it| it > 0)
    }
}
