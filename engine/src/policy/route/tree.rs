//! Finds the first route that matches, in a time that does not grow with their number.

use super::{
    Route,
    path::with_decoded,
    pattern::{Pattern, Segment},
};
use hashbrown::HashTable;

const NO_ROUTE: usize = usize::MAX;

/// A tree of segments. Node 0 is the root, and routes are known by their place in the policy.
#[derive(Clone, Default)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    literals: HashTable<Edge>,
    /// In bytes. No segment that decodes to more needs hashing.
    longest_literal: usize,
    /// The most segments in a pattern.
    pub(super) depth: usize,
}

#[derive(Clone, Default)]
struct Node {
    /// The first route that passes through here.
    first: usize,
    /// Where `{name}` leads.
    any: Option<usize>,
    has_literals: bool,
    /// The routes that end here, and those that end here in `*`, in order.
    ending: Vec<usize>,
    taking_rest: Vec<usize>,
}

#[derive(Clone)]
struct Edge {
    from: usize,
    /// Decoded.
    text: Box<str>,
    to: usize,
}

/// Only the operator adds edges, so the hash needs no key. It ignores ASCII case.
#[inline]
fn hash(from: usize, text: &str) -> u64 {
    let mix = |hash: u64, word: u64| {
        (hash.rotate_left(32) ^ (word | 0x2020_2020_2020_2020)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let (words, rest) = text.as_bytes().as_chunks();
    let rest = rest
        .iter()
        .fold(0, |word, &byte| word << 8 | u64::from(byte));
    let words = words.iter().map(|&word| u64::from_le_bytes(word));
    let hash = mix(words.fold(from as u64, mix), rest);
    hash ^ hash >> 32
}

impl Tree {
    /// Routes come in order.
    pub(super) fn add(&mut self, route: usize, pattern: &Pattern) {
        if self.nodes.is_empty() {
            self.grow(route);
        }
        let mut at = 0;
        for segment in &pattern.segments {
            at = match segment {
                Segment::Literal(text) => with_decoded(text, |text| self.join(at, text, route)),
                Segment::Attribute(_) => {
                    let next = self.nodes[at].any.unwrap_or_else(|| self.grow(route));
                    *self.nodes[at].any.insert(next)
                }
            };
        }
        match pattern.takes_rest {
            true => self.nodes[at].taking_rest.push(route),
            false => self.nodes[at].ending.push(route),
        }
        self.depth = self.depth.max(pattern.segments.len());
    }

    fn grow(&mut self, first: usize) -> usize {
        self.nodes.push(Node {
            first,
            ..Node::default()
        });
        self.nodes.len() - 1
    }

    fn join(&mut self, from: usize, text: &str, route: usize) -> usize {
        self.follow(from, text).unwrap_or_else(|| {
            let to = self.grow(route);
            self.nodes[from].has_literals = true;
            self.longest_literal = self.longest_literal.max(text.len());
            let edge = Edge {
                from,
                text: text.into(),
                to,
            };
            let rehash = |edge: &Edge| hash(edge.from, &edge.text);
            self.literals.insert_unique(hash(from, text), edge, rehash);
            to
        })
    }

    #[inline]
    fn follow(&self, from: usize, text: &str) -> Option<usize> {
        // The plain comparison is several times faster, and is the one that usually holds.
        let is_same = |edge: &Edge| {
            edge.from == from && (*edge.text == *text || edge.text.eq_ignore_ascii_case(text))
        };
        Some(self.literals.find(hash(from, text), is_same)?.to)
    }

    /// `segments` may be cut short at one more than [`depth`](Self::depth).
    #[inline]
    pub(super) fn find(&self, routes: &[Route], method: &str, segments: &[&str]) -> Option<usize> {
        let takes = |&route: &usize| routes[route].takes_method(method);
        Some(self.search(0, segments, &takes, NO_ROUTE)).filter(|&found| found != NO_ROUTE)
    }

    /// The first route below this node that matches, if it comes before `best`.
    fn search(
        &self,
        at: usize,
        segments: &[&str],
        takes: &impl Fn(&usize) -> bool,
        best: usize,
    ) -> usize {
        let Some(node) = self.nodes.get(at).filter(|node| node.first < best) else {
            return best;
        };
        let first_of = |routes: &[usize]| routes.iter().copied().find(takes).unwrap_or(NO_ROUTE);
        let mut best = best.min(first_of(&node.taking_rest));
        let Some((segment, rest)) = segments.split_first() else {
            return best.min(first_of(&node.ending));
        };
        // Decoding shrinks a text to a third at most.
        if node.has_literals
            && segment.len() <= 3 * self.longest_literal
            && let Some(next) = with_decoded(segment, |text| self.follow(at, text))
        {
            best = self.search(next, rest, takes, best);
        }
        node.any
            .map_or(best, |next| self.search(next, rest, takes, best))
    }
}
