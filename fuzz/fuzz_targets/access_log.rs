//! Any bytes are refused or replayed as an access log, and a line with a client and a time is a
//! request whatever follows.

#![no_main]

mod replaying;

use replaying::replay;
use ringlimit_harness::replay::input::{Format, Options};

const CLIENT_AND_TIME: &[u8] = b"10.0.0.1 - alice [10/Oct/2000:13:55:36 -0700] ";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut options = Options {
        trusted_proxy: vec!["10.0.0.0/8".parse().unwrap()],
        ..Options::default()
    };
    match ["client", "user", "query:account", ""][bytes.len() % 4] {
        "" => options.key_from = Some("query:key".parse().unwrap()),
        field => options.account_from = Some(field.parse().unwrap()),
    }
    let requests = |log: &[u8]| replay(log, Format::Log, &options).map(|counts| counts.requests);

    let lines: Vec<&[u8]> = bytes.split(|&byte| byte == b'\n').collect();
    assert!(requests(bytes) <= Some(lines.len() as u64));
    let with_starts = lines
        .iter()
        .map(|line| [CLIENT_AND_TIME, line, b"\n"].concat());
    let log: Vec<u8> = with_starts.flatten().collect();
    assert_eq!(requests(&log), Some(lines.len() as u64));
});
