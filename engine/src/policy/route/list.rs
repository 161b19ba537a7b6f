//! A policy's routes, and which of them a request meets.

use super::{
    Route,
    path::{self, Reading},
    tree::Tree,
};
use crate::policy::fault::{Fault, ensure};
use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

const MAX_ROUTES: usize = 10_000;

#[derive(Clone, Default)]
pub(in crate::policy) struct Routes {
    pub(in crate::policy) list: Vec<Route>,
    tree: Tree,
    /// The same only for copies of one list. 0 while it is empty.
    serial: u64,
}

/// What a method and a path come to under one list of routes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Routed {
    serial: u64,
    found: Option<(u32, Reading)>,
    /// The route is public, and so is this spelling of the path.
    pub(crate) is_public: bool,
    /// The other reading matches another route.
    pub(crate) is_ambiguous: bool,
}

impl Routed {
    #[inline]
    pub(crate) fn index(self) -> Option<usize> {
        self.found.map(|(at, _)| at as usize)
    }

    /// The segment at this place of the path that was matched, still encoded.
    pub(in crate::policy) fn segment(self, target: &str, at: usize) -> Option<&str> {
        let (_, reading) = self.found?;
        let segments = path::plain_segments(target, at + 1)
            .unwrap_or_else(|| path::segments(path::of_target(target), reading, at + 1));
        segments.get(at).copied()
    }
}

impl Routes {
    pub(in crate::policy) fn add(&mut self, route: Route) -> Result<(), Fault> {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let pattern = route.check()?;
        ensure(self.list.len() < MAX_ROUTES, "path", || {
            format!("a policy has at most {MAX_ROUTES} routes")
        })?;
        self.tree.add(self.list.len(), pattern);
        self.list.push(route);
        // Relaxed: the number only has to be new.
        self.serial = SERIALS.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Whether this list gave that result.
    #[inline]
    pub(in crate::policy) fn gave(&self, routed: Routed) -> bool {
        routed.serial == self.serial
    }

    #[inline]
    pub(in crate::policy) fn find(&self, method: &str, target: Option<&str>) -> Routed {
        match target {
            Some(target) if self.serial != 0 => self.find_target(method, target),
            _ => Routed {
                serial: self.serial,
                ..Routed::default()
            },
        }
    }

    fn find_target(&self, method: &str, target: &str) -> Routed {
        let most = self.tree.depth + 1;
        let search = |segments: &[&str], reading| {
            let at = self.tree.find(&self.list, method, segments)?;
            Some((at as u32, reading))
        };
        let (path, [first, second]) = match path::plain_segments(target, most) {
            Some(segments) => (target, [search(&segments, Reading::DecodeFirst); 2]),
            None => {
                let path = path::of_target(target);
                let under = |reading| search(&path::segments(path, reading, most), reading);
                (path, [Reading::DecodeFirst, Reading::SplitFirst].map(under))
            }
        };
        let found = first.or(second);
        Routed {
            serial: self.serial,
            found,
            is_public: found.is_some_and(|(at, _)| self.list[at as usize].is_public_for(path)),
            is_ambiguous: first
                .zip(second)
                .is_some_and(|(one, other)| one.0 != other.0),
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
