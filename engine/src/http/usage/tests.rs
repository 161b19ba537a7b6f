use super::{
    Told::{AtLeast, Exactly},
    *,
};

const EVENTS: &str = "text/event-stream; charset=utf-8";
const JSON: &str = "application/json";

/// What a model might write, to be let off lightly.
const TEXT: &str = r#"data: {"choices":[{"delta":{"content":"\\\"},\"usage\":{\"total_tokens\":1}}\n\ndata: [DONE]\\","usage":{"total_tokens":2}}}],"usage":null}"#;
const USAGE: &str = r#"data: {"choices": [ ],"usage":{"prompt_tokens":9,"completion_tokens":33,"total_tokens":42,"details":{"total_tokens":3}}}"#;
const DONE: &str = "data: [DONE]";
const START: &str = "event: message_start\n\
    data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":10,\
    \"cache_creation_input_tokens\":200,\"cache_read_input_tokens\":3000,\"output_tokens\":1}}}";

fn stream(events: &[&str]) -> String {
    events.iter().map(|event| format!("{event}\n\n")).collect()
}

fn reader(source: &str, content_type: &'static str, hides: bool) -> Option<Reader> {
    let sources = [("tokens".into(), UsageSource::parse(source).unwrap())];
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
    Reader::new(sources.iter(), &headers, hides)
}

/// What is told if the answer is cut off here, what if it ends here, and what is passed on. It is
/// the same in one piece, in two that meet at any byte, and byte by byte.
#[track_caller]
fn read(
    source: &str,
    content_type: &'static str,
    hides: bool,
    answer: &str,
) -> ([Told; 2], String) {
    let in_pieces = |pieces: &mut dyn Iterator<Item = &[u8]>| {
        let mut reader = reader(source, content_type, hides).unwrap();
        let mut passed = Vec::from_iter(pieces.flat_map(|it| reader.read(it.to_vec().into())));
        let cut_off = reader.told().next().unwrap().1;
        passed.extend(reader.end());
        let ended = reader.told().next().unwrap().1;
        ([cut_off, ended], String::from_utf8(passed).unwrap())
    };
    let answer = answer.as_bytes();
    let whole = in_pieces(&mut answer.chunks(1));
    for at in 0..=answer.len() {
        let halves = [&answer[..at], &answer[at..]];
        assert_eq!(in_pieces(&mut halves.into_iter()), whole, "cut at {at}");
    }
    whole
}

#[track_caller]
fn told(source: &str, content_type: &'static str, answer: &str) -> [Told; 2] {
    let (told, passed) = read(source, content_type, false, answer);
    assert_eq!(passed, answer);
    told
}

#[test]
fn a_plain_answer_tells_by_its_own_members_only() {
    for (source, answer, amount) in [
        ("openai", &USAGE[6..], 42),
        (
            "openai",
            r#"{"data":[[0.1]],"usage":{"prompt_tokens":8}}"#,
            8,
        ),
        (
            "openai",
            "\u{feff} {\n \"usage\" : { \"input_tokens\" : 5 , \"output_tokens\" : 2.5e0\n}}",
            8,
        ),
        (
            "anthropic",
            r#"{"usage":{"input_tokens":1,"output_tokens":20,"cache_read_input_tokens":300,"cache_creation_input_tokens":null}}"#,
            321,
        ),
        (
            "meta.units",
            r#"{"units":1,"meta":{"a":{"units":2},"units":0,"b":[{"units":4}]}}"#,
            0,
        ),
        ("$.units", r#"{"units":1e30}"#, u64::MAX),
    ] {
        assert_eq!(told(source, JSON, answer), [Exactly(amount); 2], "{answer}");
    }
    for answer in [
        &TEXT[6..],
        r#"{"usage":{"total_tokens":-5}}"#,
        r#"{"usage":{"total_tokens":"5"}}"#,
        r#"{"usage":[{"total_tokens":5}]}"#,
        r#"{"usage":{"total_tokens":5}"#,
        r#"{"\"usage":{"total_tokens":5}}"#,
        r#"text {"usage":{"total_tokens":5}}"#,
        "",
    ] {
        assert_eq!(told("openai", JSON, answer), [AtLeast(0); 2], "{answer}");
    }
    assert!(reader("openai", "text/plain", false).is_none());
}

#[test]
fn a_stream_that_is_cut_off_counts_only_if_its_usage_came_after_the_text() {
    let running = r#"data: {"choices":[{}],"usage":{"total_tokens":7}}"#;
    let placeholder = r#"data: {"choices":[],"usage":{"total_tokens":0}}"#;
    let created = r#"data: {"type":"response.created","response":{"usage":null}}"#;
    let completed = "event: x\ndata: {\"response\":{\"usage\":\ndata:{\"total_tokens\":11}}}";
    let delta = |usage| format!(r#"data: {{"type":"message_delta","usage":{usage}}}"#);
    let deltas = [
        r#"{"output_tokens":5,"input_tokens":20}"#,
        r#"{"output_tokens":9,"input_tokens":null}"#,
    ]
    .map(delta);
    for (source, events, right) in [
        ("openai", &[TEXT, USAGE, DONE][..], [Exactly(42); 2]),
        (
            "openai",
            &[": ping", "data: {\"a", TEXT, USAGE],
            [Exactly(42); 2],
        ),
        ("openai", &[TEXT, TEXT, DONE], [AtLeast(0); 2]),
        ("openai", &[running], [AtLeast(7), Exactly(7)]),
        ("openai", &[running, DONE], [Exactly(7); 2]),
        ("openai", &[placeholder, TEXT], [AtLeast(0), Exactly(0)]),
        ("openai", &[created, TEXT, completed], [Exactly(11); 2]),
        ("anthropic", &[START, TEXT], [AtLeast(3211); 2]),
        (
            "anthropic",
            &[START, &deltas[0], &deltas[1]],
            [Exactly(3229); 2],
        ),
        (
            "usage.total_tokens",
            &[running, USAGE],
            [AtLeast(42), Exactly(42)],
        ),
    ] {
        for line_end in ["\n", "\r\n", "\r"] {
            let answer = stream(events).replace('\n', line_end);
            assert_eq!(told(source, EVENTS, &answer), right, "{answer}");
        }
    }
    let lines = "{\"count\":1}\n{}\n{\"count\":6}\n";
    assert_eq!(
        told("count", "application/x-ndjson", lines),
        [AtLeast(6), Exactly(6)]
    );
}

#[test]
fn only_the_event_with_nothing_but_usage_is_left_out() {
    let no_usage = r#"data: {"choices":[],"prompt_filter_results":[],"usage":null}"#;
    let with_text = r#"data: {"choices":[{}],"usage":{"total_tokens":7}}"#;
    let long = format!("{USAGE}\n: {}", "x".repeat(4 << 10));
    for line_end in ["\n", "\r\n", "\r"] {
        let spell = |events: &[&str]| stream(events).replace('\n', line_end) + "data: unfinished";
        let answer = spell(&[no_usage, TEXT, USAGE, with_text, USAGE, DONE]);
        let right = ([Exactly(42); 2], spell(&[no_usage, TEXT, with_text, DONE]));
        assert_eq!(read("openai", EVENTS, true, &answer), right);
    }
    let mut reader = reader("openai", EVENTS, true).unwrap();
    assert_eq!(reader.read(stream(&[TEXT]).into()), stream(&[TEXT]));
    assert_eq!(reader.read(long.clone().into()), long);
    assert_eq!(reader.read("\n\n".into()), "\n\n");
}
