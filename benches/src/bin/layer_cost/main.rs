//! What limiting by address adds to a request, beside tower-governor and actix-governor, on a
//! service with no socket.
//!
//! `cargo run --release -p ringlimit-benches --no-default-features --features actix --bin layer_cost`
//!
//! With `--features http` it leaves actix-web out.

#[cfg(feature = "actix")]
mod actix;
mod tower;

use anyhow::{Context as _, ensure};
use clap::{Parser, ValueEnum};
use ringlimit::{HeaderStyle, Quota};
use ringlimit_benches::instructions::{TURNS, counted, per_turn_of};
use rustix::time::{ClockId, clock_gettime};
use std::{
    hint::black_box,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

const CLIENTS: u32 = 1000;
const ROUNDS: usize = 101;
const TURNS_IN_A_ROUND: u32 = 2000;
const RESET: &str = "x-ratelimit-reset";
const HEADERS: [&str; 3] = ["x-ratelimit-limit", "x-ratelimit-remaining", RESET];

/// Measures the thread's CPU time in short rounds, in which the services take turns.
#[derive(Parser)]
struct Args {
    /// Count instructions under valgrind instead
    #[arg(long)]
    instructions: bool,
    /// Run one service, as FRAMEWORK,CASE,LIMITER; this is what valgrind is given
    #[arg(long, hide = true, value_delimiter = ',')]
    run: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Framework {
    Tower,
    #[cfg(feature = "actix")]
    Actix,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Case {
    /// The handler sets a content type, and the limiter its three headers.
    Headers,
    /// The same, but the handler sets no header, so the limiter's are the first in the map.
    OnlyHeaders,
    /// The limiter sends no headers.
    NoHeaders,
    /// Every request is refused, with each limiter's own body and headers.
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Limiter {
    None,
    Keyed,
    Governor,
    /// `RateLimitLayer::ip_only`, which is for tower alone.
    Policy,
}

impl Case {
    /// The time for one request, and the burst.
    fn bucket(self) -> (Duration, u32) {
        match self {
            Case::Refused => (Duration::from_secs(3600), 1),
            _ => (Duration::from_micros(1), 1000),
        }
    }

    fn quota(self) -> Quota {
        let (interval, burst) = self.bucket();
        Quota::new(1000, 1000 * interval).burst(burst.into())
    }

    fn styles(self) -> Option<HeaderStyle> {
        (self != Case::NoHeaders).then_some(HeaderStyle::XRateLimit)
    }

    fn sends_three_headers(self) -> bool {
        matches!(self, Case::Headers | Case::OnlyHeaders)
    }

    /// Neither of governor's middlewares sends a reset. A constant from the handler is the least
    /// that it could cost them.
    fn handler_sets_reset(self, limiter: Limiter) -> bool {
        limiter == Limiter::Governor && self.sends_three_headers()
    }
}

/// Serves the request of a turn, and gives its status. A list is given the headers' names.
type Turn = Box<dyn FnMut(u32, Option<&mut Vec<String>>) -> u16>;

fn peer(turn: u32) -> SocketAddr {
    SocketAddr::from((Ipv4Addr::from_bits(0xc612_0000 + turn % CLIENTS), 4000))
}

/// A service that has seen every client, and the status that it must give.
fn service(framework: Framework, case: Case, limiter: Limiter) -> anyhow::Result<(Turn, u16)> {
    let mut turn = match framework {
        Framework::Tower => tower::service(case, limiter)?,
        #[cfg(feature = "actix")]
        Framework::Actix => actix::service(case, limiter)?,
    };
    let mut names = Vec::new();
    for number in 0..CLIENTS {
        turn(number, (number == 0).then_some(&mut names));
    }
    names.retain(|name| name != "content-type");
    names.sort_unstable();
    let is_limited = limiter != Limiter::None;
    let expected = &HEADERS[..if is_limited && case.sends_three_headers() {
        3
    } else {
        0
    }];
    ensure!(
        case == Case::Refused || names == expected,
        "the headers are {names:?}"
    );
    Ok((
        turn,
        if is_limited && case == Case::Refused {
            429
        } else {
            200
        },
    ))
}

fn cpu_nanos() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// For each round, the nanoseconds of a request under each limiter.
fn time(framework: Framework, case: Case, limiters: [Limiter; 3]) -> anyhow::Result<Vec<[f64; 3]>> {
    let [bare, ours, theirs] = limiters.map(|limiter| service(framework, case, limiter));
    let mut services = [bare?, ours?, theirs?];
    let mut rounds = vec![[0.0; 3]; ROUNDS];
    for (round, times) in rounds.iter_mut().enumerate() {
        for at in (0..3).map(|step| (round + step) % 3) {
            let ((turn, status), start) = (&mut services[at], cpu_nanos());
            let is_right = (0..TURNS_IN_A_ROUND).all(|it| turn(black_box(it), None) == *status);
            times[at] = (cpu_nanos() - start) / f64::from(TURNS_IN_A_ROUND);
            ensure!(
                is_right,
                "{:?} gave another status than {status}",
                limiters[at]
            );
        }
    }
    Ok(rounds)
}

fn name(value: impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no value is hidden");
    value.get_name().to_owned()
}

fn count(
    framework: Framework,
    case: Case,
    limiters: [Limiter; 3],
) -> anyhow::Result<Vec<[f64; 3]>> {
    let path = |limiter| [name(framework), name(case), name(limiter)].join(",");
    let [bare, ours, theirs] = limiters.map(|limiter| per_turn_of(&path(limiter)));
    Ok(vec![[bare?, ours?, theirs?]])
}

fn run(names: &[String]) -> anyhow::Result<()> {
    fn parse<T: ValueEnum>(name: Option<&String>) -> anyhow::Result<T> {
        T::from_str(name.context("a name is missing")?, false).map_err(anyhow::Error::msg)
    }
    let (mut turn, status) = service(
        parse(names.first())?,
        parse(names.get(1))?,
        parse(names.get(2))?,
    )?;
    let right = counted(|number| turn(number, None), |&it| it == status);
    ensure!(right == TURNS, "{right} of {TURNS} got {status}");
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    if let Some(names) = args.run {
        return run(&names);
    }
    let unit = if args.instructions {
        "Instructions"
    } else {
        "Nanoseconds"
    };
    println!("{unit} of a bare request, and what each limiter adds");
    println!(
        "{:<28}{:>8}{:>11}{:>10}{:>7}",
        "", "bare", "ringlimit", "governor", "ratio"
    );
    let cases = |&framework| {
        (Case::value_variants().iter()).map(move |&case| (framework, case, Limiter::Keyed))
    };
    let keyed = Framework::value_variants().iter().flat_map(cases);
    for (framework, case, ours) in
        keyed.chain([(Framework::Tower, Case::OnlyHeaders, Limiter::Policy)])
    {
        let measure = if args.instructions { count } else { time };
        let rounds = measure(framework, case, [Limiter::None, ours, Limiter::Governor])?;
        let of = |figure: fn([f64; 3]) -> f64| median(rounds.iter().copied().map(figure));
        println!(
            "{:<28}{:>8.0}{:>11.0}{:>10.0}{:>7.2}",
            [name(framework), name(ours), name(case)].join(" "),
            of(|[bare, _, _]| bare),
            of(|[bare, ours, _]| ours - bare),
            of(|[bare, _, theirs]| theirs - bare),
            of(|[bare, ours, theirs]| (ours - bare) / (theirs - bare)),
        );
    }
    Ok(())
}
