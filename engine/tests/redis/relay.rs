//! Stands between a store and a single server, to see its requests and to lose replies.

use crate::servers::Redis;
use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicU16, Ordering::SeqCst},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

#[derive(Default)]
pub struct Relay {
    pub url: String,
    /// What the store sent, cut wherever a reply came between: one item a round trip.
    sent: Mutex<Vec<Vec<u8>>>,
    lose_reply: AtomicBool,
    port: AtomicU16,
}

impl Relay {
    pub async fn to(redis: &Redis) -> Arc<Relay> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Arc::new(Relay {
            url: format!("redis://{}", listener.local_addr().unwrap()),
            ..Relay::default()
        });
        relay.lead_to(redis);
        let shared = relay.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let port = shared.port.load(SeqCst);
                let server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                tokio::spawn(shared.clone().carry(client, server));
            }
        });
        relay
    }

    async fn carry(self: Arc<Self>, mut client: TcpStream, mut server: TcpStream) -> Option<()> {
        let (mut asked, mut answered) = (Vec::new(), Vec::new());
        let mut trip = Vec::new();
        loop {
            tokio::select! {
                read = client.read_buf(&mut asked) => {
                    read.ok().filter(|&bytes| bytes > 0)?;
                    server.write_all(&asked).await.ok()?;
                    trip.append(&mut asked);
                }
                read = server.read_buf(&mut answered) => {
                    read.ok().filter(|&bytes| bytes > 0 && !self.lose_reply.swap(false, SeqCst))?;
                    if !trip.is_empty() {
                        self.sent.lock().unwrap().push(std::mem::take(&mut trip));
                    }
                    client.write_all(&std::mem::take(&mut answered)).await.ok()?;
                }
            }
        }
    }

    /// New connections go to this server, as when a host name follows the master.
    pub fn lead_to(&self, redis: &Redis) {
        self.port.store(redis.servers[0].port, SeqCst);
    }

    /// The round trips since this was last asked.
    pub fn round_trips(&self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.sent.lock().unwrap())
    }

    /// Closes the connection in place of the next reply.
    pub fn lose_next_reply(&self) {
        self.lose_reply.store(true, SeqCst);
    }
}
