//! What each provider's documents say of an amount, and whether that is their last word.

use super::json::{Member, Scanner, Value};
use crate::policy::UsageSource;
use memchr::memmem::Finder;
use smol_str::SmolStr;

/// The first is the total, and a provider gives the others under one pair of names.
const OPENAI: [&str; 5] = [
    "total_tokens",
    "prompt_tokens",
    "completion_tokens",
    "input_tokens",
    "output_tokens",
];

/// None is part of another, and there is no total.
const ANTHROPIC: [&str; 4] = [
    "input_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "output_tokens",
];

/// How far an answer has come in telling one amount.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Silent,
    /// It has told the input, and the output is still to come.
    Begun,
    /// Its figure is true unless it goes on.
    Running,
    /// Its figure came after all of the text.
    Closing,
    /// It has said that it is complete.
    Done,
}

enum Members {
    OpenAi {
        usage: [Member; 5],
        of_response: [Member; 5],
        choices: Member,
    },
    Anthropic {
        usage: [Member; 4],
        of_message: [Member; 4],
        event: Member,
        /// Each is a running total, which a later one replaces.
        latest: [u64; 4],
    },
    Path(Member),
}

struct Figure {
    name: SmolStr,
    members: Members,
    amount: u64,
    stage: Stage,
}

/// The amounts that an answer's documents have told so far.
pub(super) struct Figures {
    scanner: Scanner,
    figures: Vec<Figure>,
    /// Quoted names. A document that tells anything has one of them.
    signs: Vec<Finder<'static>>,
    /// Whether the last document was OpenAI's chunk with the usage and no text.
    is_only_usage: bool,
}

/// What an answer has told of one amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::http) enum Told {
    Exactly(u64),
    AtLeast(u64),
}

impl Figures {
    pub(super) fn new<'a>(sources: impl Iterator<Item = &'a (SmolStr, UsageSource)>) -> Figures {
        let (mut scanner, mut figures, mut signs) = (Scanner::new(), Vec::new(), Vec::new());
        for (name, source) in sources {
            let sign = match source {
                UsageSource::Path(path) => path.rsplit('.').next().unwrap_or_default(),
                _ => "usage",
            };
            signs.push(Finder::new(&["\"", sign, "\""].concat()).into_owned());
            figures.push(Figure {
                name: name.clone(),
                members: Members::watch(source, &mut scanner),
                amount: 0,
                stage: Stage::Silent,
            });
        }
        Figures {
            scanner,
            figures,
            signs,
            is_only_usage: false,
        }
    }

    /// Reads on in a series of JSON documents, and tells whether one has ended.
    pub(super) fn read(&mut self, mut bytes: &[u8]) -> bool {
        let mut has_ended = false;
        while let Some(rest) = self.scanner.read(bytes) {
            (bytes, has_ended, self.is_only_usage) = (rest, true, false);
            for figure in &mut self.figures {
                self.is_only_usage |= figure.update(&self.scanner);
            }
        }
        has_ended
    }

    /// Tells whether the event had nothing but OpenAI's usage.
    pub(super) fn end_event(&mut self) -> bool {
        self.scanner.reset();
        std::mem::take(&mut self.is_only_usage)
    }

    /// The answer has said that it is complete, or has ended in good order.
    pub(super) fn end(&mut self) {
        self.figures.iter_mut().for_each(Figure::end);
    }

    #[inline]
    pub(super) fn are_done(&self) -> bool {
        self.figures.iter().all(|it| it.stage == Stage::Done)
    }

    /// So many of the first bytes can change nothing, if they are whole events.
    #[inline]
    pub(super) fn silent_length(&self, bytes: &[u8]) -> usize {
        // The event that ends the answer has no sign.
        if self.figures.iter().any(|it| it.stage >= Stage::Running) {
            return 0;
        }
        self.signs.iter().fold(bytes.len(), |length, sign| {
            let is_null = |at: usize| {
                let value = &bytes[at + sign.needle().len()..];
                value.starts_with(b":null") || value.starts_with(b": null")
            };
            let mut mentions = sign.find_iter(&bytes[..length]);
            mentions.find(|&at| !is_null(at)).unwrap_or(length)
        })
    }

    pub(super) fn told(&self) -> impl Iterator<Item = (&str, Told)> {
        self.figures.iter().map(|figure| match figure.stage {
            Stage::Closing | Stage::Done => (&*figure.name, Told::Exactly(figure.amount)),
            _ => (&*figure.name, Told::AtLeast(figure.amount)),
        })
    }
}

impl Members {
    fn watch(source: &UsageSource, scanner: &mut Scanner) -> Members {
        match source {
            UsageSource::OpenAi => Members::OpenAi {
                usage: OPENAI.map(|name| scanner.watch(["usage", name])),
                of_response: OPENAI.map(|name| scanner.watch(["response", "usage", name])),
                choices: scanner.watch(["choices"]),
            },
            UsageSource::Anthropic => Members::Anthropic {
                usage: ANTHROPIC.map(|name| scanner.watch(["usage", name])),
                of_message: ANTHROPIC.map(|name| scanner.watch(["message", "usage", name])),
                event: scanner.watch(["type"]),
                latest: [0; 4],
            },
            UsageSource::Path(path) => Members::Path(scanner.watch(path.split('.'))),
        }
    }
}

impl Figure {
    /// Takes in a document, and tells whether it had nothing but OpenAI's usage.
    fn update(&mut self, document: &Scanner) -> bool {
        let mut is_only_usage = false;
        let told = match &mut self.members {
            Members::OpenAi {
                usage,
                of_response,
                choices,
            } => {
                let total = |members: &[Member; 5]| {
                    let [total, parts @ ..] = members.map(|member| document.number(member));
                    total.or(parts.into_iter().flatten().reduce(u64::saturating_add))
                };
                let has_no_text = document.value(*choices) == Some(&Value::EmptyList);
                is_only_usage = has_no_text && total(usage).is_some();
                match (total(usage), total(of_response)) {
                    // A count of 0 may only hold the place of the true one.
                    (Some(amount @ 1..), _) if has_no_text => Some((amount, Stage::Closing)),
                    (None, Some(amount @ 1..)) => Some((amount, Stage::Done)),
                    (one, other) => one.or(other).map(|amount| (amount, Stage::Running)),
                }
            }
            Members::Anthropic {
                usage,
                of_message,
                event,
                latest,
            } => {
                if matches!(document.value(*event), Some(Value::Text(it)) if it == "message_stop") {
                    self.end();
                    return false;
                }
                let mut reached = None;
                for (members, stage) in [(of_message, Stage::Begun), (usage, Stage::Closing)] {
                    for (member, latest) in members.iter().zip(&mut *latest) {
                        if let Some(number) = document.number(*member) {
                            (*latest, reached) = (number, Some(stage));
                        }
                    }
                }
                reached.map(|stage| (latest.iter().fold(0, |a, b| b.saturating_add(a)), stage))
            }
            Members::Path(member) => document.number(*member).map(|it| (it, Stage::Running)),
        };
        if let Some(told) = told.filter(|_| self.stage != Stage::Done) {
            (self.amount, self.stage) = told;
        }
        is_only_usage
    }

    fn end(&mut self) {
        if self.stage >= Stage::Running {
            self.stage = Stage::Done;
        }
    }
}
