//! One self-contained page that tells what a policy would do to some traffic.

use super::{
    charts::{self, ALARM, Bar, CALM, INK, outcome_colours},
    comparison, limits,
    parts::{self, legend, swatch},
    sizing,
};
use crate::{
    replay::profile::{Activity, Population, Profile, TierRow, allowed, length},
    replay::{Counts, Replayed},
    text::{counted, grouped, percent, range, shortened},
};
use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use ringlimit::Money;

/// These keep the page small, whatever the input.
const LISTED_FILES: usize = 5;
const LISTED_WARNINGS: usize = 8;
const POLICY_LINES: usize = 400;

/// The page. The template escapes every name from the input.
pub fn page(replayed: &Replayed, profile: &Profile) -> Result<String> {
    let counts = &replayed.counts;
    let (refused, sources) = (counts.denied.total(), sources(&profile.files));
    let verdict = match refused {
        0 => "This policy's limits would refuse nothing".into(),
        _ => format!(
            "This policy would refuse {} ({})",
            counted(refused, "request"),
            percent(refused, counts.requests)
        ),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "ringlimit: " (sources) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main {
                @if let Some(against) = &replayed.against {
                    (comparison::section(against))
                    h2 { (verdict) }
                } @else {
                    h1 { (verdict) }
                }
                p.note { (sources) ": " (profile.headline(counts.requests)) }
                @for warning in replayed.warnings.iter().take(LISTED_WARNINGS) {
                    p.warning { (shortened(warning, 400)) }
                }
                (totals(counts))
                (over_time(counts, profile)?)
                @if let Some(projected) = &replayed.projected { (parts::projection(projected, "refused")) }
                (limits::section(&replayed.limits))
                (sizing::section(&replayed.sizing)?)
                (lowest_limits(profile))
                (population("Client", "IP", &profile.clients, profile)?)
                (population("Account", "account", &profile.accounts, profile)?)
                (tiers(&profile.tiers)?)
                (policy(profile))
            } }
        }
    };
    Ok(page.into_string())
}

fn sources(files: &[String]) -> String {
    let listed = files
        .iter()
        .take(LISTED_FILES)
        .map(|file| shortened(file, 80));
    let unlisted = files.len().saturating_sub(LISTED_FILES);
    let more = (unlisted > 0).then(|| format!("and {unlisted} more"));
    listed.chain(more).collect::<Vec<_>>().join(", ")
}

/// These cards are the legend of the charts below them, too.
fn totals(counts: &Counts) -> Markup {
    html! {
        .cards {
            @for ((name, count), colour) in counts.by_outcome(counts).into_iter().zip(outcome_colours()) {
                .card {
                    (swatch(colour)) (name)
                    b { (grouped(count)) }
                    span.note { (percent(count, counts.requests)) }
                }
            }
        }
    }
}

fn over_time(totals: &Counts, profile: &Profile) -> Result<Markup> {
    const FIRST_REFUSAL: usize = 2;
    let Profile {
        series, calendar, ..
    } = profile;
    let scale = if calendar.has_dates() {
        "UTC"
    } else {
        "hours:minutes:seconds"
    };
    let per = length(series.bucket_seconds);
    Ok(html! {
        h3 { "Requests per " (per) " " span.note { "(time in " (scale) ")" } }
        .wide { (charts::over_time(series, totals, *calendar, 0, 230)?) }
        @if let Some(period) = profile.refusals {
            h3 { "Refusals alone, per " (per) " " span.note { "(" (calendar.period(period)) ")" } }
            .wide { (charts::over_time(series, totals, *calendar, FIRST_REFUSAL, 150)?) }
        }
    })
}

fn lowest_limits(
    Profile {
        policy,
        clients,
        accounts,
        ..
    }: &Profile,
) -> Markup {
    let tier_limits = || policy.tiers().map(|(_, limit)| limit);
    let tiers = (tier_limits().min().zip(tier_limits().max()))
        .map_or("no tiers".into(), |(low, high)| range(low, high));
    let layers = [
        (
            "lowest-ip-limit",
            "IP limit",
            clients,
            grouped(policy.ip_limit()),
        ),
        ("lowest-account-limit", "Account limit", accounts, tiers),
    ];
    html! {
        h2 { "The lowest limits that would have refused nobody" }
        .cards {
            @for (id, name, population, now) in layers {
                .card {
                    (name) ", per minute"
                    @if let Some(lowest) = population.lowest_limit_text() {
                        b id=(id) { (lowest) }
                        span.note { "The policy has " (now) "." }
                    } @else {
                        b { "–" }
                        span.note { "No request met this layer." }
                    }
                }
            }
        }
        p.note {
            "Each holds for its own layer, with the other layers as they are. "
            "The account limit is one for all accounts, in place of tiers, plans and overrides."
        }
    }
}

fn population(
    noun: &str,
    layer: &str,
    population: &Population,
    profile: &Profile,
) -> Result<Markup> {
    if population.count == 0 {
        return Ok(html! {});
    }
    let lower = noun.to_lowercase();
    let bar = |(name, activity): &(String, Activity)| Bar {
        name: name.clone(),
        length: activity.peak as f64,
        calm_up_to: activity.limit.into(),
        is_limit: true,
        caption: format!("{} of {}", grouped(activity.peak), allowed(activity.limit)),
    };
    let bars: Vec<Bar> = population.busiest.iter().map(bar).collect();
    let listed = &population.most_refused;
    let others = listed
        .iter()
        .any(|(_, activity)| activity.refused_by_others > 0);
    Ok(html! {
        h2 { "The busiest " (lower) "s against the " (layer) " limit" }
        p.note {
            "The most that each asked for in one minute, admitted or not, and its limit at that time. "
            "A limit far above every bar is not drawn."
            @if others { " What another limit refused counts here, though the account is not charged for it." }
        }
        (legend(&[(CALM, "Within the limit"), (ALARM, "Above it"), (INK, "The limit")]))
        .wide { (charts::bars(&bars)?) }
        h3 {
            "Refused: " (grouped(population.refused)) " of " (counted(population.count, &lower))
            @if population.refused > listed.len() as u64 { ", these most of all" }
        }
        @if !listed.is_empty() {
            .wide { table {
                tr {
                    th { (noun) } th { "Requests" } th { "Refused" }
                    @if others { th { "By another limit" } }
                    th { "Peak/min" } th { "Limit" } th { "Peak at" } th { "Refused when" }
                }
                @for (name, activity) in listed {
                    tr {
                        td { (parts::name(name)) }
                        td { (grouped(activity.requests)) }
                        td { (grouped(activity.refused)) " (" (percent(activity.refused, activity.requests)) ")" }
                        @if others { td { (grouped(activity.refused_by_others)) } }
                        td { (grouped(activity.peak)) }
                        td { (activity.limits_text()) }
                        td { (profile.calendar.moment(activity.peak_at)) }
                        td { @if let Some(period) = activity.refusals { (profile.calendar.period(period)) } }
                    }
                }
            } }
        }
    })
}

fn dollars(amount: Money) -> String {
    let fraction = format!(".{:08}", amount.units() % 100_000_000);
    let fraction = match fraction.trim_end_matches('0') {
        "." => String::new(),
        digits => format!("{digits:0<3}"),
    };
    format!("${}{fraction}", grouped(amount.units() / 100_000_000))
}

fn tiers(tiers: &[TierRow]) -> Result<Markup> {
    if tiers.iter().all(|row| row.accounts == 0) {
        return Ok(html! {});
    }
    let occupied = || tiers.iter().filter(|row| row.accounts > 0);
    let bar = |row: &TierRow| Bar {
        name: row.name.clone(),
        length: row.accounts as f64,
        calm_up_to: (row.accounts - row.refused_accounts) as f64,
        is_limit: false,
        caption: counted(row.accounts, "account"),
    };
    Ok(html! {
        h2 { "Accounts by tier and plan" }
        p.note { "As they stood at the end. Tiers with no account are left out." }
        (legend(&[(CALM, "Never refused"), (ALARM, "Refused at least once")]))
        .wide { (charts::bars(&occupied().map(bar).collect::<Vec<_>>())?) }
        .wide { table {
            tr {
                th { "Tier" } th { "From spend" } th { "Limit" } th { "Accounts" }
                th { "Accounts refused" } th { "Requests" } th { "Requests refused" }
            }
            @for row in occupied() {
                tr {
                    td { (row.name) }
                    td { (row.min_spend.map_or("–".into(), dollars)) }
                    td { (row.limit.map_or("its own".into(), allowed)) }
                    td { (grouped(row.accounts)) }
                    td { (grouped(row.refused_accounts)) }
                    td { (grouped(row.requests)) }
                    td { (grouped(row.refused)) " (" (percent(row.refused, row.requests)) ")" }
                }
            }
        } }
    })
}

fn policy(Profile { policy, swaps, .. }: &Profile) -> Markup {
    let toml = policy.to_toml();
    html! {
        h2 { "The policy" }
        @if *swaps > 0 { p.note { "The traffic swapped it " (counted(*swaps, "time")) "." } }
        details {
            summary { "At the start, with the built-in values filled in" }
            pre {
                @for line in toml.lines().take(POLICY_LINES) { (shortened(line, 400)) "\n" }
                @if toml.lines().count() > POLICY_LINES { "…" }
            }
        }
    }
}
