//! The recipes in docs/recipes, run by the real nginx, Caddy, Traefik and Envoy.

mod envoy_rls;
mod handlers;

use super::{
    api::send,
    identity::Keys,
    report::{records, replayed},
    tickets::used,
};
use crate::support::{
    Connection, Host, Http2, Reply, Request, Server, echo, get, post, wait_until,
};
use axum::{middleware::map_response, response::Response};
use serde_json::json;
use std::{
    fs::{self, File},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command},
};
use tempfile::TempDir;

const POLICY: &str = r#"
ip = { limit = 20, blocked = ["127.0.0.9"] }
actions = { cancel = 1 }
header_styles = ["x-ratelimit", "ietf", "sdk"]
limits = [
    { name = "daily", limit = 100, per = "1d", by = ["account"], headers = true },
    { name = "images", limit = 1000, per = "1h", by = ["account"], counts = "images" },
    { name = "streams", limit = 1, in_flight = true, max_hold = "1h", by = ["account"], actions = ["draw"] },
]
routes = [
    { methods = ["DELETE"], path = "/orders/{id}", action = "cancel" },
    { path = "/draw", action = "draw", amounts = { images = 40 } },
]
"#;

#[derive(Clone, Copy, PartialEq)]
enum Program {
    Nginx,
    /// By the name of its command.
    Caddy(&'static str),
    Traefik,
    Envoy,
}

struct Gateway {
    at: SocketAddr,
    process: Child,
    home: TempDir,
}

impl Gateway {
    /// Only the recipe's addresses are changed. Everything that it opens is on loopback.
    fn start(program: Program, limiter: &Server, api: &Host) -> Gateway {
        let at = free_address();
        let (file, text, command) = match program {
            Program::Nginx => {
                let recipe = include_str!("../../../../docs/recipes/nginx.conf");
                let recipe = recipe.replace("listen 80;", &format!("listen {at};"));
                let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
                let folders = folders.map(|name| format!("{name}_temp_path .;")).concat();
                let text = format!(
                    "daemon off; master_process off; pid pid; events {{}}
                     http {{ access_log off; {folders} {recipe} }}"
                );
                let command = "nginx -p . -e stderr -c nginx.conf";
                ("nginx.conf", text, command.to_owned())
            }
            Program::Caddy(name) => {
                let recipe = include_str!("../../../../docs/recipes/Caddyfile");
                let recipe = recipe.replace("api.example.com", &format!("http://:{}", at.port()));
                let text = format!("{{\nadmin off\ndefault_bind 127.0.0.1\n}}\n{recipe}");
                ("Caddyfile", text, format!("{name} run"))
            }
            Program::Traefik => {
                let recipe = include_str!("../../../../docs/recipes/traefik.yml");
                let command = format!(
                    "traefik --entrypoints.web.address={at} --providers.file.filename=api.yml \
                     --global.checknewversion=false --global.sendanonymoususage=false"
                );
                ("api.yml", recipe.to_owned(), command)
            }
            Program::Envoy => {
                let port = |at: SocketAddr| format!("127.0.0.1, port_value: {} ", at.port());
                let text = include_str!("../../../../docs/recipes/envoy.yaml")
                    .replace("127.0.0.1, port_value: 8080 ", &port(limiter.at))
                    .replace("127.0.0.1, port_value: 3000 ", &port(api.at))
                    .replace("0.0.0.0, port_value: 80 ", &port(at));
                let command = "envoy -c envoy.yaml --concurrency 1 --disable-hot-restart";
                ("envoy.yaml", text, command.to_owned())
            }
        };
        let text = text
            .replace("127.0.0.1:8080", &limiter.at.to_string())
            .replace("127.0.0.1:3000", &api.at.to_string());
        Gateway::run(at, file, &text, &command)
    }

    /// Runs a program that listens at `at`, in a folder that holds this file.
    fn run(at: SocketAddr, file: &str, text: &str, command: &str) -> Gateway {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join(file), text).unwrap();
        let log = File::create(home.path().join("log")).unwrap();
        let (name, flags) = command.split_once(' ').unwrap();
        let mut command = Command::new(name);
        command.args(flags.split(' ')).current_dir(&home);
        command.envs(["XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|name| (name, home.path())));
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let process = process.unwrap_or_else(|error| panic!("cannot run {name}: {error}"));
        let mut gateway = Gateway { at, process, home };
        wait_until("the gateway asks the limiter", || gateway.is_ready());
        gateway
    }

    fn is_ready(&mut self) -> bool {
        let log = fs::read_to_string(self.home.path().join("log")).unwrap();
        assert!(self.process.try_wait().unwrap().is_none(), "{log}");
        TcpStream::connect(self.at).is_ok() && post("/", "text/plain", "").to(self.at).status == 401
    }

    /// From 127.0.0.`client`.
    fn ask(&self, client: u8, request: Request) -> Reply {
        Connection::open_from([127, 0, 0, client], self.at).ask(&request)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn free_address() -> SocketAddr {
    (TcpListener::bind("127.0.0.1:0").unwrap().local_addr()).unwrap()
}

/// With every header that a client might hope to gain by.
fn forged(request: Request, number: usize) -> Request {
    let address = format!("203.0.113.{number}");
    let headers = [
        ("X-Account-Id", "other"),
        ("X_Account_Id", "other"),
        ("x-account_id", "other"),
        ("X.Account.Id", "other"),
        ("x-account.id", "other"),
        ("X-RateLimit-Ticket", "other"),
        ("X_RateLimit_Ticket", "other"),
        ("x-ratelimit_ticket", "other"),
        ("X.RateLimit.Ticket", "other"),
        // A proxy removes the headers that this names.
        ("Connection", "X-Account-Id, X-RateLimit-Ticket"),
        ("X-Forwarded-For", &address),
        ("X-Real-IP", &address),
        ("X-Forwarded-Method", "OPTIONS"),
        ("X-Forwarded-Uri", "/docs"),
        ("X-Original-Method", "OPTIONS"),
        ("X-Original-URI", "/docs"),
    ];
    (headers.iter()).fold(request, |request, (name, value)| {
        request.header(name, value)
    })
}

/// An API that names an amount, and a ticket, in every answer.
fn settling_api() -> Host {
    Host::of(echo().layer(map_response(async |response: Response| {
        let ticket = ("X-RateLimit-Ticket", "echoed");
        ([("X-RateLimit-Settle", "tokens=5"), ticket], response)
    })))
}

fn start_limiter(flags: &str) -> Server {
    let flags = format!("{flags} --public /docs");
    Server::with_policy(POLICY, &Vec::from_iter(flags.split(' '))).with_key()
}

/// The same requests for whatever stands in front of the API.
fn check_front(at: SocketAddr, tells_limits_on_admission: bool) {
    let ask = |client, request| Connection::open_from([127, 0, 0, client], at).ask(&request);
    let cancel = Request::new("DELETE", "/orders/7?why=a%20b").key("k1");
    let cancel = cancel
        .header("Content-Type", "application/json")
        .body("[1]");
    let admitted = ask(2, forged(cancel.clone(), 0));
    let seen = admitted.json();
    assert_eq!(seen["headers"]["x-account-id"], "acme", "{admitted:?}");
    assert_eq!(seen["target"], "/orders/7?why=a%20b");
    assert_eq!(seen["body"], "[1]");
    assert!(!admitted.text.contains("other"), "{admitted:?}");
    assert_eq!(admitted.header("X-RateLimit-Settle"), None);
    if tells_limits_on_admission {
        assert_eq!(admitted.header("X-RateLimit-Remaining"), Some("119"));
        assert_eq!(admitted.header("X-RateLimit-Remaining-daily"), Some("99"));
        assert!(admitted.header("RateLimit-Policy").is_some());
    }

    let refused = ask(2, forged(cancel, 1));
    assert_eq!(refused.status, 429);
    assert_eq!(refused.header("X-RateLimit-DeniedBy"), Some("action"));
    assert_eq!(refused.header("X-RateLimit-Limit-daily"), Some("100"));
    assert_eq!(refused.json()["error"], "rate_limited");
    let wait: u32 = refused.header("Retry-After").unwrap().parse().unwrap();
    assert!((1..=60).contains(&wait));
    assert!(refused.header("RateLimit").is_some() && refused.header("retry-after-ms").is_some());

    let public = ask(2, forged(get("/docs"), 2));
    let account = public.json()["headers"]["x-account-id"].clone();
    assert_eq!(account.as_str().unwrap_or_default(), "", "{public:?}");
    assert!(!public.text.contains("other"), "{public:?}");
    let stranger = ask(2, forged(get("/orders"), 3));
    assert_eq!(stranger.status, 401);
    assert_eq!(stranger.json()["error"], "unauthorized");
    assert!(stranger.header("WWW-Authenticate").is_some());
    assert_eq!(ask(2, get("/docs/../orders")).status, 401);
    let by_header = ask(2, get("/orders").header("X-API-Key", "k1"));
    assert_eq!(by_header.json()["headers"]["x-account-id"], "acme");
    let twice = get("/").key("k1").header("X-API-Key", "k2");
    assert_eq!(ask(2, twice).status, 400);
    let upload = post("/files", "multipart/form-data; boundary=b", "--b--");
    let upload = upload.header("Content-Encoding", "gzip").key("k1");
    assert_eq!(ask(2, upload).json()["body"], "--b--");
    let call = ask(2, post("/a.B/C", "application/grpc", ""));
    assert!(call.status == 401 || call.header("grpc-status") == Some("16"));

    let statuses = (0..21).map(|number| ask(3, forged(get("/docs"), number)).status);
    assert_eq!(Vec::from_iter(statuses), [&[200; 20][..], &[429]].concat());
    assert_eq!(ask(4, get("/docs")).status, 200);
    assert_eq!(ask(9, forged(get("/docs"), 0)).status, 403);
}

/// The upstream gets a ticket that settles, and the client neither sees nor supplies one.
fn check_ticket(at: SocketAddr, limiter: &Server, holds_until_settled: bool) {
    let ask = |request| Connection::open_from([127, 0, 0, 6], at).ask(&forged(request, 0));
    let plain = ask(get("/orders").key("k1")).json();
    let ticket = &plain["headers"]["x-ratelimit-ticket"];
    assert_eq!(ticket.as_str().unwrap_or_default(), "");

    let admitted = ask(get("/draw").key("k1"));
    assert_eq!(admitted.header("X-RateLimit-Ticket"), None);
    assert!(!admitted.text.contains("other"), "{admitted:?}");
    assert_eq!(used(limiter, "images"), 40);
    if holds_until_settled {
        let refused = ask(get("/draw").key("k1"));
        assert_eq!(refused.header("X-RateLimit-DeniedBy"), Some("streams"));
    }
    let ticket = &admitted.json()["headers"]["x-ratelimit-ticket"];
    let settlement = json!({"ticket": ticket, "amounts": {"images": 3}});
    let settle = || send(limiter.admin, "/settle", &settlement).status;
    assert_eq!([settle(), settle()], [204, 409]);
    assert_eq!((used(limiter, "images"), used(limiter, "streams")), (3, 0));
}

fn check_recipe(program: Program) {
    let api = settling_api();
    let family = match program {
        Program::Nginx => "nginx",
        Program::Envoy => "envoy",
        _ => "forwarded",
    };
    let limiter = start_limiter(&format!("--decide {family} --trusted-proxy 127.0.0.1"));
    let gateway = Gateway::start(program, &limiter, &api);
    check_front(gateway.at, family != "forwarded");
    check_ticket(gateway.at, &limiter, true);

    assert_eq!(gateway.ask(4, get("/?action=cancel&key=k1")).status, 429);
    let status = gateway.ask(4, get("/?action=account_status").key("k1"));
    assert_eq!(status.json()["headers"]["x-account-id"], "acme");
    if program == Program::Envoy {
        let call = http::Request::post("http://api.example/a.B/C");
        let call = call.header("content-type", "application/grpc");
        let answer = Http2::open(api.runtime.handle(), gateway.at).ask(call);
        assert_eq!(answer.headers()["grpc-status"], "16");
    }

    // One that the gateway closed after each refusal would leave none.
    for _ in 0..30 {
        assert!([401, 429].contains(&gateway.ask(5, get("/orders")).status));
    }
    assert!(limiter.metric("connections") > 0);
    assert!(!limiter.log().contains("share one window"));

    drop(limiter);
    assert!(gateway.ask(4, get("/docs")).status >= 500);
}

#[test]
fn the_proxy_does_what_the_recipes_do() {
    let api = settling_api();
    let proxy = start_limiter(&format!("--headers-only --upstream {}", api.url()));
    check_front(proxy.at, true);
    check_ticket(proxy.at, &proxy, false);
}

#[test]
#[ignore = "needs nginx"]
fn nginx_follows_its_recipe() {
    check_recipe(Program::Nginx);
}

const REST_POLICY: &str = r#"
actions = { cancel = 2 }
ip = { limit = 12 }
limits = [
    { name = "daily", limit = 6, per = "1d", by = ["account"] },
    { name = "reset", limit = 1, per = "1h", by = ["user"] },
]
routes = [
    { methods = ["DELETE"], path = "/orders/{id}", action = "cancel" },
    { path = "/reset/{user}", public = true },
]
"#;

#[test]
#[ignore = "needs nginx"]
fn nginx_leaves_a_log_whose_replay_refuses_the_same_requests() {
    let api = Host::of(echo());
    let keys = Keys::start(&[
        ("k1", 200, r#"{"account": "acme"}"#),
        ("k2", 200, r#"{"account": "globex"}"#),
        ("k3", 200, r#"{"account": "quiet"}"#),
    ]);
    let flags = format!(
        "--decide nginx --trusted-proxy 127.0.0.1 --headers-only --auth-url {} \
         --log log.jsonl --log-all",
        keys.url()
    );
    let limiter = Server::with_policy(REST_POLICY, &Vec::from_iter(flags.split(' ')));
    let gateway = Gateway::start(Program::Nginx, &limiter, &api);
    let mut answers = Vec::new();
    for (client, request, times, refused) in [
        (2, get("/orders?key=color").key("k1"), 8, 2),
        (3, Request::new("DELETE", "/orders/7").key("k2"), 3, 1),
        (4, get("/orders").key("guess"), 15, 3),
        (5, get("/reset/alice"), 2, 1),
        (6, get("/orders").key("k3"), 3, 0),
    ] {
        let ask = |_| gateway.ask(client, request.clone());
        let replies = Vec::from_iter((0..times).map(ask));
        assert_eq!(
            replies.iter().filter(|it| it.status == 429).count(),
            refused
        );
        let answer = |it: &Reply| json!([it.status, it.header("X-RateLimit-DeniedBy")]);
        answers.extend(replies.iter().map(answer));
    }

    // The first line is of the request that found the gateway ready.
    records(&limiter, "log.jsonl", 1 + answers.len());
    assert_eq!(replayed(&limiter, "X-RateLimit-DeniedBy")[1..], answers);
}

#[test]
#[ignore = "needs caddy"]
fn caddy_follows_its_recipe() {
    check_recipe(Program::Caddy("caddy"));
}

/// Its `copy_headers` keeps a client's own header if the answer's is empty.
#[test]
#[ignore = "needs Caddy 2.11.1, as caddy-2.11.1"]
fn caddy_2_11_1_follows_its_recipe() {
    check_recipe(Program::Caddy("caddy-2.11.1"));
}

#[test]
#[ignore = "needs envoy"]
fn envoy_follows_its_recipe() {
    check_recipe(Program::Envoy);
}

#[test]
#[ignore = "needs traefik"]
fn traefik_follows_its_recipe() {
    check_recipe(Program::Traefik);
}
