//! The path reader and the tree of routes, against the rules followed word for word.
//!
//! The first line of an input is a request, and each further line a route. Either may begin with a
//! method and a space, and a route that begins with `+` is public.

#![no_main]

use percent_encoding::percent_decode_str;
use ringlimit::{Policy, Request, Route, internal::Resolved};

type Attributes = Vec<(String, String)>;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n');
    let request = lines.next().unwrap_or_default();
    let (method, target) = request.split_once(' ').unwrap_or(("GET", request));
    let is_valid = |route: &Route| Policy::builder().route(route.clone()).build().is_ok();
    let routes = Vec::from_iter(lines.take(16).map(route).filter(is_valid));
    let policy = (routes.iter().cloned()).fold(Policy::builder(), |it, route| it.route(route));
    let policy = policy.build().unwrap();

    let request = Request::new().method(method).path(target);
    let resolved = Resolved::new(&policy, &request);
    let found = resolved.route().map(|at| (at, resolved.attributes()));
    if !target.starts_with('/') {
        return;
    }
    let path = target.split(['?', '#']).next().unwrap();
    let [first, second] = [decoded_first(path), split_first(path)].map(|segments| {
        let mut routes = routes.iter().enumerate();
        routes.find_map(|(at, route)| Some((at, matches(route, method, &segments)?)))
    });
    let is_ambiguous = matches!((&first, &second), (Some(one), Some(other)) if one.0 != other.0);
    assert_eq!(resolved.is_ambiguous(), is_ambiguous);
    assert_eq!(found, first.or(second));
    let is_public = found.is_some_and(|(at, _)| is_public(&routes[at], path));
    assert_eq!(resolved.is_public(), is_public);
});

fn route(line: &str) -> Route {
    let rest = line.trim_start_matches('+');
    let route = match rest.split_once(' ') {
        Some((method, path)) => Route::new(path).methods([method]),
        None => Route::new(rest),
    };
    route.public(rest != line)
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

fn before_semicolon(segment: &str) -> String {
    segment.split(';').next().unwrap().into()
}

fn decoded_first(path: &str) -> Vec<String> {
    let mut segments = Vec::new();
    for segment in decode(path).split('/').map(before_semicolon) {
        match &*segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments
}

fn split_first(path: &str) -> Vec<String> {
    let segments = path.split('/').map(|it| before_semicolon(&decode(it)));
    segments.filter(|segment| !segment.is_empty()).collect()
}

/// A route's segments beside the path's, if there are as many as it needs.
fn pair<'a, T>(route: &'a Route, segments: &'a [T]) -> Option<Vec<(&'a str, &'a T)>> {
    let mut wanted = Vec::from_iter(route.pattern().split('/').filter(|it| !it.is_empty()));
    let takes_rest = wanted.pop_if(|last| *last == "*").is_some();
    (segments.len() == wanted.len() || takes_rest && segments.len() > wanted.len())
        .then(|| wanted.into_iter().zip(segments).collect())
}

fn matches(route: &Route, method: &str, segments: &[String]) -> Option<Attributes> {
    let (methods, method) = (route.method_names(), method.to_ascii_uppercase());
    let covers = |known: &String| *known == method || known == "GET" && method == "HEAD";
    if !methods.is_empty() && !methods.iter().any(covers) {
        return None;
    }
    let mut attributes = Attributes::new();
    for (wanted, segment) in pair(route, segments)? {
        if wanted.starts_with('{') {
            let name = wanted.trim_matches(['{', '}']);
            attributes.push((name.into(), segment.trim_ascii().into()));
        } else if !decode(wanted).eq_ignore_ascii_case(segment) {
            return None;
        }
    }
    attributes.retain(|(_, value)| !value.is_empty());
    attributes.sort();
    Some(attributes)
}

fn is_public(route: &Route, path: &str) -> bool {
    let sent = Vec::from_iter(path.strip_suffix('/').unwrap_or(path).split('/').skip(1));
    let is_same = |(wanted, sent): (&str, &&str)| match wanted.starts_with('{') {
        true => !sent.is_empty(),
        false => wanted == *sent,
    };
    let (lower, decoded) = (path.to_ascii_lowercase(), decode(path));
    route.is_public()
        && pair(route, &sent).is_some_and(|pairs| pairs.into_iter().all(is_same))
        && !(lower.contains("%2f") || lower.contains("%25"))
        && !decoded.split('/').any(|it| it == "." || it == "..")
        && !decoded.contains(|it: char| it.is_control() || it == '\\' || it == ';')
}
