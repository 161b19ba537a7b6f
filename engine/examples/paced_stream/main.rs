//! A stream that is held to 10 GiB a second.
//!
//! ```text
//! cargo run -p ringlimit --example paced_stream --features wait
//! ```

mod stream;

use ringlimit::KeyedLimiter;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let limiter = KeyedLimiter::new(stream::BANDWIDTH)?;
    let (mebibyte, started) = (vec![0; 1 << 20], std::time::Instant::now());
    let chunks = std::iter::repeat_n(&mebibyte[..], 30 << 10);
    stream::send(chunks, tokio::io::sink(), &limiter).await?;
    println!("sent 30 GiB in {:.3?}", started.elapsed());
    Ok(())
}
