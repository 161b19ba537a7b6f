//! `--decide api`: `POST /decide` and `POST /settle`, in JSON.

use super::Questions;
use crate::{
    record,
    replay::input::trace::parse_request,
    serve::{
        answer::Failure,
        connection::{App, Receiving},
        given::{Given, TERMS},
    },
};
use anyhow::{Context, Result, bail, ensure};
use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, Method, Request, StatusCode,
    header::{ALLOW, CONTENT_TYPE},
    request::Parts,
};
use ringlimit::http::Answer;
use serde::{Serialize, Serializer, ser::SerializeMap};
use std::borrow::Cow;

const MAX_BODY: usize = 64 << 10;
const MAX_REPEAT: u32 = 1000;

pub(in crate::serve) struct Api(pub(in crate::serve) Questions);

#[derive(Serialize)]
struct Decision<'a> {
    status: u16,
    account: Option<&'a str>,
    denied_by: Option<&'a str>,
    #[serde(serialize_with = "headers_of")]
    headers: &'a Answer,
    ticket: Option<&'a str>,
}

impl App for Api {
    async fn answer(&'static self, request: Request<Receiving>) -> Response {
        let (head, body) = request.into_parts();
        (self.route(&head, body).await).unwrap_or_else(Failure::into_response)
    }
}

impl Api {
    async fn route(&self, head: &Parts, body: Receiving) -> Result<Response, Failure> {
        let Api(questions) = self;
        questions.askers.check(head)?;
        let is_question = match head.uri.path() {
            "/decide" => true,
            "/settle" => false,
            _ => {
                let message = "the routes are POST /decide and POST /settle";
                return Err(Failure::new(StatusCode::NOT_FOUND, message));
            }
        };
        if head.method != Method::POST {
            let failure = Failure::new(StatusCode::METHOD_NOT_ALLOWED, "the method must be POST");
            return Ok(([(ALLOW, "POST")], failure).into_response());
        }
        let body = questions.read(body, MAX_BODY).await?;
        let text = object_in(&body.bytes).map_err(|error| questions.malformed(error))?;
        if !is_question {
            return Ok(questions
                .layers
                .desk
                .settle_json(text)
                .await?
                .into_response());
        }
        let (record, given) = read(text).map_err(|error| questions.malformed(error))?;
        let caller = match &given {
            Some(given) => Some(questions.caller(given).await),
            None => None,
        };
        for _ in 1..record.repeat {
            drop(Box::pin(questions.decide(head, &record, caller.clone())).await);
        }
        Ok(write(&questions.decide(head, &record, caller).await))
    }
}

fn read(text: &str) -> Result<(record::Request<Cow<'_, str>>, Option<Given>)> {
    let (record, term) = parse_request(text, TERMS)?;
    ensure!(
        record.repeat <= MAX_REPEAT,
        "repeat is {}, but a question may have at most {MAX_REPEAT}",
        record.repeat
    );
    let given = match (&record.caller, term) {
        (record::Caller::Account(_), Some(_)) => Given::parse(text.as_bytes())?,
        (record::Caller::Account(account), None) => Given::named(account)?,
        (_, Some(term)) => {
            bail!("{term} needs an account beside it")
        }
        (_, None) => return Ok((record, None)),
    };
    Ok((record, Some(given)))
}

/// Whatever its `Content-Type`, since `curl -d` names another.
fn object_in(body: &[u8]) -> Result<&str> {
    let text = str::from_utf8(body).ok().context("the body is not UTF-8")?;
    let text = text.trim_start_matches('\u{feff}').trim_ascii();
    ensure!(text.starts_with('{'), "the body must be a JSON object");
    Ok(text)
}

fn write(answer: &Answer) -> Response {
    let decision = Decision {
        status: answer.status().as_u16(),
        account: answer.account(),
        denied_by: answer.refusal().and_then(|it| it.denied_by_name()),
        headers: answer,
        ticket: answer.ticket(),
    };
    let mut json = Vec::with_capacity(512);
    serde_json::to_writer(&mut json, &decision).expect("its maps are by text");
    let mut response = Response::new(Body::from(json));
    let content_type = HeaderValue::from_static("application/json");
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

fn headers_of<S: Serializer>(answer: &Answer, serializer: S) -> Result<S::Ok, S::Error> {
    struct AsText(ringlimit::HeaderValue);
    impl Serialize for AsText {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_str(&self.0)
        }
    }
    let (mut map, mut written) = (serializer.serialize_map(None)?, Ok(()));
    answer.for_each_header(|name, value| {
        if written.is_ok() {
            written = map.serialize_entry(name, &AsText(value));
        }
    });
    written.and_then(|()| map.end())
}
