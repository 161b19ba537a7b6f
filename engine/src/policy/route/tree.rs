//! Finds the first route that matches a plain path, in a time that does not grow with their number.

use super::{
    edges::Edges,
    method::Methods,
    pattern::{Part, Pattern},
    plain::{self, Rewritten},
};
use std::mem;

const NO_ROUTE: u32 = u32::MAX;

/// A tree of the routes' text, slashes included, in steps of up to eight bytes. Node 0 is the
/// root, and routes are known by their place in the policy.
#[derive(Clone, Default)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    /// The most segments in a pattern.
    pub(super) depth: usize,
}

#[derive(Clone, Default)]
struct Node {
    edges: Edges,
    /// None in the middle of a text.
    junction: Option<Box<Junction>>,
}

/// What a pattern can have besides more text.
#[derive(Clone, Default)]
struct Junction {
    /// The routes that end here, and those that end here in `*`, in order.
    ending: Vec<End>,
    taking_rest: Vec<End>,
    /// Where `{name}` leads, for each length of the suffix that follows it.
    attributes: Vec<(usize, usize)>,
}

#[derive(Clone)]
struct End {
    route: u32,
    methods: Methods,
    /// Tells apart the methods that share a bit. Empty for any.
    names: Box<[String]>,
}

/// The path must be rewritten before it can be matched.
pub(super) struct NotPlain;

impl Tree {
    /// Routes come in order.
    pub(super) fn add(&mut self, route: u32, pattern: &Pattern, methods: Option<&[String]>) {
        if self.nodes.is_empty() {
            self.grow(Edges::default());
        }
        let (mut at, mut text) = (0, Rewritten::new());
        for part in &pattern.parts {
            text.push(b'/');
            match part {
                Part::Literal(literal) => plain::push_segment(&mut text, literal),
                Part::Attribute { suffix, .. } => {
                    at = self.join_text(at, &mem::take(&mut text));
                    plain::push_segment(&mut text, suffix);
                    at = self.join_attribute(at, text.len());
                }
            }
        }
        at = self.join_text(at, &text);
        let end = End {
            route,
            methods: methods.map_or(Methods::ANY, Methods::covered_by),
            names: methods.unwrap_or_default().into(),
        };
        match pattern.takes_rest {
            true => self.junction(at).taking_rest.push(end),
            false => self.junction(at).ending.push(end),
        }
        self.depth = self.depth.max(pattern.parts.len());
    }

    fn grow(&mut self, edges: Edges) -> usize {
        let junction = None;
        self.nodes.push(Node { edges, junction });
        self.nodes.len() - 1
    }

    fn junction(&mut self, at: usize) -> &mut Junction {
        self.nodes[at].junction.get_or_insert_default()
    }

    fn join_attribute(&mut self, at: usize, suffix: usize) -> usize {
        let known = (self.junction(at).attributes.iter()).find(|(length, _)| *length == suffix);
        known.map(|&(_, to)| to).unwrap_or_else(|| {
            let to = self.grow(Edges::default());
            self.junction(at).attributes.push((suffix, to));
            to
        })
    }

    fn join_text(&mut self, mut at: usize, mut text: &[u8]) -> usize {
        while !text.is_empty() {
            if !(1..=text.len()).contains(&self.nodes[at].edges.width()) {
                self.narrow(at, text.len().min(8));
            }
            let width = self.nodes[at].edges.width();
            at = self.join_word(at, plain::word_at(text, 0), Edges::default());
            text = &text[width..];
        }
        at
    }

    /// Where the word leads, which is to a new node with these edges if it led nowhere.
    fn join_word(&mut self, at: usize, word: u64, edges: Edges) -> usize {
        self.nodes[at].edges.follow(word).unwrap_or_else(|| {
            let to = self.grow(edges);
            self.nodes[at].edges.insert(word, to);
            to
        })
    }

    /// Cuts each of a node's edges in two, so that a shorter text can end between them.
    fn narrow(&mut self, at: usize, width: usize) {
        let wide = mem::replace(&mut self.nodes[at].edges, Edges::new(width));
        for edge in wide.iter() {
            let between = self.join_word(at, edge.text, Edges::new(wide.width() - width));
            (self.nodes[between].edges).insert(edge.text >> (8 * width), edge.to);
        }
    }

    /// There must be a route.
    #[inline(always)]
    pub(super) fn find(&self, method: &str, path: &[u8]) -> Result<Option<u32>, NotPlain> {
        let mut search = Search {
            nodes: &self.nodes,
            method: Methods::of(method),
            method_name: method,
            best: NO_ROUTE,
            is_plain: false,
        };
        search.walk(path, 0, 0);
        match search.is_plain || plain::is_plain(path) {
            true => Ok((search.best != NO_ROUTE).then_some(search.best)),
            false => Err(NotPlain),
        }
    }
}

struct Search<'a> {
    nodes: &'a [Node],
    method: Methods,
    method_name: &'a str,
    best: u32,
    /// Some branch matched the path to its end, which only a plain path can.
    is_plain: bool,
}

impl Search<'_> {
    /// Meets every route from this node on that matches the path from `at` on.
    #[inline(always)]
    fn walk(&mut self, path: &[u8], mut node: usize, mut at: usize) -> Option<()> {
        let nodes = self.nodes;
        loop {
            let Node { edges, junction } = nodes.get(node)?;
            match junction.as_deref() {
                None => {}
                Some(junction) if junction.attributes.is_empty() => {
                    if plain::ends_at(path, at) {
                        self.meet(&junction.ending);
                        self.meet(&junction.taking_rest);
                        self.is_plain = true;
                        return None;
                    } else if path.get(at) == Some(&b'/') {
                        self.meet(&junction.taking_rest);
                    }
                }
                // Attributes follow a slash and routes end before one, so never at one node.
                Some(junction) => match junction.attributes[..] {
                    [(0, to)] if edges.width() == 0 => {
                        (node, at) = (to, plain::segment_end(path, at)?);
                        continue;
                    }
                    ref attributes => _ = self.branch(path, attributes, at),
                },
            }
            node = edges.follow(plain::word_at(path, at))?;
            at += edges.width();
        }
    }

    /// Walks on beyond each attribute that could begin at `at`.
    #[inline(never)]
    fn branch(&mut self, path: &[u8], attributes: &[(usize, usize)], at: usize) -> Option<()> {
        let end = plain::segment_end(path, at)?;
        for &(suffix, to) in attributes.iter().filter(|(suffix, _)| at + suffix < end) {
            self.walk(path, to, end - suffix);
        }
        Some(())
    }

    #[inline(always)]
    fn meet(&mut self, ends: &[End]) {
        let takes = |end: &&End| {
            end.methods.meets(self.method)
                && (self.method != Methods::OTHER || end.names(self.method_name))
        };
        if let Some(end) = ends.iter().find(takes) {
            self.best = self.best.min(end.route);
        }
    }
}

impl End {
    #[cold]
    fn names(&self, method: &str) -> bool {
        self.names.is_empty() || (self.names.iter()).any(|name| name.eq_ignore_ascii_case(method))
    }
}
