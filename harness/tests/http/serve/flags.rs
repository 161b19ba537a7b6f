//! Each flag reaches the layer, and a bad one is named.

use crate::support::{Host, Server, command, echo, get, post};
use tempfile::TempDir;

#[test]
fn proxies_public_paths_and_the_body_limit() {
    let flags = "--trusted-proxy 10.0.0.0/8 --trusted-proxy 127.0.0.1 --client-header Forwarded \
                 --public /docs --public /status --max-body 8";
    let server = Server::with_policy("[ip]\nlimit = 2", &Vec::from_iter(flags.split(' ')));
    let from = |client| get("/status").header("Forwarded", format!("for={client}, for=10.0.0.1"));
    let clients = ["1.1.1.1", "1.1.1.1", "2.2.2.2", "1.1.1.1"];
    assert_eq!(
        clients.map(|it| from(it).to(server.at).status),
        [200, 200, 200, 429]
    );
    assert_eq!(get("/docs/../orders").to(server.at).status, 401);
    assert_eq!(
        post("/", "application/json", "[1, 2, 3]")
            .to(server.at)
            .status,
        413
    );
}

#[test]
fn flags_come_from_the_environment_unless_they_are_given() {
    let mut serve = command("serve");
    serve.args(["--max-body", "100"]).envs([
        ("RINGLIMIT_MAX_BODY", "1"),
        ("RINGLIMIT_DB", "other.db"),
        ("RINGLIMIT_PUBLIC", "/docs,/status"),
        ("RINGLIMIT_SHADOW", "0"),
        ("RINGLIMIT_REDIS", ""),
    ]);
    let server = Server::spawn(&mut serve, TempDir::new().unwrap().into()).with_key();
    assert!(server.file("other.db").exists());
    let statuses = ["/docs", "/status", "/"].map(|path| get(path).to(server.at).status);
    assert_eq!(statuses, [200, 200, 401]);
    let request = post("/", "application/json", r#"{"key": "k1"}"#);
    assert_eq!(request.to(server.at).status, 200);

    let mut help = command("serve");
    let help = help
        .arg("--help")
        .env("RINGLIMIT_REDIS", "redis://:secret@127.0.0.1");
    assert!(!String::from_utf8_lossy(&help.output().unwrap().stdout).contains("secret"));
}

#[test]
fn with_a_key_header_the_other_places_belong_to_the_api() {
    let server = Server::start(&["--key-header", "X-API-Key"]).with_key();
    let request = post("/?key=color", "application/json", r#"{"key": "size"}"#).key("a user's");
    assert_eq!(request.header("X-API-Key", "k1").to(server.at).status, 200);
    assert_eq!(get("/?key=k1").key("k1").to(server.at).status, 401);
}

#[test]
fn a_wrong_key_in_the_head_is_refused_before_the_body_comes() {
    let server = Server::start(&["--timeout", "10m"]);
    let head = get("/")
        .key("guess")
        .header("Content-Type", "application/json");
    assert_eq!(
        head.header("Content-Length", 1000).to(server.at).status,
        401
    );
}

#[test]
fn headers_only_reads_no_parameters() {
    let server = Server::start(&["--headers-only"]).with_key();
    assert_eq!(get("/?key=k1").to(server.at).status, 401);
    let request = post("/?action=account_status", "application/json", "{").key("k1");
    assert_eq!(request.to(server.at).json()["ok"], true);
}

#[test]
fn shadow_passes_everything_on_and_counts_it() {
    let upstream = Host::of(echo());
    let flags = ["--shadow", "--upstream", &upstream.url()];
    let server = Server::with_policy("[actions]\ncancel = 0", &flags).with_key();
    for (key, account) in [("k1", Some("acme")), ("guess", None)] {
        let request = get("/?action=cancel")
            .key(key)
            .header("X-Account-Id", "other");
        let reply = request.to(server.at);
        assert_eq!((reply.status, &*reply.limits()), (200, "- - - - - - -"));
        assert_eq!(reply.json()["headers"]["x-account-id"].as_str(), account);
    }
    assert_eq!(
        server.metric(r#"requests_total{outcome="denied",layer="action"}"#),
        1
    );
    assert_eq!(
        server.metric(r#"requests_total{outcome="unauthorized"}"#),
        1
    );
}

#[test]
fn scripts_of_an_allowed_origin_can_read_a_refusal() {
    let (upstream, app) = (Host::of(echo()), "https://app.example");
    let server = Server::start(&["--allow-origin", app, "--upstream", &upstream.url()]).with_key();
    for (key, origin, allowed) in [
        ("guess", app, Some(app)),
        ("guess", "https://other.example", None),
        ("k1", app, None),
    ] {
        let reply = get("/").key(key).header("Origin", origin).to(server.at);
        assert_eq!(reply.header("Access-Control-Allow-Origin"), allowed);
        let exposed = ringlimit::HEADER_NAMES.join(", ");
        assert_eq!(
            reply.header("Access-Control-Expose-Headers"),
            Some(&*exposed)
        );
    }
}

#[test]
fn a_bad_flag_is_named_and_leaves_no_file() {
    let home = TempDir::new().unwrap();
    for (flags, cause) in [
        ("--upstream localhost:3000", "http://"),
        ("--upstream http://127.0.0.1:1/v1", "no path"),
        ("--upstream http://127.0.0.1:99999", "port"),
        ("--trusted-proxy 10.0.0.0/33", "range"),
        ("--public docs", "begin with /"),
        ("--timeout 0", "1ms"),
        ("--max-addresses 0", "ceiling"),
        ("--policy missing.toml", "missing.toml"),
        ("--on-outage local", "--redis"),
        ("--redis-prefix a", "--redis"),
        ("--counting local-first", "--redis"),
        ("--log-all", "needs --log"),
        ("--log no/such/folder", "--log"),
        ("--max-memory 1", "--max-memory"),
        ("--auth-cache 5s", "--auth-url"),
        ("--auth-url keys.example", "http://"),
        ("--decide nginx", "needs --trusted-proxy"),
        (
            "--decide nginx --trusted-proxy ::1 --upstream http://127.0.0.1:1",
            "--upstream",
        ),
        ("--account-header X-User", "needs --trusted-proxy"),
        (
            "--account-header X-A --key-header x-a --trusted-proxy ::1",
            "different",
        ),
        ("--key-header X-Forwarded-For", "--client-header"),
        (
            "--db a.db --redis redis://127.0.0.1:1",
            "cannot be used with",
        ),
    ] {
        let mut serve = command("serve");
        let output = serve
            .args(flags.split(' '))
            .current_dir(&home)
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{flags}");
        assert!(message.contains(cause), "{flags}: {message}");
    }
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
}
