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
