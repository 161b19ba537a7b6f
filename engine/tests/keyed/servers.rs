//! Real servers on loopback, which stop when they are dropped, and a client for them.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    thread,
    time::{Duration, Instant},
};
use tokio::sync::oneshot;

pub struct Server {
    pub address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

impl Server {
    fn run(serve: impl AsyncFnOnce(TcpListener, oneshot::Receiver<()>) + Send + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (_stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel());
        thread::spawn(move || actix_web::rt::System::new().block_on(serve(listener, stopped)));
        Server { address, _stop }
    }

    pub fn axum(app: axum::Router) -> Server {
        Server::run(async move |listener, stopped| {
            listener.set_nonblocking(true).unwrap();
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            let app = app.into_make_service_with_connect_info::<SocketAddr>();
            tokio::spawn(axum::serve(listener, app).into_future());
            let _ = stopped.await;
        })
    }

    pub fn actix(
        start: impl FnOnce(TcpListener) -> io::Result<actix_web::dev::Server> + Send + 'static,
    ) -> Server {
        Server::run(async move |listener, stopped| {
            let server = start(listener).unwrap();
            let handle = server.handle();
            tokio::spawn(server);
            let _ = stopped.await;
            handle.stop(false).await;
        })
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// On a new connection. The body has not been read yet.
    pub fn ask(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
    ) -> http::Response<ureq::Body> {
        let settings = ureq::Agent::config_builder().http_status_as_error(false);
        let settings = settings.timeout_global(Some(Duration::from_secs(60)));
        let agent = ureq::Agent::from(settings.proxy(None).build());
        let request = http::Request::builder().method(method).uri(self.url(path));
        let request = (headers.iter()).fold(request, |all, &(name, value)| all.header(name, value));
        agent.run(request.body(()).unwrap()).unwrap()
    }
}

/// Fails the test after a minute.
pub fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_done() {
        assert!(started.elapsed().as_secs() < 60, "waited in vain: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
