//! The quotas in force, and what a key's own limits make of them.

use crate::{Error, Kind, Quota, keyed::check_quotas, redis::counting::shape::Shape};
use std::sync::Arc;

/// A quota as the scripts are told it.
#[derive(Clone)]
pub(super) struct Counted {
    pub(super) quota: Quota,
    pub(super) shape: Arc<Shape>,
    /// The quota's, or the key's own.
    pub(super) limit: u64,
    /// Ends the name of its window in Redis.
    pub(super) suffix: String,
}

impl Counted {
    pub(super) fn all(quotas: &[Quota]) -> Result<Vec<Counted>, Error> {
        check_quotas(quotas)?;
        let counted = |&quota: &Quota| {
            let (kind, limit) = (quota.kind(), quota.limit());
            let is_strict = quota.is_strict() && matches!(kind, Kind::Rolling { .. });
            Counted {
                quota,
                shape: Arc::new(Shape::new(kind, limit, is_strict, true)),
                limit,
                suffix: kind.series() + if is_strict { ":strict" } else { "" },
            }
        };
        Ok(quotas.iter().map(counted).collect())
    }

    /// `own` has the series of a kind and then its [`own_text`], all separated by spaces. `None` if
    /// it cannot be read.
    pub(super) fn under(&self, own: &str) -> Option<Counted> {
        let (kind, words) = (self.quota.kind(), Vec::from_iter(own.split_whitespace()));
        let Some([_, text]) = words.chunks(2).find(|pair| pair[0] == kind.series()) else {
            return Some(self.clone());
        };
        let (limit, burst) = text
            .split_once('/')
            .map_or((*text, None), |(limit, burst)| (limit, Some(burst)));
        let limit = kind.check_value(limit.parse().ok()?).ok()?;
        let mut shape = self.shape.clone();
        if let Some(burst) = burst {
            let kind = kind.with_burst(burst.parse().ok()?)?;
            kind.check(limit).ok()?;
            shape = Arc::new(Shape::new(kind, limit, false, true));
        }
        Some(Counted {
            shape,
            limit,
            ..self.clone()
        })
    }
}

/// How a key's own quota is stored.
pub(super) fn own_text(quota: Quota) -> String {
    match quota.kind() {
        Kind::Bucket { burst, .. } => format!("{}/{burst}", quota.limit()),
        _ => quota.limit().to_string(),
    }
}
