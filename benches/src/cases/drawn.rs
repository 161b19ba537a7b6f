//! Cases drawn at random, which nothing was tuned for.

use super::{
    Call, Case, Cost, DAY, Features, Group, Key, MINUTE, ROOMY_LAYER, ROOMY_QUOTA, SECOND, Spread,
    TOKENS, Verdict,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

const CASES: usize = 24;

pub fn drawn(seed: u64) -> Vec<Case> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let numbered = |number| {
        // The call is drawn once, so that those with few possible cases are no rarer for it.
        let call = draw_call(&mut rng);
        loop {
            let case = draw(format!("drawn_{number}"), call, &mut rng);
            if can_keep_its_verdict(&case) {
                // Every other keyed case has buckets.
                let is_bucket = call.is_keyed() && number % 2 == 0;
                let group = if is_bucket { Group::Bucket } else { case.group };
                return Case { group, ..case };
            }
        }
    };
    (1..=CASES).map(numbered).collect()
}

fn pick<T: Copy>(rng: &mut Xoshiro256PlusPlus, values: &[T]) -> T {
    values[rng.random_range(0..values.len())]
}

fn draw_call(rng: &mut Xoshiro256PlusPlus) -> Call {
    use Call::*;
    let decide = Decide(Features {
        routes: rng.random(),
        plans: rng.random(),
        settling: rng.random(),
    });
    let account = pick(rng, &[CheckAccount, CheckAccountById]);
    let calls = [
        Check, Check, CheckN, Reserve, CheckIp, account, decide, decide,
    ];
    pick(rng, &calls)
}

fn draw(name: String, call: Call, rng: &mut Xoshiro256PlusPlus) -> Case {
    use Key::{Integer, Ipv4, Ipv6, LongText, ShortText};
    let quotas = match call {
        Call::Decide(_) => rng.random_range(0..=3),
        _ if call.is_keyed() => rng.random_range(1..=3),
        _ => 0,
    };
    let mut periods = vec![SECOND, MINUTE, DAY];
    periods.shuffle(rng);
    periods.truncate(quotas);
    let key = match quotas {
        0 => pick(rng, &[Ipv4, Ipv6]),
        _ if call.is_keyed() => pick(rng, &[Key::None, Integer, Ipv4, Ipv6, ShortText, LongText]),
        _ => pick(rng, &[Ipv4, Ipv6, ShortText, LongText]),
    };
    let cost = match call {
        Call::CheckN | Call::Decide(_) => pick(rng, &[Cost::One, Cost::Hundreds]),
        Call::Reserve => Cost::Hundreds,
        _ => Cost::One,
    };
    Case {
        name,
        group: Group::Other,
        call,
        key,
        keys: match key {
            Key::None => 1,
            _ => pick(rng, &[100, 10_000, 1_000_000]),
        },
        spread: pick(rng, &[Spread::Even, Spread::Skewed]),
        periods,
        cost,
        verdict: match rng.random_bool(0.2) {
            true => Verdict::Refused,
            false => Verdict::Admitted,
        },
    }
}

/// Whether the case stays admitted, or refused, at the speed of the fastest and slowest limiters.
fn can_keep_its_verdict(case: &Case) -> bool {
    let keys = case.keys as f64;
    let busiest_share = match case.spread {
        Spread::Skewed => 1.0 / (1.0 + keys.ln()),
        _ => 1.0 / keys,
    };
    // About the most that a limiter gets through in a run.
    let requests = if case.keys > 10_000 { 2e7 } else { 5e7 };
    let fits = |cost: u32, limit: u32| busiest_share * requests * f64::from(cost) <= limit.into();
    let cost = case.cost.bounds().1.into();
    let settles = matches!(case.call, Call::Decide(has) if has.settling);
    match case.verdict {
        // Refused requests still count against the address.
        _ if case.accounts() > 0 && !fits(1, ROOMY_LAYER) => false,
        // Settling makes room again, and so does each second for many keys.
        Verdict::Refused => {
            case.call != Call::Reserve
                && (case.periods.first() != Some(&SECOND) || case.keys <= 100)
        }
        Verdict::Admitted if case.call.is_keyed() => fits(cost, ROOMY_QUOTA),
        Verdict::Admitted => fits(cost, ROOMY_LAYER) && (!settles || fits(TOKENS.0, ROOMY_QUOTA)),
    }
}
