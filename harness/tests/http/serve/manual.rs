//! The manual's tables and recipes say what the program does.

use super::{identity::Keys, limits::POLICY};
use crate::support::{Server, command, get};
use std::collections::BTreeSet;

const SERVER: &str = include_str!("../../../../docs/server.md");
const GATEWAYS: &str = include_str!("../../../../docs/gateways.md");
const DECIDING: &str = include_str!("../../../../docs/deciding.md");
const MONITORING: &str = include_str!("../../../../docs/monitoring.md");
const UNIT: &str = include_str!("../../../../docs/recipes/ringlimit.service");

/// The cells of each row of the table under this heading.
fn rows(page: &'static str, heading: &str) -> impl Iterator<Item = Vec<&'static str>> {
    let (_, section) = page.split_once(&format!("## {heading}\n")).unwrap();
    let lines = section.lines().take_while(|line| !line.starts_with("## "));
    let rows = lines.filter_map(|line| line.strip_prefix("| "));
    rows.skip(1).map(|row| row.split('|').collect())
}

fn in_backticks(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

#[test]
fn the_flags_and_their_defaults_are_those_of_the_help() {
    let help = command("serve").arg("-h").output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap().replace(['<', '>'], "");
    let flag = |text: &str| {
        let name = text
            .split(['\n'])
            .next()
            .unwrap()
            .split("  ")
            .next()
            .unwrap();
        let default = text
            .split_once("[default: ")
            .and_then(|it| it.1.split_once(']'));
        (
            format!("--{name}"),
            default.map_or("", |it| it.0).to_owned(),
        )
    };
    let in_help = BTreeSet::from_iter(help.split("\n      --").skip(1).map(flag));
    let in_table = rows(SERVER, "Flags").map(|row| {
        let default = row[1].trim().replace('`', "");
        (in_backticks(row[0]).collect(), default)
    });
    assert_eq!(BTreeSet::from_iter(in_table), in_help);
}

/// The table has each metric of a server on SQLite and of one with these flags, and no other.
pub fn check_metrics(on_redis: &[&str]) {
    let keys = Keys::start(&[]);
    let mut shown = BTreeSet::new();
    for flags in [&["--auth-url", &keys.url()], on_redis] {
        let shadow = "[[limits]]\nname = 'trial'\nlimit = 1\nper = '1m'\nby = []\nshadow = true";
        let server = Server::with_policy(&format!("{POLICY}\n{shadow}"), flags);
        let text = get("/metrics").to(server.admin).text;
        let series = text.lines().filter_map(|it| it.strip_prefix("ringlimit_"));
        shown.extend(series.map(|line| line.split([' ', '{']).next().unwrap().to_owned()));
    }
    for part in ["bucket", "sum", "count"] {
        assert!(shown.remove(&format!("decision_seconds_{part}")));
    }
    shown.insert("decision_seconds".into());
    assert_eq!(metric_names(), shown);
}

pub fn metric_names() -> BTreeSet<String> {
    let listed = rows(MONITORING, "Metrics and alerts").flat_map(|row| in_backticks(row[0]));
    BTreeSet::from_iter(listed.map(|name| name.split('{').next().unwrap().to_owned()))
}

#[test]
fn the_recipes_that_are_shown_are_those_that_are_shipped() {
    for recipe in [
        include_str!("../../../../docs/recipes/nginx.conf"),
        include_str!("../../../../docs/recipes/Caddyfile"),
        include_str!("../../../../docs/recipes/traefik.yml"),
        include_str!("../../../../docs/recipes/envoy.yaml"),
        include_str!("../../../../docs/recipes/handler.py"),
        include_str!("../../../../docs/recipes/handler.mjs"),
        UNIT,
    ] {
        let block = format!("\n{recipe}```");
        assert!(
            GATEWAYS.contains(&block) || DECIDING.contains(&block) || SERVER.contains(&block),
            "{recipe}"
        );
    }
}

#[test]
fn systemd_never_gives_up_and_pauses_between_starts() {
    let (unit, service) = UNIT.split_once("[Service]").unwrap();
    assert!(unit.contains("\nStartLimitIntervalSec=0\n"));
    assert!(service.contains("\nRestart=on-failure\nRestartSec="));
}
