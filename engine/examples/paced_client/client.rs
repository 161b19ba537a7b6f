use ringlimit::{KeyedLimiter, Quota};
use std::{error::Error, time::Duration};

const TRIES: usize = 5;

/// Threads can share one, and then take turns.
pub struct Client {
    agent: ureq::Agent,
    limiter: KeyedLimiter,
}

impl Client {
    pub fn new() -> Result<Client, ringlimit::Error> {
        let settings = ureq::Agent::config_builder().http_status_as_error(false);
        Ok(Client {
            agent: settings.proxy(None).build().into(),
            // With a burst of 1, calls are 250 ms apart.
            limiter: KeyedLimiter::new(Quota::per_second(4).burst(1))?,
        })
    }

    pub fn get(&self, url: &str) -> Result<String, Box<dyn Error + Send + Sync>> {
        for _ in 0..TRIES {
            self.limiter.until_ready(&()).blocking()?;
            let mut response = self.agent.get(url).call()?;
            if response.status() != 429 {
                return Ok(response.body_mut().read_to_string()?);
            }
            let told = response.headers().get("retry-after");
            let seconds = told.and_then(|it| it.to_str().ok()?.parse().ok());
            // This holds back every thread's calls, and not only this one's next try.
            let pause = Duration::from_secs(seconds.unwrap_or(1));
            self.limiter.pause_for(&(), pause);
        }
        Err(format!("{url} was refused {TRIES} times").into())
    }
}
