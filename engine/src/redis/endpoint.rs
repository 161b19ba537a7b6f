//! Where a server is, and the name that its certificate must have.

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, RedisFuture, RedisResult,
    aio::MultiplexedConnection, io::AsyncDNSResolver,
};
use std::{
    fmt,
    future::ready,
    net::{IpAddr, SocketAddr},
};

#[derive(Clone)]
pub(super) struct Endpoint {
    /// Under TLS, the certificate is checked against its host.
    client: Client,
    /// Where to connect, in place of wherever that host's name leads.
    address: Option<SocketAddr>,
}

impl Endpoint {
    pub(super) fn of_url(client: Client) -> Endpoint {
        Endpoint {
            client,
            address: None,
        }
    }

    /// The node of this one's cluster that is announced at `host` and `port`.
    ///
    /// Managed clusters announce IP addresses, and have certificates for the name in the URL only.
    pub(super) fn announced(&self, host: &str, port: u16) -> Option<Endpoint> {
        let info = self.client.get_connection_info().clone();
        let mut target = info.addr().clone();
        let (own_host, own_port) = host_and_port(&mut target)?;
        *own_port = port;
        let address = match (host.parse::<IpAddr>(), own_host.parse::<IpAddr>()) {
            (Ok(ip), Err(_)) => Some(SocketAddr::new(ip, port)),
            _ => {
                host.clone_into(own_host);
                None
            }
        };
        let client = Client::open(info.set_addr(target)).ok()?;
        Some(Endpoint { client, address })
    }

    /// The name or IP address at which it is reached.
    pub(super) fn host(&self) -> Option<String> {
        let mut target = self.client.get_connection_info().addr().clone();
        match self.address {
            Some(address) => Some(address.ip().to_string()),
            None => host_and_port(&mut target).map(|(host, _)| host.clone()),
        }
    }

    pub(super) async fn connect(
        &self,
        config: AsyncConnectionConfig,
    ) -> RedisResult<MultiplexedConnection> {
        let config = match self.address {
            Some(address) => config.set_dns_resolver(Always(address)),
            None => config,
        };
        self.client
            .get_multiplexed_async_connection_with_config(&config)
            .await
    }
}

fn host_and_port(address: &mut ConnectionAddr) -> Option<(&mut String, &mut u16)> {
    match address {
        ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
            Some((host, port))
        }
        _ => None,
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address {
            Some(address) => address.fmt(f),
            None => self.client.get_connection_info().addr().fmt(f),
        }
    }
}

/// Resolves every name to one address.
struct Always(SocketAddr);

impl AsyncDNSResolver for Always {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _host: &'b str,
        _port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(ready(Ok(Box::new([self.0].into_iter()) as _)))
    }
}
