use ringlimit::{KeyedLimiter, Quota};
use std::error::Error;
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// 10 GiB a second. The burst makes up for a task that is woken up to 25 ms late.
pub const BANDWIDTH: Quota = Quota::per_second(10 << 30).burst(256 << 20);

/// Streams that share a limiter share its bandwidth. No chunk may be larger than the burst.
pub async fn send(
    chunks: impl IntoIterator<Item = &[u8]>,
    mut to: impl AsyncWrite + Unpin,
    limiter: &KeyedLimiter,
) -> Result<(), Box<dyn Error>> {
    for chunk in chunks {
        limiter.until_ready_n(&(), chunk.len() as u64).await?;
        to.write_all(chunk).await?;
    }
    Ok(to.flush().await?)
}
