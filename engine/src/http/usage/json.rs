//! Picks a few members out of JSON that arrives in pieces.
//!
//! The parsers that can be fed in pieces keep each string whole, and a model's answer may be one
//! string of any length. This keeps 64 bytes. It follows strings and brackets, so that text never
//! passes for a member, and does not check the rest of the grammar.

use crate::wire::syntax::amount;
use memchr::memchr2;
use smallvec::SmallVec;
use smol_str::SmolStr;

const MAX_TOKEN_BYTES: usize = 64;
const ROOT: Member = Member(0);

/// A member that is looked for, from [`Scanner::watch`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Member(usize);

#[derive(PartialEq, Eq)]
pub(super) enum Value {
    Number(u64),
    Text(SmolStr),
    EmptyList,
}

struct Node {
    parent: Member,
    name: SmolStr,
    value: Option<Value>,
}

/// Where a state has a member, that is the one whose value is being read, if it is watched.
#[derive(Clone, Copy)]
enum State {
    BeforeDocument,
    BeforeName,
    Name,
    BeforeValue(Option<Member>),
    Scalar(Option<Member>),
    Text(Option<Member>),
    ListOpened(Member),
    /// So deep in a list or an object that holds nothing watched.
    Skipping(u64),
    SkippingText(u64),
    Broken,
}

pub(super) struct Scanner {
    nodes: Vec<Node>,
    /// The innermost open object that is not skipped.
    object: Member,
    state: State,
    /// The beginning of the name or value under way, as it is written.
    token: SmallVec<[u8; MAX_TOKEN_BYTES + 1]>,
    follows_backslash: bool,
}

impl Scanner {
    pub(super) fn new() -> Scanner {
        let mut nodes = Vec::with_capacity(16);
        nodes.push(Node {
            parent: ROOT,
            name: SmolStr::default(),
            value: None,
        });
        Scanner {
            nodes,
            object: ROOT,
            state: State::BeforeDocument,
            token: SmallVec::new(),
            follows_backslash: false,
        }
    }

    /// Looks for the member that these names lead to, from the document's top.
    pub(super) fn watch<'a>(&mut self, path: impl IntoIterator<Item = &'a str>) -> Member {
        path.into_iter().fold(ROOT, |parent, name| {
            self.child(parent, name.as_bytes()).unwrap_or_else(|| {
                self.nodes.push(Node {
                    parent,
                    name: name.into(),
                    value: None,
                });
                Member(self.nodes.len() - 1)
            })
        })
    }

    /// What the document that has just ended had there.
    pub(super) fn value(&self, member: Member) -> Option<&Value> {
        self.nodes[member.0].value.as_ref()
    }

    pub(super) fn number(&self, member: Member) -> Option<u64> {
        match self.value(member)? {
            Value::Number(number) => Some(*number),
            _ => None,
        }
    }

    /// Gives up a document that is unfinished or broken.
    pub(super) fn reset(&mut self) {
        (self.state, self.object, self.follows_backslash) = (State::BeforeDocument, ROOT, false);
    }

    /// Reads until a document ends, and then gives what is left. `None` if none ends here.
    pub(super) fn read<'b>(&mut self, mut bytes: &'b [u8]) -> Option<&'b [u8]> {
        loop {
            let (&byte, after) = bytes.split_first()?;
            let is_space = byte.is_ascii_whitespace();
            (self.state, bytes) = match self.state {
                State::Broken => return None,
                State::BeforeDocument if is_space || is_in_bom(byte) => (self.state, after),
                State::BeforeDocument if byte == b'{' => {
                    self.nodes.iter_mut().for_each(|node| node.value = None);
                    (State::BeforeName, after)
                }
                State::BeforeName if is_space || byte == b',' => (self.state, after),
                State::BeforeName if byte == b'"' => {
                    self.token.clear();
                    (State::Name, after)
                }
                State::BeforeName if byte == b'}' && self.object == ROOT => {
                    self.state = State::BeforeDocument;
                    return Some(after);
                }
                State::BeforeName if byte == b'}' => {
                    self.object = self.nodes[self.object.0].parent;
                    (self.state, after)
                }
                State::BeforeDocument | State::BeforeName => (State::Broken, after),
                State::Name => {
                    let rest = self.string(bytes, true)?;
                    (
                        State::BeforeValue(self.child(self.object, &self.token)),
                        rest,
                    )
                }
                State::BeforeValue(_) if is_space || byte == b':' => (self.state, after),
                State::BeforeValue(member) => (self.begin_value(member, byte), after),
                State::Scalar(member) if is_space || matches!(byte, b',' | b'}') => {
                    self.set(member, |token| amount(token).map(Value::Number));
                    (State::BeforeName, bytes)
                }
                State::Scalar(_) => {
                    self.keep(&[byte]);
                    (self.state, after)
                }
                State::Text(member) => {
                    let rest = self.string(bytes, member.is_some())?;
                    self.set(member, |token| Some(Value::Text(token.into())));
                    (State::BeforeName, rest)
                }
                State::ListOpened(_) if is_space => (self.state, after),
                State::ListOpened(member) => {
                    self.nodes[member.0].value = (byte == b']').then_some(Value::EmptyList);
                    (State::Skipping(1), bytes)
                }
                State::Skipping(depth) => {
                    let is_mark = |byte: &u8| matches!(byte, b'"' | b'{' | b'[' | b'}' | b']');
                    let at = bytes.iter().position(is_mark)?;
                    let state = match bytes[at] {
                        b'"' => State::SkippingText(depth),
                        b'{' | b'[' => State::Skipping(depth + 1),
                        _ if depth == 1 => State::BeforeName,
                        _ => State::Skipping(depth - 1),
                    };
                    (state, &bytes[at + 1..])
                }
                State::SkippingText(depth) => (State::Skipping(depth), self.string(bytes, false)?),
            };
        }
    }

    fn begin_value(&mut self, member: Option<Member>, first: u8) -> State {
        self.token.clear();
        match (first, member) {
            (b'"', _) => State::Text(member),
            (b'{', Some(member)) => {
                self.object = member;
                State::BeforeName
            }
            (b'[', Some(member)) => State::ListOpened(member),
            (b'{' | b'[', None) => State::Skipping(1),
            _ => {
                self.keep(&[first]);
                State::Scalar(member)
            }
        }
    }

    /// What follows the string under way. `None` if it goes on.
    fn string<'b>(&mut self, bytes: &'b [u8], is_kept: bool) -> Option<&'b [u8]> {
        let mut at = usize::from(self.follows_backslash);
        let end = loop {
            self.follows_backslash = at > bytes.len();
            match bytes.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
                Some(found) if bytes[at + found] == b'\\' => at += found + 2,
                found => break found.map(|found| at + found),
            }
        };
        if is_kept {
            self.keep(&bytes[..end.unwrap_or(bytes.len())]);
        }
        Some(&bytes[end? + 1..])
    }

    /// One byte too many marks a token as too long.
    fn keep(&mut self, bytes: &[u8]) {
        let room = MAX_TOKEN_BYTES + 1 - self.token.len();
        self.token
            .extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    fn set(&mut self, member: Option<Member>, read: impl FnOnce(&str) -> Option<Value>) {
        if let Some(member) = member {
            let token = str::from_utf8(&self.token).ok();
            let token = token.filter(|token| token.len() <= MAX_TOKEN_BYTES);
            self.nodes[member.0].value = token.and_then(read);
        }
    }

    fn child(&self, parent: Member, name: &[u8]) -> Option<Member> {
        let is_it = |node: &Node| node.parent == parent && node.name.as_bytes() == name;
        (self.nodes[1..].iter().position(is_it)).map(|at| Member(at + 1))
    }
}

/// Whether it is one of the bytes of a byte order mark, which may come one at a time.
pub(super) fn is_in_bom(byte: u8) -> bool {
    matches!(byte, 0xef | 0xbb | 0xbf)
}
