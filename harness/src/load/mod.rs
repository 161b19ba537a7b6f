//! `ringlimit load`: paced, bounded traffic from a well-behaved client.

mod report;
mod run;

use crate::{
    gate::{Failures, Share},
    net::{parse_time, parse_url},
    text::warn,
};
use anyhow::{Context, Result, bail};
use clap::value_parser;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use run::Plan;
use std::{
    io::{self, Write},
    time::Duration,
};

const EXAMPLES: &str = "\
Examples:
  ringlimit load http://127.0.0.1:8080/ --key \"$KEY\" --rate 50 --duration 10s
  ringlimit load http://127.0.0.1:8080/ --key \"$KEY\" --action add --requests 200 --json
  ringlimit load http://127.0.0.1:8080/ --key \"$KEY\" --rate 1000 --requests 400 --no-wait
  ringlimit load http://127.0.0.1:8080/ --key \"$KEY\" --max-p99 50ms --min-success 99.9%

Each request has its own Idempotency-Key header, which its repeats keep.
Send load only to servers that are yours.";

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// Bounds a run that gives only --requests.
const LONGEST_DURATION: Duration = Duration::from_secs(60 * 60);

/// Send paced traffic to a server, and report statuses and latency.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to send it
    #[arg(value_parser = parse_url)]
    url: Uri,
    /// Requests a second
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_rate)]
    rate: f64,
    /// How many requests to make [default: as many as fit the duration]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    requests: Option<u32>,
    /// When to stop sending, whatever is left [default: 10s, or 1h with --requests]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    duration: Option<Duration>,
    /// The most requests under way at once
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u16).range(1..=10_000))]
    concurrency: u16,
    /// The API key, sent as a bearer token
    #[arg(long)]
    key: Option<String>,
    /// Add this `action` parameter to the query
    #[arg(long, value_name = "NAME")]
    action: Option<String>,
    /// [default: GET, or POST with --data]
    #[arg(long)]
    method: Option<Method>,
    /// A header such as 'Accept: text/csv'; may be repeated
    #[arg(long, value_name = "LINE", value_parser = parse_header)]
    header: Vec<(HeaderName, HeaderValue)>,
    /// The body: a form, unless a Content-Type is given
    #[arg(long, value_name = "TEXT")]
    data: Option<String>,
    /// How often one request is repeated after a Retry-After
    #[arg(long, value_name = "N", default_value_t = 10)]
    retries: u32,
    /// Keep the pace through refusals, and repeat nothing
    #[arg(long, conflicts_with = "retries")]
    no_wait: bool,
    /// How long to wait for each answer
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_time)]
    timeout: Duration,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    /// Exit with 1 unless 99% of all requests asked for, sent or not, are answered in this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    max_p99: Option<Duration>,
    /// Exit with 1 unless this share of all requests asked for, sent or not, gets a 2xx
    #[arg(long, value_name = "N%")]
    min_success: Option<Share>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let report = tokio::runtime::Runtime::new()?.block_on(self.plan()?.run())?;
        let failures = [
            self.max_p99.and_then(|most| report.check_p99(most)),
            self.min_success
                .and_then(|least| report.check_success(least)),
        ];
        let failures = Failures(failures.into_iter().flatten().collect());
        if let Some(cause) = report
            .why_nothing_answered()
            .filter(|_| failures.0.is_empty())
        {
            bail!(
                "no answer from {}: {cause}",
                self.url.host().unwrap_or_default()
            );
        }
        let text = if self.json {
            report.to_json().to_string()
        } else {
            report.to_text()
        };
        let written = writeln!(io::stdout(), "{text}");
        report.warning().iter().for_each(|warning| warn(warning));
        failures.into_result()?;
        Ok(written?)
    }

    fn plan(&self) -> Result<Plan> {
        let duration = self.duration.unwrap_or(match self.requests {
            Some(_) => LONGEST_DURATION,
            None => DEFAULT_DURATION,
        });
        // The product of 100 and 1.1 is a hair above 110.
        let fitting = (self.rate * duration.as_secs_f64() * (1.0 - 1e-12)).ceil() as u64;
        let usual_method = (self.data.as_ref()).map_or(Method::GET, |_| Method::POST);
        Ok(Plan {
            url: self.url()?,
            method: self.method.clone().unwrap_or(usual_method),
            headers: self.headers()?,
            body: self.data.clone().unwrap_or_default().into(),
            rate: self.rate,
            requests: self.requests.map_or(fitting, u64::from),
            duration,
            concurrency: self.concurrency,
            retries: (!self.no_wait).then_some(self.retries),
            timeout: self.timeout,
        })
    }

    fn url(&self) -> Result<Uri> {
        let Some(action) = &self.action else {
            return Ok(self.url.clone());
        };
        let query = self.url.query().unwrap_or_default().to_owned();
        let query = form_urlencoded::Serializer::for_suffix(query, 0)
            .append_pair("action", action)
            .finish();
        let mut parts = self.url.clone().into_parts();
        parts.path_and_query = Some(format!("{}?{query}", self.url.path()).parse()?);
        Ok(Uri::from_parts(parts)?)
    }

    fn headers(&self) -> Result<HeaderMap> {
        let mut headers: HeaderMap = self.header.iter().cloned().collect();
        if let Some(key) = &self.key {
            let bearer = HeaderValue::try_from(format!("Bearer {key}"));
            headers.insert(AUTHORIZATION, bearer.context("--key cannot be sent")?);
        }
        if self.data.is_some() {
            let form = HeaderValue::from_static("application/x-www-form-urlencoded");
            headers.entry(CONTENT_TYPE).or_insert(form);
        }
        Ok(headers)
    }
}

fn parse_rate(text: &str) -> Result<f64> {
    let rate = text
        .parse()
        .ok()
        .filter(|rate| (0.001..=1e6).contains(rate));
    rate.context("give a number from 0.001 to 1000000")
}

fn parse_header(line: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':').context("write it as 'Name: value'")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}
