//! Each limiter against an exact log of timestamps. Two peers have no clock to inject, so this
//! runs in real time, for 130 s.

use clap::ValueEnum;
use ringlimit::Policy;
use ringlimit_benches::{
    limiters::{Contender, Limiter, Limits, Pingora, Setup, Visitor, name},
    traffic,
};
use std::{
    net::IpAddr,
    thread,
    time::{Duration, Instant},
};

const LIMIT: usize = 120;
const TICK: Duration = Duration::from_millis(50);
const TICKS_A_SECOND: usize = 20;
const CLIENTS: usize = 440;

type Decide = Box<dyn Fn(IpAddr) -> bool>;

struct Boxed;

impl Visitor for Boxed {
    type Output = Decide;

    fn visit<C: Contender + 'static>(self) -> Decide {
        let limiter = C::new(Setup::for_addresses(CLIENTS, Limits::all(LIMIT as u32)));
        Box::new(move |ip| limiter.address(ip))
    }
}

/// The requests that a client tries in a tick, and whether it holds back to keep its limit.
/// Clients start at different points of a second.
fn behaviour(client: usize, tick: usize) -> (usize, bool) {
    let Some(age) = tick.checked_sub(client % TICKS_A_SECOND) else {
        return (0, true);
    };
    match client / TICKS_A_SECOND {
        // Flat out from the start, or after one request and 58 idle seconds.
        0 => (LIMIT, false),
        1 => (
            if age >= 58 * TICKS_A_SECOND {
                LIMIT
            } else {
                usize::from(age == 0)
            },
            false,
        ),
        // The whole limit at once whenever it may, or evenly.
        2 | 3 => (LIMIT, true),
        _ => (usize::from(age % (TICKS_A_SECOND / 2) == 0), true),
    }
}

/// A decision happened somewhere between two readings.
#[derive(Clone, Copy)]
struct Moment {
    before: Instant,
    after: Instant,
}

/// The most moments that surely lie within one span.
fn most_within(moments: &[Moment], seconds: u64) -> usize {
    let span = Duration::from_secs(seconds);
    let from = |first: usize| {
        moments[first..].partition_point(|last| last.after - moments[first].before < span)
    };
    (0..moments.len()).map(from).max().unwrap_or(0)
}

struct Subject {
    name: String,
    decide: Decide,
    admitted: Vec<Vec<Moment>>,
    wrongly_refused: usize,
}

fn subjects() -> anyhow::Result<Vec<Subject>> {
    let strict = ringlimit::Limiter::new(
        Policy::builder()
            .strict(true)
            .ip_limit(LIMIT as u32)
            .build()?,
    );
    let mut all: Vec<(String, Decide)> = Limiter::value_variants()
        .iter()
        .map(|&limiter| (name(limiter), limiter.accept(Boxed)))
        .collect();
    all.insert(
        1,
        (
            "ringlimit, strict".into(),
            Box::new(move |ip| strict.check_ip(ip).is_admitted()),
        ),
    );
    all.push((
        "pingora, 65,536 slots".into(),
        Boxed.visit::<Pingora<65_536>>(),
    ));
    let subject = |(name, decide)| Subject {
        name,
        decide,
        admitted: vec![Vec::new(); CLIENTS],
        wrongly_refused: 0,
    };
    Ok(all.into_iter().map(subject).collect())
}

fn main() -> anyhow::Result<()> {
    let (addresses, mut subjects) = (traffic::addresses(CLIENTS), subjects()?);
    let (mut sent, mut within_limit) = (vec![Vec::<Instant>::new(); CLIENTS], 0);
    let start = Instant::now();
    for tick in 0..130 * TICKS_A_SECOND {
        thread::sleep((start + TICK * tick as u32).saturating_duration_since(Instant::now()));
        for (client, (&ip, sent)) in addresses.iter().zip(&mut sent).enumerate() {
            let (tries, keeps_limit) = behaviour(client, tick);
            for _ in 0..tries {
                let before = Instant::now();
                let full = sent
                    .len()
                    .checked_sub(LIMIT)
                    .is_some_and(|at| before - sent[at] < Duration::from_secs(60));
                if keeps_limit && full {
                    break;
                }
                for subject in &mut subjects {
                    if (subject.decide)(ip) {
                        subject.admitted[client].push(Moment {
                            before,
                            after: Instant::now(),
                        });
                    } else {
                        subject.wrongly_refused += usize::from(keeps_limit);
                    }
                }
                sent.push(Instant::now());
                within_limit += usize::from(keeps_limit);
            }
        }
    }

    println!("limit {LIMIT}; {within_limit} requests came from clients within it");
    println!(
        "{:<23}{:>14}{:>14}{:>26}",
        "", "most in 59 s", "most in 60 s", "refused within the limit"
    );
    for Subject {
        name,
        admitted,
        wrongly_refused,
        ..
    } in subjects
    {
        let most = |seconds| {
            admitted
                .iter()
                .map(|log| most_within(log, seconds))
                .max()
                .unwrap_or(0)
        };
        println!(
            "{name:<23}{:>14}{:>14}{wrongly_refused:>26}",
            most(59),
            most(60)
        );
    }
    Ok(())
}
