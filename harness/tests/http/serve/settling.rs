//! An upstream that fails, or settles wrongly.

use super::limits::{chat, settling, start};
use crate::support::{Host, get};

#[test]
fn an_upstream_that_fails_locks_nobody_out() {
    let server = start(&Host::hanging_up(), &[]);
    // Each reserves 4,000 of 5,000 tokens.
    assert_eq!([(); 3].map(|()| chat(1).to(server.at).status), [502; 3]);
}

#[test]
fn a_settlement_that_cannot_be_followed_is_counted_and_warned_of() {
    let upstream = settling();
    let server = start(&upstream, &[]);
    assert_eq!(chat(0).to(server.at).status, 200);
    assert_eq!(server.metric("unreadable_settlements_total"), 0);
    let misspelt = get("/chat/new").key("k1").header("X-Used", "token=50");
    assert_eq!(misspelt.to(server.at).status, 200);
    assert_eq!(server.metric("unreadable_settlements_total"), 1);
    server.wait_for_warning("X-RateLimit-Settle");
}
