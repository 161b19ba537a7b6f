//! The flags of `serve`.

use super::gateway::Family;
use crate::net::{parse_time, parse_url};
use anyhow::{Result, bail, ensure};
use clap::{
    Arg, ArgAction, ValueEnum,
    builder::{BoolishValueParser, RangedU64ValueParser},
};
use http::{HeaderName, HeaderValue, Uri};
use ringlimit::Network;
use std::{num::NonZero, path::PathBuf, time::Duration};

const EXAMPLES: &str = "\
Examples:
  RINGLIMIT_ADMIN_TOKEN=change-me ringlimit serve --upstream http://127.0.0.1:3000
  ringlimit serve --listen 0.0.0.0:8080 --trusted-proxy 10.0.0.0/8 --public /docs
  ringlimit serve --redis redis://10.0.0.5 --on-outage local --policy policy.toml
  ringlimit serve --decide nginx --trusted-proxy 127.0.0.1 --auth-url http://127.0.0.1:3000/key

Every flag can also be set in the environment, as in RINGLIMIT_REDIS=redis://10.0.0.5.
The account and key routes want `Authorization: Bearer $RINGLIMIT_ADMIN_TOKEN`.
SIGHUP reads the policy again and opens the log again. SIGTERM and SIGINT let running requests finish.";

/// Limit an API, as a reverse proxy or beside a gateway.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_args = from_environment)]
pub struct Args {
    /// The API to pass admitted requests to. Without it they get `200 {"ok": true}`
    #[arg(long, value_name = "URL", value_parser = parse_upstream)]
    pub(super) upstream: Option<Uri>,
    /// Pass nothing on, and answer the questions of a gateway or a program of this family
    #[arg(long, value_name = "FAMILY")]
    pub(super) decide: Option<Family>,
    /// Where clients connect
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub(super) listen: String,
    /// Where the admin routes, /metrics, /healthz and /livez are served
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
    pub(super) admin: String,
    /// The policy, in place of the built-in one
    #[arg(long, value_name = "FILE")]
    pub(super) policy: Option<PathBuf>,
    /// Load the policy when its file is replaced, by a rename or a swapped link
    #[arg(long)]
    pub(super) watch_policy: bool,
    /// The SQLite file for accounts, keys and the ledger
    #[arg(long, value_name = "FILE", default_value = "ringlimit.db")]
    pub(super) db: PathBuf,
    /// In place of --db: keep all of that, and the windows, in Redis or Valkey
    #[arg(long, value_name = "URL", conflicts_with = "db")]
    pub(super) redis: Option<String>,
    /// Where requests are counted first
    #[arg(long, value_name = "MODE", default_value = "exact", requires = "redis")]
    pub(super) counting: Counting,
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
    /// What the names in Redis begin with, so that two fleets can share it
    #[arg(long, value_name = "TEXT", requires = "redis")]
    pub(super) redis_prefix: Option<String>,
    /// A proxy whose forwarding header is believed; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    pub(super) trusted_proxy: Vec<Network>,
    /// That header: also Forwarded, or one such as CF-Connecting-IP
    #[arg(long, value_name = "NAME", default_value = "X-Forwarded-For")]
    pub(super) client_header: HeaderName,
    /// Read the key from this header, and from nowhere else
    #[arg(long, value_name = "NAME")]
    pub(super) key_header: Option<HeaderName>,
    /// Ask this service of yours whose key it is, by a GET with the key in X-API-Key
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    pub(super) auth_url: Option<Uri>,
    /// How long its answers are kept [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_time_or_zero, requires = "auth_url")]
    pub(super) auth_cache: Option<Duration>,
    /// How much longer known keys work while that service is down [default: 0s]
    #[arg(long, value_name = "TIME", value_parser = parse_time_or_zero, requires = "auth_url")]
    pub(super) auth_stale: Option<Duration>,
    /// The header in which a trusted proxy names the account, having checked the key
    #[arg(long, value_name = "NAME")]
    pub(super) account_header: Option<HeaderName>,
    /// A path that, with those below it, needs no key; may be repeated
    #[arg(long, value_name = "PREFIX", value_parser = parse_prefix)]
    pub(super) public: Vec<String>,
    /// A web origin, or *, whose scripts may read refusals; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    pub(super) allow_origin: Vec<HeaderValue>,
    /// Read no parameters and no body
    #[arg(long)]
    pub(super) headers_only: bool,
    /// Read the key and action parameters of every request, even under a policy with routes
    #[arg(long)]
    pub(super) parameters: bool,
    /// Count and report, but pass every request on, those with unknown keys too
    #[arg(long)]
    pub(super) shadow: bool,
    /// Write a JSON line for each refusal to this file, or with - to standard output
    #[arg(long, value_name = "FILE")]
    pub(super) log: Option<PathBuf>,
    /// Write one for every request and settlement, so that `replay` can run the log
    #[arg(long)]
    pub(super) log_all: bool,
    /// How many addresses a minute have room for a window of their own
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    pub(super) max_addresses: usize,
    /// The largest form, JSON or multipart body that is searched for parameters
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 20)]
    pub(super) max_body: usize,
    /// The most memory for requests under way, in MiB
    #[arg(long, value_name = "MIB", default_value_t = 160, value_parser = RangedU64ValueParser::<usize>::new().range(4..=1 << 20))]
    pub(super) max_memory: usize,
    /// The most connections from clients
    #[arg(long, value_name = "N", default_value_t = 16_000, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 24))]
    pub(super) max_connections: usize,
    /// Threads that serve clients [default: one for each core]
    #[arg(long, value_name = "N")]
    pub(super) threads: Option<NonZero<u8>>,
    /// How long a client, the upstream or the key service may keep the server waiting
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_time)]
    pub(super) timeout: Duration,
    /// How long to go on serving after SIGTERM, while /healthz fails
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_time_or_zero)]
    pub(super) drain: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Counting {
    /// Ask Redis about every request
    Exact,
    /// Decide in this process while a window has room to spare. Each node may pass a limit by 5%
    LocalFirst,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum OnOutage {
    /// Answer 503
    Refuse,
    /// Decide in this process, for keys seen lately
    Local,
}

impl Args {
    pub(super) fn logs_to_stdout(&self) -> bool {
        self.log.as_deref() == Some("-".as_ref())
    }

    /// Whether anything behind this server could get a ticket.
    pub(super) fn gives_tickets(&self) -> bool {
        self.upstream.is_some() || self.decide.is_some()
    }

    /// Whether a request may bring its account's plan and limits.
    pub(super) fn takes_given_terms(&self) -> bool {
        self.auth_url.is_some() || self.decide.is_some_and(Family::describes_requests)
    }

    pub(super) fn reads_stored_keys(&self) -> bool {
        self.auth_url.is_none() && self.decide != Some(Family::EnvoyRls)
    }

    /// Refuses flags that cannot work together.
    pub(super) fn check(&self) -> Result<()> {
        let trusts_nobody = self.trusted_proxy.is_empty();
        let headers = [self.key_header.as_ref(), self.account_header.as_ref()];
        let faults = [
            (
                self.parameters && self.headers_only,
                "--parameters cannot be used with --headers-only, which reads none",
            ),
            (
                self.watch_policy && self.policy.is_none(),
                "--watch-policy needs --policy, which names the file to watch",
            ),
            (
                self.log_all && self.log.is_none(),
                "--log-all needs --log, which says where to write",
            ),
            (
                self.decide.is_some() && self.upstream.is_some(),
                "--decide cannot be used with --upstream, since the gateway passes requests on",
            ),
            (
                self.decide.is_some() && trusts_nobody,
                "--decide needs --trusted-proxy, since only the gateway may ask",
            ),
            (
                self.account_header.is_some() && trusts_nobody,
                "--account-header needs --trusted-proxy, since no other peer may name an account",
            ),
            (
                self.key_header.is_some() && self.key_header == self.account_header,
                "--key-header and --account-header must name different headers",
            ),
            (
                headers.contains(&Some(&self.client_header)),
                "--key-header and --account-header must not name the --client-header",
            ),
        ];
        match faults.into_iter().find(|(holds, _)| *holds) {
            Some((_, reason)) => bail!(reason),
            None => Ok(()),
        }
    }
}

/// Reads `--on-outage` from `RINGLIMIT_ON_OUTAGE`, and so on. An empty variable counts as unset,
/// and commas separate the values of a flag that may be repeated.
fn from_environment(flag: Arg) -> Arg {
    let name = format!("RINGLIMIT_{}", flag.get_id().as_str().to_uppercase());
    if std::env::var_os(&name).is_none_or(|value| value.is_empty()) {
        return flag;
    }
    let flag = flag.env(name).hide_env_values(true);
    match flag.get_action() {
        ArgAction::Append => flag.value_delimiter(','),
        ArgAction::SetTrue => flag.value_parser(BoolishValueParser::new()),
        _ => flag,
    }
}

fn parse_time_or_zero(text: &str) -> Result<Duration> {
    match text {
        "0" | "0s" => Ok(Duration::ZERO),
        _ => parse_time(text),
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
