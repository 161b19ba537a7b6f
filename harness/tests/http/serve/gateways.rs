//! The recipes in docs/recipes, run by the real nginx, Caddy and Traefik.

use super::{
    identity::Keys,
    report::{records, replayed},
};
use crate::support::{Connection, Host, Reply, Request, Server, echo, get, post, wait_until};
use serde_json::json;
use std::{
    fs::{self, File},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command},
};
use tempfile::TempDir;

const POLICY: &str = "[ip]\nlimit = 20\n[actions]\ncancel = 1";

#[derive(Clone, Copy, PartialEq)]
enum Program {
    Nginx,
    Caddy,
    Traefik,
}

struct Gateway {
    at: SocketAddr,
    process: Child,
    home: TempDir,
}

impl Gateway {
    /// Only the recipe's addresses are changed. Everything that it opens is on loopback.
    fn start(program: Program, limiter: &Server, api: &Host) -> Gateway {
        let home = TempDir::new().unwrap();
        let at = (TcpListener::bind("127.0.0.1:0").unwrap().local_addr()).unwrap();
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
            Program::Caddy => {
                let recipe = include_str!("../../../../docs/recipes/Caddyfile");
                let recipe = recipe.replace("api.example.com", &format!("http://:{}", at.port()));
                let text = format!("{{\nadmin off\ndefault_bind 127.0.0.1\n}}\n{recipe}");
                ("Caddyfile", text, "caddy run".to_owned())
            }
            Program::Traefik => {
                let recipe = include_str!("../../../../docs/recipes/traefik.yml");
                let command = format!(
                    "traefik --entrypoints.web.address={at} --providers.file.filename=api.yml \
                     --global.checknewversion=false --global.sendanonymoususage=false"
                );
                ("api.yml", recipe.to_owned(), command)
            }
        };
        let text = text
            .replace("127.0.0.1:8080", &limiter.at.to_string())
            .replace("127.0.0.1:3000", &api.at.to_string());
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
        TcpStream::connect(self.at).is_ok() && get("/").to(self.at).status == 401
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

/// With every header that a client might hope to gain by.
fn forged(request: Request, number: usize) -> Request {
    let address = format!("203.0.113.{number}");
    let headers = [
        ("X-Account-Id", "other"),
        ("X_Account_Id", "other"),
        ("x-account_id", "other"),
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

fn check_recipe(program: Program) {
    let api = Host::of(echo());
    let family = match program {
        Program::Nginx => "nginx",
        _ => "forwarded",
    };
    let flags = format!("--decide {family} --trusted-proxy 127.0.0.1 --public /docs");
    let limiter = Server::with_policy(POLICY, &Vec::from_iter(flags.split(' '))).with_key();
    let gateway = Gateway::start(program, &limiter, &api);

    let order = post("/orders?action=cancel", "application/json", "[1]").key("k1");
    let admitted = gateway.ask(2, forged(order.clone(), 0));
    let seen = admitted.json();
    assert_eq!(seen["headers"]["x-account-id"], "acme", "{admitted:?}");
    assert_eq!(seen["target"], "/orders?action=cancel");
    assert_eq!(seen["body"], "[1]");
    assert!(!admitted.text.contains("other"), "{admitted:?}");
    if program == Program::Nginx {
        assert_eq!(admitted.header("X-RateLimit-Remaining"), Some("119"));
    }

    let refused = gateway.ask(2, forged(order, 1));
    assert_eq!(refused.status, 429);
    assert_eq!(refused.header("X-RateLimit-DeniedBy"), Some("action"));
    assert_eq!(refused.json()["error"], "rate_limited");
    let wait: u32 = refused.header("Retry-After").unwrap().parse().unwrap();
    assert!((1..=60).contains(&wait));

    let public = gateway.ask(2, forged(get("/docs"), 2));
    assert_eq!(public.status, 200);
    assert!(!public.text.contains("other"), "{public:?}");
    assert_eq!(gateway.ask(2, forged(get("/orders"), 3)).status, 401);
    let twice = get("/?action=a&action=b").key("k1");
    assert_eq!(gateway.ask(2, twice).status, 400);
    let upload = post("/files", "multipart/form-data; boundary=b", "--b--");
    let upload = upload.header("Content-Encoding", "gzip").key("k1");
    assert_eq!(gateway.ask(2, upload).status, 200);

    let statuses = (0..21).map(|number| gateway.ask(3, forged(get("/docs"), number)).status);
    assert_eq!(Vec::from_iter(statuses), [&[200; 20][..], &[429]].concat());
    assert_eq!(gateway.ask(4, get("/docs")).status, 200);

    drop(limiter);
    assert!(gateway.ask(4, get("/docs")).status >= 500);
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
    check_recipe(Program::Caddy);
}

#[test]
#[ignore = "needs traefik"]
fn traefik_follows_its_recipe() {
    check_recipe(Program::Traefik);
}
