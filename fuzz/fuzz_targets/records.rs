//! Any bytes are refused or replayed as a trace, a table, a JSON log and an accounts file.

#![no_main]

mod replaying;

use replaying::replay;
use ringlimit_harness::{
    record::Event,
    replay::input::{Format, Options, accounts, trace},
};

/// Repeats take time in proportion, and find nothing more.
const MOST_REQUESTS: u64 = 10_000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = Options::default();
    let lines = bytes.split(|&byte| byte == b'\n');
    let mut requests = 0;
    for record in lines.filter_map(|line| trace::parse_line(line).ok()) {
        let written = record.to_string();
        assert_eq!(trace::parse_line(written.as_bytes()).unwrap(), record);
        if let Event::Request(request) = record.event {
            requests += u64::from(request.repeat);
        }
    }
    if requests <= MOST_REQUESTS
        && let Some(counts) = replay(bytes, Format::Trace, &options)
    {
        assert_eq!(counts.requests, requests);
    }

    replay(bytes, Format::Json, &options);
    // With a header in front, the rows get their share of the search.
    let under = |header: &str| [header.as_bytes(), bytes].concat();
    for table in [
        bytes,
        &under("t,ip,account,action,cost,path,user,tokens,duration\n"),
    ] {
        replay(table, Format::Table, &options);
    }
    for file in [bytes, &under("account,key,spend,rpm,plan\n")] {
        let rows = accounts::read(file).map_or(Vec::new(), |file| file.rows);
        assert!(rows.iter().all(|row| !row.account.is_empty()));
    }
});
