//! What `serve` and `load` share: an HTTP client, and flags that give a time or a URL.

use anyhow::{Context, Result, bail, ensure};
use http::{Uri, uri::Scheme};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use jiff::SignedDuration;
use rustls::{ClientConfig, RootCertStore, crypto::ring};
use std::{error::Error, sync::Arc, time::Duration};

const LONGEST_TIME: Duration = Duration::from_secs(24 * 60 * 60);
/// Below the 2 to 5 s after which common servers close an idle connection.
pub const LONGEST_IDLE: Duration = Duration::from_millis(1500);

pub type Connector = HttpsConnector<HttpConnector>;
pub type Client<B> = legacy::Client<Connector, B>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
}

/// A client for this URL's server. It repeats no request of which a byte may have been sent.
pub fn client<B>(url: &Uri, protocol: Protocol) -> Result<Client<B>>
where
    B: http_body::Body<Data: Send> + Send,
{
    Ok(legacy::Client::builder(TokioExecutor::new())
        .http2_only(protocol == Protocol::Http2)
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(LONGEST_IDLE)
        .build(connector(url, protocol)?))
}

/// Opens connections to this URL's server, with TLS for `https`.
pub fn connector(url: &Uri, protocol: Protocol) -> Result<Connector> {
    #[allow(
        deprecated,
        reason = "the other provider needs a large C library built"
    )]
    let provider = Arc::new(ring::default_provider());
    let tls =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = if url.scheme() == Some(&Scheme::HTTPS) {
        (tls.with_native_roots()).context("cannot read the system's root certificates")?
    } else {
        tls.with_root_certificates(RootCertStore::empty())
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls.with_no_client_auth())
        .https_or_http();
    Ok(match protocol {
        Protocol::Http1 => connector.enable_http1().wrap_connector(tcp),
        Protocol::Http2 => connector.enable_http2().wrap_connector(tcp),
    })
}

/// An error and its causes in one line. Those of the client hold no URL, and so no key.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let causes: Vec<_> = chain.map(ToString::to_string).collect();
    causes.join(": ")
}

pub fn parse_url(text: &str) -> Result<Uri> {
    let url: Uri = text.parse()?;
    let (Some("http" | "https"), Some(authority)) = (url.scheme_str(), url.authority()) else {
        bail!("it must begin with http:// or https://");
    };
    ensure!(!authority.host().is_empty(), "it names no host");
    ensure!(
        !authority.as_str().contains('@'),
        "it must not hold a user name or password"
    );
    ensure!(
        authority.port().is_some() || authority.as_str() == authority.host(),
        "its port is not a number up to 65535"
    );
    Ok(url)
}

/// Seconds, or a time with units, such as `500ms` or `1m 30s`.
pub fn parse_time(text: &str) -> Result<Duration> {
    let time = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // The zero lets a time begin with its decimal point.
        Err(_) => (format!("0{}", text.trim()).parse::<SignedDuration>().ok())
            .and_then(|time| time.try_into().ok()),
    };
    time.filter(|time| (Duration::from_millis(1)..=LONGEST_TIME).contains(time))
        .context("give a time from 1ms to 24h, such as 30, 2.5s or 500ms")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_or_have_a_unit() {
        let millis = |text| parse_time(text).ok().map(|time| time.as_millis());
        let good = [
            "30", "2.5s", ".5s", "2.5 s", "500ms", "1.5m", "1m 30s", "24h",
        ];
        let right = [30_000, 2500, 500, 2500, 500, 90_000, 90_000, 86_400_000];
        assert_eq!(good.map(millis), right.map(Some));
        assert_eq!(
            ["", "s", "0", "-1s", "25h", "nan", "1 parsec"].map(millis),
            [None; 7]
        );
    }
}
