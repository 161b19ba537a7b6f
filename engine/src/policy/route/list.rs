//! A policy's routes, and which of them a request meets.

use super::{
    Route,
    path::{self, Reading},
    pattern::Place,
    plain::{self, Rewritten},
    tree::{NotPlain, Tree},
};
use crate::policy::fault::{Fault, ensure};
use std::fmt;

const MAX_ROUTES: usize = 10_000;

#[derive(Clone, Default)]
pub(in crate::policy) struct Routes {
    pub(in crate::policy) list: Vec<Route>,
    tree: Tree,
}

/// What a method and a path come to under one list of routes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Routed {
    route: Option<u32>,
    /// The reading that matched. None for a path that is plain as it was sent.
    reading: Option<Reading>,
    /// The route is public, and so is this spelling of the path.
    pub(crate) is_public: bool,
    /// The other reading matches another route.
    pub(crate) is_ambiguous: bool,
}

impl Routed {
    #[inline]
    pub(crate) fn index(self) -> Option<usize> {
        self.route.map(|at| at as usize)
    }

    /// The attribute at this place of the path that was matched, still encoded.
    #[inline]
    pub(in crate::policy) fn segment(self, target: &str, place: Place) -> Option<&str> {
        let segment = match self.reading {
            None => plain::segment(target, place)?,
            Some(reading) => path::segment(target, reading, place.segment)?,
        };
        path::without_last(segment, place.suffix_bytes)
    }
}

impl Routes {
    pub(in crate::policy) fn add(&mut self, route: Route) -> Result<(), Fault> {
        let pattern = route.check()?;
        ensure(self.list.len() < MAX_ROUTES, "path", || {
            format!("a policy has at most {MAX_ROUTES} routes")
        })?;
        self.tree
            .add(self.list.len() as u32, pattern, route.methods.as_deref());
        self.list.push(route);
        Ok(())
    }

    #[inline]
    pub(in crate::policy) fn find(&self, method: &str, target: Option<&str>) -> Routed {
        match target {
            Some(target) if !self.list.is_empty() => self.find_target(method, target),
            _ => Routed::default(),
        }
    }

    fn find_target(&self, method: &str, target: &str) -> Routed {
        let as_sent = match target.starts_with('/') {
            true => self.tree.find(method, target.as_bytes()),
            false => Err(NotPlain),
        };
        match as_sent {
            Ok(route) => self.routed(route, target),
            Err(NotPlain) => self.find_rewritten(method, path::of_target(target)),
        }
    }

    #[cold]
    fn find_rewritten(&self, method: &str, path: &str) -> Routed {
        let search = |reading| {
            let mut plain = Rewritten::new();
            // One segment more than any pattern has tells as much as all of them.
            for segment in &path::segments(path, reading, self.tree.depth + 1) {
                plain.push(b'/');
                plain::push_segment(&mut plain, segment);
            }
            Some((self.tree.find(method, &plain).ok()??, reading))
        };
        let route = |(at, _): (u32, Reading)| &self.list[at as usize];
        let (found, is_ambiguous) = match [Reading::DecodeFirst, Reading::SplitFirst].map(search) {
            [Some(first), Some(second)] if first.0 != second.0 => {
                // With `..`, a cheap route's path could stand for any that the catch-all charges.
                let is_escape = || route(first).charges() && path::climbs(path);
                // The later route is the one that caught what the earlier one left.
                if first.0 < second.0 {
                    (Some(first), !route(second).is_catch_all_for(route(first)))
                } else if route(first).is_catch_all_for(route(second)) && !is_escape() {
                    (Some(second), false)
                } else {
                    (Some(first), true)
                }
            }
            [first, second] => (first.or(second), false),
        };
        Routed {
            reading: found.map(|(_, reading)| reading),
            is_ambiguous,
            ..self.routed(found.map(|(at, _)| at), path)
        }
    }

    #[inline]
    fn routed(&self, route: Option<u32>, path: &str) -> Routed {
        Routed {
            route,
            is_public: route.is_some_and(|at| self.list[at as usize].is_public_for(path)),
            ..Routed::default()
        }
    }
}

#[cfg(feature = "axum")]
impl crate::Policy {
    /// Of the path that the client sent and the one inside a nested router, that which routes go by.
    pub(crate) fn path_to_route<'a>(
        &self,
        method: &str,
        sent: &'a str,
        nested: &'a str,
    ) -> &'a str {
        let [by_sent, by_nested] = [sent, nested].map(|it| self.route(method, Some(it)).index());
        // `/*`, or `/api/*` that sets nothing, takes only what other routes leave.
        let gives_way = |at: usize| self.routes()[at].is_catch_all_for(&self.routes()[at]);
        match (by_sent, by_nested) {
            (None, Some(_)) => nested,
            (Some(at), Some(earlier)) if earlier < at && gives_way(at) => nested,
            _ => sent,
        }
    }
}

impl PartialEq for Routes {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

impl Eq for Routes {}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.list.fmt(f)
    }
}
