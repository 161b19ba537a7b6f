//! A client and an upstream in one thread, with a proxy between them.

use crate::servers::KEY;
use anyhow::{Result, ensure};
use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    time::Duration,
};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

/// Where a proxy is to send its requests.
pub struct Upstream(TcpListener);

/// The client's connection to a proxy, and the proxy's to the upstream.
pub struct Exchange<'a> {
    listener: &'a TcpListener,
    client: BufReader<TcpStream>,
    upstream: Option<BufReader<TcpStream>>,
}

impl Upstream {
    pub fn new() -> Result<Upstream> {
        Ok(Upstream(TcpListener::bind("127.0.0.1:0")?))
    }

    pub fn flag(&self) -> Result<String> {
        Ok(format!("--upstream http://{}", self.0.local_addr()?))
    }

    pub fn through(&self, proxy: &str) -> Result<Exchange<'_>> {
        Ok(Exchange {
            listener: &self.0,
            client: prepared(TcpStream::connect(proxy)?)?,
            upstream: None,
        })
    }
}

impl Exchange<'_> {
    /// Sends a request, with `body` as JSON unless it is empty. Gives the body that arrives.
    pub fn ask(&mut self, path: &str, body: &str) -> Result<String> {
        let head = format!("{path} HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer {KEY}\r\n");
        let request = match body.len() {
            0 => format!("GET {head}\r\n"),
            length => format!(
                "POST {head}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
            ),
        };
        self.client.get_mut().write_all(request.as_bytes())?;
        let upstream = match &mut self.upstream {
            Some(upstream) => upstream,
            none => none.insert(prepared(self.listener.accept()?.0)?),
        };
        let head = read_until(upstream, "\r\n\r\n")?.to_ascii_lowercase();
        let length = head
            .lines()
            .find_map(|it| it.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(Ok(0), str::parse)?];
        upstream.read_exact(&mut body)?;
        Ok(String::from_utf8(body)?)
    }

    /// The upstream sends these bytes, and the client reads until it has got `end`.
    pub fn answer(&mut self, bytes: &str, end: &str) -> Result<String> {
        let upstream = self.upstream.as_mut().expect("it has been asked");
        upstream.get_mut().write_all(bytes.as_bytes())?;
        read_until(&mut self.client, end)
    }
}

fn prepared(stream: TcpStream) -> Result<BufReader<TcpStream>> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(PATIENCE)?;
    Ok(BufReader::new(stream))
}

/// `end` ends in a line feed.
fn read_until(stream: &mut BufReader<TcpStream>, end: &str) -> Result<String> {
    let mut text = String::new();
    while !text.ends_with(end) {
        ensure!(stream.read_line(&mut text)? > 0, "it ended after {text:?}");
    }
    Ok(text)
}
