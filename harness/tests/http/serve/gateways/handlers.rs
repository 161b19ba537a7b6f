//! The manual's handlers for `--decide api`, run by Python and Node.

use super::{Gateway, free_address};
use crate::{
    serve::{api::API, tickets::used},
    support::{Server, post, wait_until},
};

const MANUAL: &str = include_str!("../../../../../docs/deciding.md");

fn check_handler(command: &str, source: &str) {
    let (_, policy) = MANUAL.split_once("```toml\n").unwrap();
    let limiter = Server::with_policy(policy.split_once("```").unwrap().0, &API).with_key();
    let at = free_address();
    let source = source
        .replace("3000", &at.port().to_string())
        .replace("127.0.0.1:8080", &limiter.at.to_string());
    let (_, file) = command.split_once(' ').unwrap();
    let handler = Gateway::run(at, file, &source, command);
    let chat = |key, words| {
        let request = post("/chat", "text/plain", "word ".repeat(words));
        let mut connection = crate::support::Connection::open(handler.at);
        let reply = connection.ask(
            &request
                .header("X-API-Key", key)
                .header("Connection", "close"),
        );
        assert!(connection.is_closed());
        reply
    };
    let reaches = |tokens| {
        wait_until("it has settled", || {
            ["tokens", "streams"].map(|name| used(&limiter, name)) == [tokens, 0]
        });
    };

    let admitted = chat("k1", 3);
    assert_eq!(admitted.status, 200);
    assert_eq!(admitted.header("X-RateLimit-Remaining"), Some("119"));
    assert_eq!(admitted.header("X-RateLimit-Ticket"), None);
    reaches(3);
    assert_eq!(chat("k1", 7000).status, 200);
    reaches(7003);
    let refused = chat("k1", 0);
    assert_eq!(refused.header("X-RateLimit-DeniedBy"), Some("tokens"));
    assert_eq!((refused.status, chat("guess", 0).status), (429, 401));
    assert_eq!(used(&limiter, "tokens"), 7003);
}

#[test]
#[ignore = "needs python3"]
fn python_decides_and_settles() {
    let source = include_str!("../../../../../docs/recipes/handler.py");
    check_handler("python3 handler.py", source);
}

#[test]
#[ignore = "needs node"]
fn node_decides_and_settles() {
    let source = include_str!("../../../../../docs/recipes/handler.mjs");
    check_handler("node handler.mjs", source);
}
