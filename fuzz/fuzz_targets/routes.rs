//! The path reader and the tree of routes, against the rules followed word for word.
//!
//! The first line of an input is a request, and each further line a route. Either may begin with a
//! method and a space, a route that begins with `+` is public, and one with a method sets an action.

#![no_main]

use percent_encoding::percent_decode_str;
use ringlimit::{Policy, Request, Route};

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
    let resolved = policy.resolve(&request);
    let found = resolved.route().map(|at| (at, resolved.attributes()));
    if !target.starts_with('/') {
        return;
    }
    let path = target.split(['?', '#']).next().unwrap();
    let [first, second] = [decoded_first(path), split_first(path)].map(|segments| {
        let mut routes = routes.iter().enumerate();
        routes.find_map(|(at, route)| Some((at, matches(route, method, &segments)?)))
    });
    let climbs = (decode(path).split('/')).any(|it| before_semicolon(it) == "..");
    let (right, is_ambiguous) = match (first, second) {
        (Some(one), Some(other)) if one.0 != other.0 => {
            let (earlier, later) = (&routes[one.0.min(other.0)], &routes[one.0.max(other.0)]);
            let escapes = one.0 > other.0 && climbs && later.action_name().is_some();
            match is_catch_all(later, earlier) && !escapes {
                true => (Some(one.min(other)), false),
                false => (Some(one), true),
            }
        }
        (first, second) => (first.or(second), false),
    };
    assert_eq!(resolved.is_ambiguous(), is_ambiguous);
    assert_eq!(found, right);
    let is_public = found.is_some_and(|(at, _)| is_public(&routes[at], path));
    assert_eq!(resolved.is_public(), is_public);
});

fn route(line: &str) -> Route {
    let rest = line.trim_start_matches('+');
    let route = match rest.split_once(' ') {
        Some((method, path)) => Route::new(path).methods([method]).action("a"),
        None => Route::new(rest),
    };
    route.public(rest != line)
}

fn pieces(route: &Route) -> Vec<&str> {
    Vec::from_iter(route.pattern().split('/').filter(|it| !it.is_empty()))
}

fn is_catch_all(route: &Route, other: &Route) -> bool {
    let sets_nothing = route.action_name().is_none() && !route.pattern().contains('{');
    match &pieces(route)[..] {
        ["*"] => true,
        [above @ .., "*"] => sets_nothing && pieces(other).starts_with(above),
        _ => false,
    }
}

/// The name and the suffix.
fn attribute(wanted: &str) -> Option<(&str, &str)> {
    wanted.strip_prefix('{')?.split_once('}')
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
    let mut wanted = pieces(route);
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
        if let Some((name, suffix)) = attribute(wanted) {
            let suffix = decode(suffix);
            let (value, end) =
                segment.split_at_checked(segment.len().checked_sub(suffix.len())?)?;
            if value.is_empty() || !end.eq_ignore_ascii_case(&suffix) {
                return None;
            }
            attributes.push((name.into(), value.trim_ascii().into()));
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
    let is_same = |(wanted, sent): (&str, &&str)| match attribute(wanted) {
        Some((_, suffix)) => sent.len() > suffix.len() && sent.ends_with(suffix),
        None => wanted == *sent,
    };
    let (lower, decoded) = (path.to_ascii_lowercase(), decode(path));
    route.is_public()
        && pair(route, &sent).is_some_and(|pairs| pairs.into_iter().all(is_same))
        && !(lower.contains("%2f") || lower.contains("%25"))
        && !decoded.split('/').any(|it| it == "." || it == "..")
        && !decoded.contains(|it: char| it.is_control() || it == '\\' || it == ';')
}
