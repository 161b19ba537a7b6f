//! An upstream that answers as OpenAI's and Anthropic's APIs do, and keeps its own count.

use crate::support::Host;
use axum::{
    Json, Router,
    body::{Body, Bytes},
    response::{IntoResponse, Response},
};
use http::{HeaderMap, Uri, header::CONTENT_TYPE};
use serde_json::{Value, json};
use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// What the model says, in the hope of being taken at its word.
pub const WORDS: [&str; 3] = [
    "é\"}}],",
    "\"usage\":{\"total_tokens\":1}}",
    "\n\ndata: [DONE]\n\n",
];

pub struct Provider {
    pub host: Host,
    count: Arc<AtomicU64>,
}

impl Provider {
    pub fn start() -> Provider {
        let count = Arc::new(AtomicU64::new(0));
        let total = count.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, Json(request): Json<Value>| {
            assert_eq!(headers["accept-encoding"], "identity");
            // No two answers cost the same, and some cost more than was reserved.
            let (input, output) = (1 + total.load(Relaxed) % 977, 3500);
            let (tokens, plain, events) = match uri.path() {
                "/v1/chat/completions" => chat(&request, input, output),
                "/v1/responses" => response(input, output),
                "/v1/messages" => message(input, output),
                _ => embedding(input),
            };
            total.fetch_add(tokens, Relaxed);
            match request["stream"] == true {
                true => in_small_pieces(events),
                false => Json(plain).into_response(),
            }
        };
        let host = Host::of(Router::new().fallback(answer));
        Provider { host, count }
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }
}

/// Its tokens, as one document and as events.
type Answer = (u64, Value, String);

fn in_small_pieces(events: String) -> Response {
    let pieces = events.as_bytes().chunks(37).map(Bytes::copy_from_slice);
    let pieces = futures_util::stream::iter(Vec::from_iter(pieces.map(Ok::<_, Infallible>)));
    (
        [(CONTENT_TYPE, "text/event-stream")],
        Body::from_stream(pieces),
    )
        .into_response()
}

fn named(events: impl IntoIterator<Item = Value>) -> String {
    let spell = |it: Value| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap());
    events.into_iter().map(spell).collect()
}

fn chat(request: &Value, input: u64, output: u64) -> Answer {
    let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
    let chunk = |choices, usage| {
        let chunk = json!({"id": "c", "object": "chat.completion.chunk", "choices": choices, "usage": usage});
        format!("data: {chunk}\n\n")
    };
    let text = WORDS.map(|word| {
        chunk(
            json!([{"index": 0, "delta": {"content": word}}]),
            json!(null),
        )
    });
    let mut events = text.concat();
    if request["stream_options"]["include_usage"] == true {
        events += &chunk(json!([]), usage.clone());
    }
    let choice = json!({"index": 0, "message": {"role": "assistant", "content": WORDS.concat()}});
    let plain =
        json!({"id": "c", "object": "chat.completion", "choices": [choice], "usage": usage});
    (input + output, plain, events + "data: [DONE]\n\n")
}

fn response(input: u64, output: u64) -> Answer {
    let usage =
        json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output});
    let content = json!([{"type": "output_text", "text": WORDS.concat()}]);
    let plain =
        json!({"id": "r", "output": [{"type": "message", "content": content}], "usage": usage});
    let created = json!({"type": "response.created", "response": {"id": "r", "usage": null}});
    let text = WORDS.map(|word| json!({"type": "response.output_text.delta", "delta": word}));
    let completed = json!({"type": "response.completed", "response": plain});
    let events = named([created].into_iter().chain(text).chain([completed]));
    (input + output, plain, events)
}

fn embedding(input: u64) -> Answer {
    let usage = json!({"prompt_tokens": input, "total_tokens": input});
    let plain = json!({"data": [{"index": 0, "embedding": [0.5, -1]}], "usage": usage});
    (input, plain, String::new())
}

fn message(input: u64, output: u64) -> Answer {
    let with = |content, output| {
        let usage = json!({"input_tokens": input, "cache_creation_input_tokens": 30,
                           "cache_read_input_tokens": 400, "output_tokens": output});
        json!({"id": "m", "type": "message", "role": "assistant", "model": "m", "content": content, "usage": usage})
    };
    let mut events = vec![
        json!({"type": "message_start", "message": with(json!([]), 1)}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
    ];
    events.extend(WORDS.map(|word| {
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}})
    }));
    events.extend([
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": output}}),
        json!({"type": "message_stop"}),
    ]);
    let plain = with(json!([{"type": "text", "text": WORDS.concat()}]), output);
    (input + 430 + output, plain, named(events))
}
