//! HTTP/1.1 by hand, since a real client would tidy up what the tests mean to send.

use super::PATIENCE;
use serde_json::Value;
use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
};

#[derive(Clone)]
pub struct Request {
    head: String,
    body: Vec<u8>,
}

pub fn get(target: &str) -> Request {
    Request::new("GET", target)
}

pub fn post(target: &str, content_type: &str, body: impl AsRef<[u8]>) -> Request {
    (Request::new("POST", target).header("Content-Type", content_type)).body(body)
}

impl Request {
    pub fn new(method: &str, target: &str) -> Request {
        Request {
            head: format!("{method} {target} HTTP/1.1\r\nHost: api.example\r\n"),
            body: Vec::new(),
        }
    }

    /// With no `Host` of its own.
    pub fn bare(line: &str) -> Request {
        Request {
            head: format!("{line}\r\n"),
            body: Vec::new(),
        }
    }

    pub fn header(mut self, name: &str, value: impl std::fmt::Display) -> Request {
        self.head += &format!("{name}: {value}\r\n");
        self
    }

    pub fn key(self, key: &str) -> Request {
        self.header("Authorization", format!("Bearer {key}"))
    }

    pub fn body(self, body: impl AsRef<[u8]>) -> Request {
        let body = body.as_ref().to_vec();
        let request = self.header("Content-Length", body.len());
        Request { body, ..request }
    }

    pub fn chunks(self, chunks: &[&str]) -> Request {
        let chunks = chunks.iter().chain(&[""]);
        let framed = chunks.map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len()));
        let body = framed.collect::<String>().into();
        let request = self.header("Transfer-Encoding", "chunked");
        Request { body, ..request }
    }

    pub fn bytes(&self) -> Vec<u8> {
        [self.head.as_bytes(), b"\r\n", &self.body].concat()
    }

    #[track_caller]
    pub fn to(&self, server: SocketAddr) -> Reply {
        Connection::open(server).ask(self)
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub text: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let found = headers.find(|(found, _)| found.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The values of [`ringlimit::HEADER_NAMES`] but the plan's, with `-` for those that are absent.
    pub fn limits(&self) -> String {
        let names = (ringlimit::HEADER_NAMES.iter()).filter(|name| !name.ends_with("Plan"));
        Vec::from_iter(names.map(|name| self.header(name).unwrap_or("-"))).join(" ")
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("no JSON in {self:?}"))
    }
}

pub struct Connection(pub BufReader<TcpStream>);

impl Connection {
    #[track_caller]
    pub fn open(server: SocketAddr) -> Connection {
        Connection::over(TcpStream::connect(server).unwrap())
    }

    /// As another client, since all of 127.0.0.0/8 is loopback on Linux.
    #[cfg(target_os = "linux")]
    pub fn open_from(client: [u8; 4], server: SocketAddr) -> Connection {
        use rustix::net::{AddressFamily, SocketType, bind, connect, socket};
        let socket = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        bind(&socket, &SocketAddr::from((client, 0))).unwrap();
        connect(&socket, &server).unwrap();
        Connection::over(socket.into())
    }

    fn over(stream: TcpStream) -> Connection {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Connection(BufReader::new(stream))
    }

    #[track_caller]
    pub fn ask(&mut self, request: &Request) -> Reply {
        self.try_ask(request).unwrap()
    }

    pub fn try_ask(&mut self, request: &Request) -> io::Result<Reply> {
        self.0.get_mut().write_all(&request.bytes())?;
        self.reply()
    }

    #[track_caller]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    pub fn reply(&mut self) -> io::Result<Reply> {
        let mut reply = self.head()?;
        if let Some(length) = reply.header("content-length") {
            reply.text = self.take(length.parse().unwrap())?;
        } else if reply.header("transfer-encoding").is_some() {
            while let Some(chunk) = self.chunk()? {
                reply.text += &chunk;
            }
        }
        Ok(reply)
    }

    pub fn head(&mut self) -> io::Result<Reply> {
        let status = self.line()?[9..12].parse().unwrap();
        let mut headers = Vec::new();
        while let Some((name, value)) = self.line()?.split_once(':') {
            headers.push((name.into(), value.trim().into()));
        }
        let text = String::new();
        Ok(Reply {
            status,
            headers,
            text,
        })
    }

    pub fn chunk(&mut self) -> io::Result<Option<String>> {
        let length = usize::from_str_radix(&self.line()?, 16).unwrap();
        let chunk = self.take(length)?;
        self.line()?;
        Ok((length > 0).then_some(chunk))
    }

    /// Waits for the server to hang up.
    pub fn is_closed(&mut self) -> bool {
        match self.0.read_to_end(&mut Vec::new()) {
            Ok(_) => true,
            Err(error) => error.kind() == io::ErrorKind::ConnectionReset,
        }
    }

    pub fn take(&mut self, length: usize) -> io::Result<String> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let whole = line.strip_suffix("\r\n").map(str::to_owned);
        whole.ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}
