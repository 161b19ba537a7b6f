//! The flags of `serve`.

use crate::net::{parse_time, parse_url};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use http::{HeaderName, HeaderValue, Uri};
use ringlimit::{Network, http::RateLimitLayer};
use std::{path::PathBuf, time::Duration};

const EXAMPLES: &str = "\
Examples:
  RINGLIMIT_ADMIN_TOKEN=change-me ringlimit serve --upstream http://127.0.0.1:3000
  ringlimit serve --listen 0.0.0.0:8080 --trusted-proxy 10.0.0.0/8 --public /docs
  ringlimit serve --redis redis://10.0.0.5 --on-outage local --policy policy.toml

The account and key routes want `Authorization: Bearer $RINGLIMIT_ADMIN_TOKEN`.
SIGHUP reads the policy again. SIGTERM and SIGINT let running requests finish.";

/// Limit an API from in front, as a reverse proxy.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The API to pass admitted requests to. Without it they get `200 {"ok": true}`
    #[arg(long, value_name = "URL", value_parser = parse_upstream)]
    pub(super) upstream: Option<Uri>,
    /// Where clients connect
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub(super) listen: String,
    /// Where the admin routes, /metrics and /healthz are served
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
    pub(super) admin: String,
    /// The policy, in place of the built-in one
    #[arg(long, value_name = "FILE")]
    pub(super) policy: Option<PathBuf>,
    /// The SQLite file for accounts, keys and the ledger
    #[arg(long, value_name = "FILE", default_value = "ringlimit.db")]
    pub(super) db: PathBuf,
    /// In place of --db: keep all of that, and the windows, in Redis or Valkey
    #[arg(long, value_name = "URL", conflicts_with = "db")]
    pub(super) redis: Option<String>,
    /// What to do while Redis is silent
    #[arg(
        long,
        value_name = "MODE",
        default_value = "refuse",
        requires = "redis"
    )]
    pub(super) on_outage: OnOutage,
    /// How long each call to Redis may take
    #[arg(long, value_name = "TIME", default_value = "250ms", value_parser = parse_time, requires = "redis")]
    pub(super) redis_deadline: Duration,
    /// A proxy whose forwarding header is believed; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    trusted_proxy: Vec<Network>,
    /// That header: also Forwarded, or one such as CF-Connecting-IP
    #[arg(long, value_name = "NAME", default_value = "X-Forwarded-For")]
    client_header: HeaderName,
    /// A path that, with those below it, needs no key; may be repeated
    #[arg(long, value_name = "PREFIX", value_parser = parse_prefix)]
    public: Vec<String>,
    /// A web origin, or *, whose scripts may read refusals; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    pub(super) allow_origin: Vec<HeaderValue>,
    /// For REST APIs: read no parameters and no body
    #[arg(long)]
    headers_only: bool,
    /// Count and report, but pass every request on, those with unknown keys too
    #[arg(long)]
    pub(super) shadow: bool,
    /// How many addresses a minute have room for a window of their own
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    pub(super) max_addresses: usize,
    /// The largest form, JSON or multipart body
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 20)]
    max_body: usize,
    /// How long a client or the upstream may keep the server waiting
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_time)]
    pub(super) timeout: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum OnOutage {
    /// Answer 503
    Refuse,
    /// Decide in this process, for keys seen lately
    Local,
}

impl Args {
    pub(super) fn configure(&self, layer: RateLimitLayer) -> RateLimitLayer {
        (self.public.iter())
            .fold(layer, RateLimitLayer::public)
            .trusted_proxies(self.trusted_proxy.iter().copied())
            .client_header(self.client_header.clone())
            .parameters(!self.headers_only)
            .shadow(self.shadow)
            .max_body(self.max_body)
            .timeout(self.timeout)
    }
}

fn parse_upstream(text: &str) -> Result<Uri> {
    let url = parse_url(text)?;
    ensure!(
        url.path() == "/" && url.query().is_none(),
        "it must have no path or query, because those of each request are passed on unchanged"
    );
    Ok(url)
}

fn parse_prefix(text: &str) -> Result<String> {
    ensure!(text.starts_with('/'), "it must begin with /");
    Ok(text.into())
}
