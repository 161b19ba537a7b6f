//! Three nodes, their clients and the network between them and Redis, one event at a time.

use super::audit::{Book, Broken, Charge, Counting, DAY, Seen, check};
use crate::{
    Limit, ManualClock, Money, Policy, Resets,
    decide::Known,
    redis::{
        RedisStore,
        counting::{
            answer::StepAnswer,
            question::{Question, Subject},
            reading::Reading,
            reply::{Reply, Verdict},
            rules::StorePolicy,
            window::WindowCharge,
        },
        link::PATIENT,
        local::{Asking, Local, LocalWindow, accounts::Changes, outbox::Batch},
    },
};
use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub(super) const TOKENS: u32 = 400;
/// On the store's clock, in milliseconds. Midnight comes in the middle of a run.
const START: u64 = 1000 * DAY - 22_000;
const END: u64 = START + 45_000;
/// A node takes no answer later than this.
const DEADLINE: u64 = 250;

#[derive(Clone, Copy, PartialEq)]
enum Client {
    /// Sends bursts far above its limits, and settles some requests for less.
    Greedy,
    /// Stays just within its limits.
    Steady,
    /// Its override keeps changing.
    Changing,
}

const NAMES: [&str; 3] = ["greedy", "steady", "changing"];

#[derive(Clone, Copy, PartialEq)]
enum Weather {
    Calm,
    Lossy,
    LosesBatches,
    LosesConfirmations,
    Silent,
}

struct Process {
    local: Local,
    /// Its clock's reading at `START`, and how many milliseconds it counts in a second.
    clock: (u64, u64),
    weather: Weather,
    /// The sending of a batch that it waits for.
    awaits: Option<u64>,
    has_stopped: bool,
    /// When Redis last read a window for it.
    read_at: u64,
}

/// Each but the first belongs to a process. `sent` is on the store's clock.
enum Event {
    Upheaval,
    Request(Client),
    Settle {
        window: Arc<LocalWindow>,
        charge: usize,
        mark: u64,
    },
    Ask {
        client: Client,
        tokens: u32,
        asking: Asking,
        sent: u64,
    },
    Answer {
        client: Client,
        tokens: u32,
        asking: Asking,
        reply: Box<Reply>,
    },
    Listen,
    AskChanges {
        seen: u64,
        sent: u64,
    },
    Changes {
        changes: Changes,
        sent: u64,
    },
    Round,
    Batch {
        batch: Arc<Batch>,
        sent: u64,
    },
    Confirmation {
        batch: Arc<Batch>,
        readings: Vec<Reading>,
        sent: u64,
    },
}

struct Fleet<'a> {
    store: RedisStore,
    store_clock: ManualClock,
    rules: Arc<StorePolicy>,
    dice: u64,
    time: u64,
    events: BTreeMap<(u64, u64), (usize, Event)>,
    processes: Vec<Process>,
    running: [usize; 3],
    /// The first and the number of the nodes that get the traffic.
    favoured: (u64, u64),
    /// The two windows of the greedy client and of the steady one.
    books: [[Book; 2]; 2],
    /// When the changing client got each override. They rise.
    overrides: Vec<(u64, u32)>,
    broken: Broken,
    seen: &'a mut Seen,
}

/// The requests meet an account's window, and a limit on tokens that counts in this way.
pub(super) async fn run(url: &str, seed: u64, counting: Counting, seen: &mut Seen) -> Broken {
    let (rpm, most, tokens) = match counting {
        Counting::Rolling(seconds) => (
            500,
            TOKENS,
            Limit::new("tokens", TOKENS.into(), Duration::from_secs(seconds)),
        ),
        Counting::Bucket(rate) => (
            5000,
            TOKENS,
            Limit::new("tokens", rate, Duration::from_secs(1)).burst(TOKENS.into()),
        ),
        Counting::Daily => (5000, 900, Limit::calendar("tokens", 900, Resets::Day)),
    };
    let policy = Policy::builder()
        .tiers([(Money::default(), rpm)])
        .limit(tokens.by(["account"]).counts("tokens"));
    let store_clock = ManualClock::new();
    let store = RedisStore::builder(url)
        .policy(policy.build().unwrap())
        .prefix(&format!("seed-{seed}"))
        .clock(store_clock.clone())
        .deadline(PATIENT);
    let store = store.connect().await.unwrap();
    let book = |(limit, counting)| Book {
        limit,
        counting,
        charges: Vec::new(),
    };
    let mut fleet = Fleet {
        rules: store.0.rules.load_full(),
        store,
        store_clock,
        dice: seed,
        time: START,
        events: BTreeMap::new(),
        processes: Vec::new(),
        running: [0; 3],
        favoured: (0, 3),
        books: [(); 2].map(|()| [(rpm, Counting::Rolling(60)), (most, counting)].map(book)),
        overrides: Vec::new(),
        broken: Broken::new(),
        seen,
    };
    (0..3).for_each(|node| fleet.start(node));
    fleet.after(0, 0, Event::Upheaval);
    for client in [Client::Greedy, Client::Steady, Client::Changing] {
        fleet.after(0, 0, Event::Request(client));
    }
    while let Some(((time, _), (process, event))) = fleet.events.pop_first() {
        fleet.time = time;
        fleet.store_clock.set(Duration::from_millis(time));
        fleet.take(process, event).await;
    }
    fleet.check_at_rest().await;
    fleet.broken
}

fn charges(rules: &StorePolicy, tokens: u32) -> [WindowCharge<'_>; 2] {
    [
        rules.account.charge(1),
        rules.limits[0].charge(tokens.into()),
    ]
}

fn question<'a>(
    rules: &'a Arc<StorePolicy>,
    known: &'a Known,
    windows: &'a [WindowCharge<'a>],
) -> Question<'a> {
    Question {
        wants_counts: true,
        subject: Some(Subject::Named(known)),
        windows,
        ..Question::new(rules)
    }
}

impl Fleet<'_> {
    fn roll(&mut self, sides: u64) -> u64 {
        self.dice = self
            .dice
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.dice >> 33) % sides
    }

    fn after(&mut self, delay: u64, process: usize, event: Event) {
        let place = (self.time + delay, self.roll(1 << 31));
        self.events.insert(place, (process, event));
    }

    /// What recurs ends with the run.
    fn again(&mut self, delay: u64, process: usize, event: Event) {
        if self.time < END {
            self.after(delay, process, event);
        }
    }

    /// How long a message takes. `None` if it is lost.
    fn journey(&mut self, process: usize, longest: u64) -> Option<u64> {
        match self.processes[process].weather {
            Weather::Silent => None,
            Weather::Lossy => (self.roll(5) > 0).then(|| self.roll(longest)),
            _ => Some(self.roll(8)),
        }
    }

    fn answer(&mut self, process: usize, sent: u64, event: Event) {
        if let Some(delay) = self
            .journey(process, 200)
            .filter(|delay| self.time + delay < sent + DEADLINE)
        {
            self.after(delay, process, event);
        }
    }

    /// What a process's clock reads at a time of the store's.
    fn clock(&self, process: usize, time: u64) -> u64 {
        let (start, rate) = self.processes[process].clock;
        start + (time - START) * rate / 1000
    }

    fn start(&mut self, node: usize) {
        let clock = (self.roll(1 << 30), 990 + 10 * self.roll(3));
        let local = Local::new(self.store.0.names.clone(), false);
        self.running[node] = self.processes.len();
        self.processes.push(Process {
            local,
            clock,
            weather: Weather::Calm,
            awaits: None,
            has_stopped: false,
            read_at: 0,
        });
        self.after(0, self.running[node], Event::Listen);
        self.after(0, self.running[node], Event::Round);
    }

    async fn take(&mut self, id: usize, event: Event) {
        let (store, rules) = (self.store.0.clone(), self.rules.clone());
        let (time, now) = (self.time, self.clock(id, self.time));
        let local = &self.processes[id].local;
        match event {
            Event::Upheaval => self.upheaval().await,
            Event::Request(client) => self.request(client),
            Event::Ask {
                client,
                tokens,
                asking,
                sent,
            } => {
                let (known, windows) = (
                    Known::named(NAMES[client as usize]),
                    charges(&rules, tokens),
                );
                let reply = Box::new(store.ask(question(&rules, &known, &windows)).await.unwrap());
                self.processes[id].read_at = time;
                self.book_reply(client, tokens, &reply);
                self.answer(
                    id,
                    sent,
                    Event::Answer {
                        client,
                        tokens,
                        asking,
                        reply,
                    },
                );
            }
            Event::AskChanges { seen, sent } => {
                let changes = Changes::read(&store.link, &store.names, seen, PATIENT)
                    .await
                    .unwrap();
                self.answer(id, sent, Event::Changes { changes, sent });
            }
            Event::Batch { batch, sent } => {
                let readings = self.apply(id, &batch).await;
                self.processes[id].read_at = time;
                if self.processes[id].weather != Weather::LosesConfirmations {
                    self.answer(
                        id,
                        sent,
                        Event::Confirmation {
                            batch,
                            readings,
                            sent,
                        },
                    );
                }
            }
            _ if self.processes[id].has_stopped => {}
            Event::Answer {
                client,
                tokens,
                asking,
                reply,
            } => {
                let (known, windows) = (
                    Known::named(NAMES[client as usize]),
                    charges(&rules, tokens),
                );
                local.learn(asking, question(&rules, &known, &windows), &reply, now);
            }
            Event::Settle {
                window,
                charge,
                mark,
            } => {
                let book = &mut self.books[Client::Greedy as usize][1];
                let (rule, charge) = (&rules.limits[0], &mut book.charges[charge]);
                charge.settled /= 3;
                let weight = (rule.shape).settlement(
                    rule.limit,
                    charge.reserved.into(),
                    charge.settled.into(),
                );
                local.give_back(&window, mark, weight.unsigned_abs(), now);
            }
            Event::Listen => {
                let seen = local.accounts.changes_seen();
                if let Some(delay) = self.journey(id, 200) {
                    self.after(delay, id, Event::AskChanges { seen, sent: time });
                }
                self.again(DEADLINE, id, Event::Listen);
            }
            Event::Changes { changes, sent } => local.hear(&changes, self.clock(id, sent)..now),
            Event::Round => self.round(id),
            Event::Confirmation {
                batch,
                readings,
                sent,
            } if self.processes[id].awaits == Some(sent) => {
                local
                    .outbox
                    .confirm(&batch, &readings, self.clock(id, sent)..now);
                self.processes[id].awaits = None;
            }
            Event::Confirmation { .. } => {}
        }
    }

    async fn upheaval(&mut self) {
        use Weather::*;
        let weathers = [
            Calm,
            Calm,
            Calm,
            Lossy,
            Lossy,
            LosesBatches,
            LosesConfirmations,
            Silent,
        ];
        let node = self.roll(3) as usize;
        match self.roll(60) {
            0 => {
                self.processes[self.running[node]].has_stopped = true;
                self.seen.stops += 1;
                self.start(node);
            }
            1..=8 => self.favoured = (node as u64, 1 + self.roll(3)),
            9..=35 => self.processes[self.running[node]].weather = weathers[self.roll(8) as usize],
            _ => {
                let limit = 100_000 + self.overrides.len() as u32;
                self.store
                    .set_override("changing", Some(limit))
                    .await
                    .unwrap();
                self.overrides.push((self.time, limit));
            }
        }
        let pause = self.roll(500);
        self.again(pause, 0, Event::Upheaval);
    }

    fn request(&mut self, client: Client) {
        let (tokens, pause) = match client {
            Client::Greedy if self.roll(150) == 0 => (1, 3000),
            Client::Greedy => (1 + self.roll(8) as u32, self.roll(25)),
            Client::Steady => (5, 135),
            Client::Changing => (1, 60),
        };
        self.again(pause, 0, Event::Request(client));
        let node = (self.favoured.0 + self.roll(self.favoured.1)) % 3;
        let (id, rules) = (self.running[node as usize], self.rules.clone());
        let (local, now) = (&self.processes[id].local, self.clock(id, self.time));
        let (known, windows) = (
            Known::named(NAMES[client as usize]),
            charges(&rules, tokens),
        );
        let question = question(&rules, &known, &windows);
        let mut step = StepAnswer::default();
        let Ok(()) = local.charge(&question, now, &mut step) else {
            // As where the delivery that comes first has not arrived, which is the harder case.
            local
                .unconfirmed_of(question)
                .iter()
                .for_each(|it| local.outbox.hurry(it));
            let (asking, sent) = (local.asking(now), self.time);
            if let Some(delay) = self.journey(id, 200) {
                self.after(
                    delay,
                    id,
                    Event::Ask {
                        client,
                        tokens,
                        asking,
                        sent,
                    },
                );
            }
            return;
        };
        if !step.admitted {
            let (read_at, time) = (self.processes[id].read_at, self.time);
            check(
                &mut self.broken,
                time <= read_at + 1000,
                "a refusal is repeated for at most 1 s",
                || format!("{read_at} at {time}"),
            );
            self.seen.refused_from_memory += 1;
            return self.book_refusal(client);
        }
        let window = local.find_window(&windows[1], &step.account).unwrap();
        self.seen.local += 1;
        self.book(
            client,
            tokens,
            [0, 1].map(|at| step.windows[at].mark.unwrap()),
            Some(id),
        );
        if client == Client::Greedy && self.roll(3) == 0 {
            let delay = self.roll(1500);
            let charge = self.books[Client::Greedy as usize][1].charges.len() - 1;
            let mark = step.windows[1].mark.unwrap();
            self.after(
                delay,
                id,
                Event::Settle {
                    window,
                    charge,
                    mark,
                },
            );
        }
        if client == Client::Changing {
            let due = self
                .overrides
                .iter()
                .rfind(|(set, _)| set + 1000 <= self.time);
            let holds = step.stored.custom >= due.map(|it| it.1);
            check(&mut self.broken, holds, "a change holds within 1 s", || {
                format!("{due:?} at {}", self.time)
            });
        }
    }

    fn round(&mut self, id: usize) {
        self.again(50, id, Event::Round);
        let (sent, now) = (self.time, self.clock(id, self.time));
        let process = &mut self.processes[id];
        if process
            .awaits
            .is_some_and(|earlier| sent < earlier + DEADLINE)
        {
            return;
        }
        let Some(batch) =
            process
                .local
                .outbox
                .next_batch(None, now, process.local.clock.estimate(now))
        else {
            return;
        };
        self.seen.repeats += u32::from(process.awaits.replace(sent).is_some());
        let copies = match process.weather {
            Weather::LosesBatches => 0,
            Weather::Lossy => 2,
            _ => 1,
        };
        for longest in [100, 3000].into_iter().take(copies) {
            if let Some(delay) = self.journey(id, longest) {
                self.after(
                    delay,
                    id,
                    Event::Batch {
                        batch: batch.clone(),
                        sent,
                    },
                );
            }
        }
    }

    async fn apply(&self, id: usize, batch: &Batch) -> Vec<Reading> {
        let store = &self.store.0;
        let marker = store.names.marker(id as u64, None);
        batch.send(&store.link, &marker, PATIENT).await.unwrap()
    }

    fn book(&mut self, client: Client, tokens: u32, marks: [u64; 2], process: Option<usize>) {
        let books = self.books.get_mut(client as usize).into_iter().flatten();
        for ((book, amount), mark) in books.zip([1, tokens]).zip(marks) {
            let charge = Charge {
                time: self.time,
                tick: book.tick_of(mark),
                reserved: amount,
                settled: amount,
                process,
            };
            let over = book.add(charge, &mut self.broken);
            self.seen.most_over = self.seen.most_over.max(over);
        }
    }

    fn book_refusal(&mut self, client: Client) {
        self.seen.refused += 1;
        check(
            &mut self.broken,
            client == Client::Greedy,
            "no client within its limits is refused",
            || format!("at {}", self.time),
        );
    }

    fn book_reply(&mut self, client: Client, tokens: u32, reply: &Reply) {
        let rest = reply.rest.as_ref().unwrap();
        if rest.verdict == Verdict::Admitted {
            self.book(
                client,
                tokens,
                [0, 1].map(|at| rest.readings[at].mark),
                None,
            );
        } else {
            self.book_refusal(client);
            if let Some([_, of_tokens]) = self.books.get(client as usize) {
                of_tokens.check_refusal(tokens, self.time, &mut self.broken);
            }
        }
        for (book, reading) in self
            .books
            .get(client as usize)
            .into_iter()
            .flatten()
            .zip(&rest.readings)
        {
            book.check_reading(reading, &mut self.broken);
        }
    }

    async fn check_at_rest(&mut self) {
        for id in self.running {
            let (outbox, now) = (&self.processes[id].local.outbox, self.clock(id, self.time));
            while let Some(batch) = outbox.next_batch(None, u64::MAX, self.time) {
                outbox.confirm(&batch, &self.apply(id, &batch).await, now..now);
            }
        }
        for (name, books) in NAMES.into_iter().zip(&self.books) {
            let (known, windows) = (Known::named(name), charges(&self.rules, 1));
            let look = Question {
                charges: false,
                ..question(&self.rules, &known, &windows)
            };
            let rest = self.store.0.ask(look).await.unwrap().rest.unwrap();
            for (book, reading) in books.iter().zip(&rest.readings) {
                book.check_last_reading(
                    reading,
                    |id| self.processes[id].has_stopped,
                    &mut self.broken,
                );
            }
        }
    }
}
