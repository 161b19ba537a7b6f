//! A client that keeps to 4 calls a second, and waits as long as a 429 tells it to.
//!
//! ```text
//! cargo run -p ringlimit --example paced_client --features wait -- http://127.0.0.1:3000/orders
//! ```

mod client;

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let url = std::env::args().nth(1).ok_or("give the URL to call")?;
    let (client, started) = (client::Client::new()?, std::time::Instant::now());
    for _ in 0..12 {
        let answer = client.get(&url)?;
        println!("{:>8.3?} {}", started.elapsed(), answer.trim_end());
    }
    Ok(())
}
