//! What a limit's meter works out, for those who show or plan usage.

use super::{bucket::Bucket, calendar::Calendar};
use crate::{Kind, Limit};
use std::time::Duration;

impl Limit {
    /// The most that it admits at once where a plan or an account has this value for it. That is the
    /// value itself, but for a bucket, whose size scales in proportion.
    ///
    /// ```
    /// # use {ringlimit::Limit, std::time::Duration};
    /// let smooth = Limit::new("smooth", 10, Duration::from_secs(1)).burst(50);
    /// assert_eq!(smooth.size_at(20), 100);
    /// ```
    #[inline]
    pub fn size_at(&self, value: u64) -> u64 {
        match self.kind() {
            Kind::Bucket { burst, .. } if value == self.limit() => burst,
            Kind::Bucket { per, burst } if self.kind().check(self.limit()).is_ok() => {
                let value = value.min(self.kind().highest_limit());
                Bucket::new(per, self.limit(), burst)
                    .refill_at(value)
                    .size()
            }
            _ => value,
        }
    }

    /// When the period of a calendar quota that holds this time ends, both since 1970. Only a
    /// [billing](crate::Resets::Billing) month goes by `billing_day`. `None` for other kinds.
    ///
    /// ```
    /// # use {ringlimit::{Limit, Resets}, std::time::Duration};
    /// let daily = Limit::calendar("daily", 1000, Resets::Day);
    /// let end = daily.period_end(Duration::from_secs(100_000), 1);
    /// assert_eq!(end, Some(Duration::from_secs(2 * 86_400)));
    /// ```
    pub fn period_end(&self, time: Duration, billing_day: u8) -> Option<Duration> {
        let Kind::Calendar { resets, zone } = self.kind() else {
            return None;
        };
        let period = Calendar::new(resets, zone).span_at(time.as_secs(), billing_day.clamp(1, 31));
        Some(Duration::from_secs(period.end))
    }
}
